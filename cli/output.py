"""What commands share: reports as text or JSON, progress, and options that several take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter, validators
from rich.console import Console
from rich.progress import Progress

Json = Annotated[bool, Parameter(negative="", help="Print the report as JSON.")]
ConfigFile = Annotated[Path, Parameter(help="The configuration.")]
Seed = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**31))]

DEFAULT_CONFIG = Path("shelfwise.toml")
DEFAULT_PORT = 8080
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"


def report(result: msgspec.Struct, as_json: bool) -> None:
    if as_json:
        print(msgspec.json.encode(result).decode())
    else:
        print("\n".join(_lines(msgspec.to_builtins(result), "")))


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


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar, on a terminal only. It yields the function that advances it."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)
