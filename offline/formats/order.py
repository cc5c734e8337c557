"""Puts events in time order. SQLite sorts them on disk, so memory stays bounded."""

import math
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

from ...schemas import events
from ...schemas.errors import InvalidInput
from ...schemas.values import parse_time
from .lines import Line

_AFTER_ITS_LIST = {events.Impression: 1, events.Interaction: 2}


def in_time_order(files: Iterable[Iterable[Line]]) -> Iterator[Line]:
    """An event with no time stays behind the one before it in its file. Of equal times, lists precede their clicks."""
    with closing(sqlite3.connect("")) as spill:  # a private file, which goes when it is closed
        try:
            spill.executescript("PRAGMA journal_mode = OFF; CREATE TABLE events (time, tie, place, raw)")
            for lines in files:
                spill.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", _keyed(lines))
            for place, raw in spill.execute("SELECT place, raw FROM events ORDER BY time, tie, rowid"):
                yield Line(place.decode(errors="surrogateescape"), raw)
        except sqlite3.Error as error:
            raise InvalidInput(f"cannot sort the events on disk: {error}; set TMPDIR to a folder with room") from None


def _keyed(lines: Iterable[Line]) -> Iterator[tuple[float, int, bytes, bytes]]:
    time, tie = -math.inf, 0
    for place, raw in lines:
        try:
            event = events.decode_event(raw)
            if event.time is not None:
                time, tie = parse_time(event.time), _AFTER_ITS_LIST.get(type(event), 0)
        except InvalidInput:
            pass  # whoever reads it next says why
        yield time, tie, place.encode(errors="surrogateescape"), raw
