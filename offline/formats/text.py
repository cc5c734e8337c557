"""Opens a file as text, gzipped or not, and tells how far it has been read."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...schemas.errors import InvalidInput

Advance = Callable[[int], None]
"""Is told of each stretch of a file's bytes that has been read."""


class _Watched(io.FileIO):
    def __init__(self, path: Path, advance: Advance) -> None:
        super().__init__(path)
        self._advance = advance

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        self._advance(count or 0)
        return count


@contextmanager
def opened(path: Path, advance: Advance) -> Iterator[Any]:
    try:
        with io.BufferedReader(_Watched(path, advance), 256 * 1024) as file:
            yield gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def opened_text(
    path: Path, advance: Advance, encoding: str | None, errors: str = "strict"
) -> Iterator[io.TextIOWrapper]:
    try:
        name = codecs.lookup(encoding or "utf-8").name
    except LookupError:
        raise InvalidInput(f"--encoding: unknown encoding {encoding!r}; try cp1252, latin-1 or utf-16") from None
    with opened(path, advance) as stream:
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig" if name == "utf-8" else name, errors, newline="")
        except UnicodeError:
            raise not_text(path, encoding) from None


def not_text(path: Path, encoding: str | None) -> InvalidInput:
    return InvalidInput(
        f"{path} is not {encoding or 'UTF-8'} text; name its encoding with --encoding, such as cp1252 or utf-16, "
        "or end its name in .gz if it is gzipped"
    )
