"""A file of ids, one to a line."""

import re
from pathlib import Path

from .table import plain
from .text import opened_text

_FIRST_CELL = re.compile(r'"([^"]*)"|([^,;\t]*)')
_HEADERS = {"id", "item", "itemid", "user", "userid"}


def read_ids(path: Path) -> list[str]:
    """Of the first column. It may have a header such as `user_id`, and a title above that."""
    with opened_text(path, lambda _: None, None) as text:
        ids = [name for line in text if (name := "".join(_FIRST_CELL.findall(line.strip())[0]).strip())]
    headers = (at for at, name in enumerate(ids[:10]) if plain(name.rpartition(".")[2]) in _HEADERS)
    return ids[next(headers, -1) + 1 :]
