"""The log of a command that keeps running, and what any command says while it waits."""

import logging
import sys

from aiohttp.http import HttpProcessingError
from pythonjsonlogger.json import JsonFormatter

_KEYS = {"levelname": "level", "name": "logger"}
_QUIET_S = 10.0
_ROUTINE = ("NotLeaderForPartition", "CoordinatorNotAvailable", "is rebalancing", "RebalanceInProgress")


def start_logging(level: int, as_json: bool = False) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("shelfwise").setLevel(level)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_Noise())
        if as_json:
            handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=_KEYS, timestamp="time"))


def explain_waits() -> None:
    """On a terminal only."""
    waiting = logging.getLogger("shelfwise.waiting")
    waiting.propagate = False
    if sys.stderr.isatty():
        waiting.setLevel(logging.INFO)
        waiting.addHandler(_Notice())


class _Notice(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"shelfwise: {record.getMessage()}", file=sys.stderr)  # a progress bar replaces that stream


class _Noise(logging.Filter):
    """aiokafka logs as errors the retries that every new topic goes through, and thousands a second in an outage."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError):
            return False  # the caller was told that it is not HTTP
        if not record.name.startswith("aiokafka"):
            return True
        place = (record.pathname, record.lineno)
        if record.created - self._last.get(place, 0) < _QUIET_S or any(one in record.getMessage() for one in _ROUTINE):
            return False
        self._last[place] = record.created
        return True
