"""The records of a JSON Lines file or of a file that holds one JSON array, gzipped or not."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ...schemas.errors import InvalidInput
from ...schemas.events import split_json

_REPORT_EVERY = 2048


class Line(NamedTuple):
    """`place` is `file:line`, or `file[index]` in an array."""

    place: str
    raw: bytes


def read_lines(path: Path, advance: Callable[[int], None]) -> Iterator[Line]:
    """`advance` is told of each stretch of the file's bytes that has been read."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
            text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
            reported = 0
            for count, line in enumerate(_records(path, text)):
                yield line
                if count % _REPORT_EVERY == 0 and file.seekable():
                    advance(file.tell() - reported)
                    reported = file.tell()
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _records(path: Path, text: io.TextIOWrapper) -> Iterator[Line]:
    lines = ((number, line.strip()) for number, line in enumerate(text, 1) if not line.isspace())
    for number, first in lines:
        if "\0" in first:
            raise InvalidInput(f"{path} is not UTF-8 text (UTF-16, or compressed without .gz?); save it as UTF-8")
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
