"""What commands share: reports as text or JSON, progress, and options that several take."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter, validators
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from ..schemas.errors import InvalidInput

Json = Annotated[bool, Parameter(negative="", help="Print the report as JSON.")]
Flag = Annotated[bool, Parameter(negative="")]
AdminUrl = Annotated[str, Parameter(help="Any worker. A token is read from SHELFWISE_ADMIN_TOKEN.")]
ConfigFile = Annotated[Path, Parameter(help="The configuration.")]
Seed = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**31))]

DEFAULT_CONFIG = Path("shelfwise.toml")
DEFAULT_PORT = 8080
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"


def report(result: msgspec.Struct, as_json: bool) -> None:
    if as_json:
        print(msgspec.json.encode(result).decode())
    else:
        say(*_lines(msgspec.to_builtins(result), ""))


def say(*lines: str) -> None:
    for line in lines:
        print(_printable(line))


def _printable(text: str) -> str:
    """A control character in a user's id or title must not steer the terminal."""
    return text if text.isprintable() else "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def _lines(result: dict[str, Any], indent: str) -> Iterator[str]:
    width = max(map(len, result), default=0)
    for name, value in result.items():
        if isinstance(value, dict):
            yield f"{indent}{name}"
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list):
            yield from [f"{indent}{name}", *(f"{indent}  {one}" for one in value)] if value else ()
        else:
            yield f"{indent}{name:{width}}  {f'{value:.4f}' if isinstance(value, float) else value}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(_printable, row))
    console = Console(markup=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def write_file(path: Path, pieces: Iterable[bytes]) -> None:
    try:
        with path.open("wb") as file:
            file.writelines(pieces)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None


def check_output(flag: str, path: Path | None, inputs: Iterable[Path | None]) -> None:
    """Before any long work."""
    if path and path.exists() and any(file and file.exists() and path.samefile(file) for file in inputs):
        raise InvalidInput(f"{flag} names {path}, which is an input")
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise InvalidInput(f"cannot write {path}: it is a folder, or its folder is missing or read-only")


class Bar:
    """Calling it advances it."""

    def __init__(self, display: Progress, title: str, total: int | None) -> None:
        self._display, self._task = display, display.add_task(title, total=total)

    def __call__(self, amount: int) -> None:
        self._display.advance(self._task, amount)

    def restart(self, title: str, total: int) -> None:
        self._display.reset(self._task, total=total, description=title)


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Bar]:
    """On a terminal only."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as display:
        yield Bar(display, title, total)
