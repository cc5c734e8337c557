"""Files of any supported format as one stream of our events, and a report of those that were refused."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec

from ...schemas.errors import InvalidInput, unknown
from .lines import Line, read_lines
from .metarank import from_metarank
from .order import in_time_order
from .table import read_csv
from .text import Advance
from .xing import from_xing

Format = Literal["events", "metarank", "xing"]

_LISTED_PROBLEMS = 20


class Problems(msgspec.Struct):
    """How many events were rejected, and the first few with their places."""

    count: int = 0
    first: list[str] = []

    def add(self, place: str, reason: str) -> None:
        self.count += 1
        if len(self.first) < _LISTED_PROBLEMS:
            self.first.append(f"{place}: {reason}")


@dataclass
class Log:
    """`template` is where the lists go, in a format that does not name one."""

    paths: list[Path]
    format: Format = "events"
    template: str | None = None
    advance: Advance = lambda _: None
    encoding: str | None = None

    def read(self, templates: Iterable[str], problems: Problems, ordered: bool = False) -> Iterator[Line]:
        """With `ordered`, and for tables, all files together in time order."""
        template = "" if self.format == "events" else self._choose(list(templates))
        files = (self._file(path, template, problems) for path in self.paths)
        return in_time_order(files) if ordered or self.format == "xing" else chain.from_iterable(files)

    def _file(self, path: Path, template: str, problems: Problems) -> Iterator[Line]:
        if self.format == "xing":
            yield from from_xing(
                path, read_csv(path, self.advance, problems.add, self.encoding), template, problems.add
            )
            return
        for line in read_lines(path, self.advance, self.encoding):
            try:
                yield line if self.format == "events" else Line(line.place, from_metarank(line.raw, template))
            except InvalidInput as error:
                problems.add(line.place, str(error))

    def _choose(self, templates: list[str]) -> str:
        if self.template is None and len(templates) > 1:
            raise InvalidInput(f"{self.format} lists name no template; choose with --template: {', '.join(templates)}")
        if self.template is not None and self.template not in templates:
            raise unknown("template", self.template, templates)
        return self.template or templates[0]
