"""Sorts and groups what files hold. SQLite does it on disk, so memory stays bounded."""

import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any

import msgspec

from ...schemas import events
from ...schemas.errors import InvalidInput
from ...schemas.values import parse_time
from .lines import Line

_AFTER_ITS_LIST = {events.Impression: 1, events.Interaction: 2}


@contextmanager
def _spill(columns: str) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect("")) as spill:  # a private file, which goes when it is closed
        try:
            spill.executescript(f"PRAGMA journal_mode = OFF; CREATE TABLE spill ({columns})")
            yield spill
        except sqlite3.Error as error:
            raise InvalidInput(f"cannot sort on disk: {error}; set TMPDIR to a folder with room") from None


def in_time_order(
    files: Iterable[Iterable[Line]],
    catalogue_first: bool,
    counted: Callable[[int], None],
    advance: Callable[[int], None],
) -> Iterator[Line]:
    """An event with no time stays behind the one before it in its file. Of equal times, lists precede their clicks.

    Nothing comes out before all has been read, and `counted` has been told how many there are.
    """
    with _spill("time, tie, place, raw") as spill:
        insert = "INSERT INTO spill VALUES (?, ?, ?, ?)"
        counted(sum(spill.executemany(insert, _keyed(lines, catalogue_first)).rowcount for lines in files))
        ordered = spill.execute("SELECT place, raw FROM spill ORDER BY time, tie, rowid")
        while rows := ordered.fetchmany(64):
            yield from (Line(place.decode(errors="surrogateescape"), raw) for place, raw in rows)
            advance(len(rows))


def _keyed(lines: Iterable[Line], catalogue_first: bool) -> Iterator[tuple[float, int, bytes, bytes]]:
    time, tie = -math.inf, 0
    for place, raw in lines:
        leads = False
        try:
            event = events.decode_event(raw)
            leads = catalogue_first and isinstance(event, events.Item | events.Value)
            if event.time is not None and not leads:
                time, tie = parse_time(event.time), _AFTER_ITS_LIST.get(type(event), 0)
        except InvalidInput:
            pass  # whoever reads it next says why
        yield -math.inf if leads else time, -1 if leads else tie, place.encode(errors="surrogateescape"), raw


def grouped(rows: Iterable[tuple[str, Any]], key: Callable[[Any], Any]) -> Iterator[list[tuple[str, Any]]]:
    """The rows that share a key, each with its place, in their own order."""
    encode = msgspec.json.encode
    with _spill("key, place, row") as spill:
        keyed = ((encode(key(row)), place.encode(errors="surrogateescape"), encode(row)) for place, row in rows)
        spill.executemany("INSERT INTO spill VALUES (?, ?, ?)", keyed)
        for _, group in groupby(spill.execute("SELECT * FROM spill ORDER BY key, rowid"), lambda found: found[0]):
            yield [(place.decode(errors="surrogateescape"), msgspec.json.decode(row)) for _, place, row in group]
