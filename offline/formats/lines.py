"""The records of a JSON Lines file or of a file that holds one JSON array, gzipped or not."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ...schemas.errors import InvalidInput
from ...schemas.events import split_json
from .text import Advance, not_text, opened_text

CHANCE, CANDIDATES, PLACE = "_propensity", "_candidates", "_position"
"""Keys of a converted list's context, for `evaluate`: of its first item, among which, and where it stood."""


class Line(NamedTuple):
    """`place` is `file:line`, or `file[index]` in an array."""

    place: str
    raw: bytes


def read_lines(path: Path, advance: Advance, encoding: str | None = None) -> Iterator[Line]:
    with opened_text(path, advance, encoding, "surrogateescape") as text:
        yield from _records(path, text, encoding)


def _records(path: Path, text: io.TextIOWrapper, encoding: str | None) -> Iterator[Line]:
    lines = ((number, line.strip()) for number, line in enumerate(text, 1) if not line.isspace())
    for number, first in lines:
        if "\0" in first:
            raise not_text(path, encoding)
        if first.startswith("["):
            try:
                events = split_json(_bytes(first + "\n" + text.read()))
            except InvalidInput as error:
                raise InvalidInput(f"{path} starts like a JSON array, but {error}") from None
            yield from (Line(f"{path}[{index}]", bytes(event)) for index, event in enumerate(events))
        elif first == "{":
            raise InvalidInput(f"{path}:{number}: an event spans several lines; put each on one line, or all in [ ]")
        else:
            yield from (Line(f"{path}:{at}", _bytes(line)) for at, line in chain([(number, first)], lines))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
