"""A user's own source: a Python function that a template names as `my_module:my_source`."""

import logging
import pkgutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ...schemas import limits
from ...schemas.errors import InvalidInput
from ...schemas.values import Id, parse_ids

log = logging.getLogger(__name__)

_FAILURES_PER_LOG = 1000


@dataclass(frozen=True)
class SourceQuery:
    """`size` is how many ids would be useful. `history` holds the items that the user acted on, the latest first."""

    user: str | None
    template: str
    seed: dict[str, str]
    context: dict[str, Any]
    history: list[str]
    size: int


class CustomSource:
    """It runs on the worker's only thread, so it must answer from memory. If it fails, the other sources serve."""

    def __init__(self, name: str, folder: Path | None) -> None:
        if folder and str(folder) not in sys.path:
            sys.path.append(str(folder))  # last, so that a user's module hides no library
        try:
            self._function: Callable[[SourceQuery], Iterable[Id]] = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise InvalidInput(f"source {name!r}: {error}; put its module beside the configuration") from None
        if not callable(self._function):
            raise InvalidInput(f"source {name!r} is not a function")
        self._name = name
        self._failures = 0

    def __call__(self, query: SourceQuery) -> list[str]:
        try:
            return parse_ids(list(islice(self._function(query), limits.CANDIDATES)), self._name, limits.CANDIDATES)
        except Exception:
            if self._failures % _FAILURES_PER_LOG == 0:
                log.exception("source %s has failed %d times", self._name, self._failures + 1)
            self._failures += 1
            return []
