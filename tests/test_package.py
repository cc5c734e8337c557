"""The package as users get it."""

import doctest
import importlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from harness import ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
SOURCES = [path for folder in SETTINGS["package-dir"].values() for path in sorted((ROOT / folder).rglob("*.py"))]


def module_of(path):
    return ".".join(["shelfwise", *path.relative_to(ROOT).with_suffix("").parts])


def test_every_folder_is_packaged():
    assert {module_of(path).rpartition(".")[0] for path in SOURCES} == set(SETTINGS["packages"])


@pytest.mark.parametrize("name", [module_of(path) for path in SOURCES if ">>>" in path.read_text()])
def test_the_examples_in_docstrings_hold(name):
    assert doctest.testmod(importlib.import_module(name)).failed == 0


def borrow_compiled_kernels(installed):
    """It saves a minute. numba takes a cache whose source has the same size and time."""
    for source in SOURCES:
        copy = installed / source.relative_to(ROOT)
        os.utime(copy, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))
        (copy.parent / "__pycache__").mkdir(exist_ok=True)
        for cached in source.parent.glob(f"__pycache__/{source.stem}.*.nb[ic]"):
            shutil.copy(cached, copy.parent / "__pycache__")


def test_the_wheel_runs_the_demo_beside_a_users_own_models_py(tmp_path):
    source, home = tmp_path / "source", tmp_path / "home"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info", "data"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    python = home / "bin" / "python"
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True)
    shutil.rmtree(source)
    borrow_compiled_kernels(next(home.glob("lib/*/site-packages/shelfwise")))
    # Borrows the dependencies. A path line does not run the .pth files there, so the checkout stays out of sight.
    (next(home.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    for name in ("models", "schemas", "streams"):
        (home / f"{name}.py").write_text("raise SystemExit('this is the user\\'s own module')")

    program = "import shelfwise.cli.main as cli, sys; print(cli.__file__, file=sys.stderr); cli.main()"
    demo = [python, "-c", program, "demo", "--rounds", "4", "--port", "0", "--json"]
    done = subprocess.run(demo, cwd=home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path(done.stderr.splitlines()[0]).is_relative_to(home)
    first, *_, last = map(json.loads, done.stdout.splitlines())
    assert last["click_rate"] > max(first["click_rate"], 1.5 * last["random_click_rate"])
