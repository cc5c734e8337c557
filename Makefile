PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint bench growth sizing faults cold-start evidence
.PRECIOUS: .venv/installed-%

demo: .venv/compiled-core
	$(BIN)/shelfwise demo

test: .venv/compiled-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright
	$(BIN)/lint-imports

bench: .venv/compiled-bench
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(PARTS)

growth: .venv/compiled-dev
	PYTHONPATH=tests $(BIN)/python benchmarks/growth.py

sizing: .venv/compiled-dev
	PYTHONPATH=tests $(BIN)/python benchmarks/sizing.py
	PYTHONPATH=tests $(BIN)/python benchmarks/soak.py
	PYTHONPATH=tests $(BIN)/python benchmarks/imports.py

cold-start: .venv/compiled-dev
	PYTHONPATH=tests $(BIN)/python benchmarks/cold_start.py $(DATA)
	PYTHONPATH=tests $(BIN)/python benchmarks/audience.py

evidence: .venv/compiled-dev
	PYTHONPATH=tests $(BIN)/python benchmarks/evidence.py learning
	PYTHONPATH=tests $(BIN)/python benchmarks/evidence.py intervals
	PYTHONPATH=tests $(BIN)/python benchmarks/evidence.py order

faults: .venv/compiled-dev
	PYTHONPATH=tests $(BIN)/python -m faults

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv"
	$(PIP) --editable '.$(if $(filter-out core,$*),[$*])'
	touch $@

.venv/compiled-%: .venv/installed-%
	$(BIN)/python -c 'import shelfwise.streams.engine'  # compiles the numba kernels
	touch $@
