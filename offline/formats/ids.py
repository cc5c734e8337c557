"""A file of ids, one to a line."""

from pathlib import Path

from .table import plain
from .text import opened_text

_HEADERS = {"id", "item", "itemid", "user", "userid"}


def read_ids(path: Path) -> list[str]:
    """It may have a header, such as `user_id`."""
    with opened_text(path, lambda _: None, None) as text:
        ids = [name for line in text if (name := line.strip().strip('"'))]
    return ids[1:] if ids and plain(ids[0].rpartition(".")[2]) in _HEADERS else ids
