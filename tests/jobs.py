"""A small job board: builders of events, and a model that is trained once for all tests."""

import json
import tempfile
from functools import cache
from pathlib import Path

from harness import ROOT, read_events
from shelfwise.offline.formats.lines import Line
from shelfwise.offline.formats.reader import Problems
from shelfwise.offline.simulator.jobs import Jobs
from shelfwise.offline.training.fitting import fit
from shelfwise.offline.training.logs import from_log
from shelfwise.schemas.config import TRAINED
from shelfwise.schemas.config_file import parse_config
from shop import NOW, item, user

TRADES = ("nurse", "welder", "driver", "teacher", "chef")

BOARD = """
[item_fields]
title = "text"
state = "category"
level = "number"
posted = "date"

[user_fields]
wants = "text"
states = "category"
level = "number"
plan = "category"

[matches]
title = "wants"

[actions]
click = 1
apply = 5
delete = { reward = -10, hide = true }

[templates.jobs]
sources = ["personal", "new", "weighted_borda"]
"""

XING = (ROOT / "examples/jobs/shelfwise.toml").read_text()


def job(name, title, **fields):
    return item(name, **fields) | {"title": title}


def postings(each=20):
    return [
        job(f"{trade}{number}", f"{('Senior', 'Night', 'Junior')[number % 3]} {trade}", state=("ny", "tx")[number % 2])
        for trade in TRADES
        for number in range(each)
    ]


def seekers(each, **fields):
    return [user(f"{trade}-{number}", wants=trade.title(), **fields) for number in range(each) for trade in TRADES]


def as_lines(events):
    return [Line(f"log:{number}", json.dumps(event).encode()) for number, event in enumerate(events, 1)]


@cache
def generated():
    """The events of a generated board."""
    with tempfile.TemporaryDirectory() as folder:
        files = Jobs(1, users=250, items=300, end=NOW).write(Path(folder))
        return read_events(files, XING, format="xing", template="jobs_for_you")


@cache
def examples():
    return from_log(generated(), parse_config(XING), Problems(), seed=0)


@cache
def trained():
    """On the first four fifths."""
    return fit(parse_config(XING), examples().take(slice(len(examples()) * 4 // 5)), TRAINED)
