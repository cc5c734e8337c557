"""Files of any supported format as one stream of our events, and a report of those that were refused."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from ...schemas.errors import InvalidInput, unknown
from .lines import Line, read_lines
from .metarank import from_metarank

Format = Literal["events", "metarank"]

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
    advance: Callable[[int], None] = lambda _: None

    def read(self, templates: Iterable[str], problems: Problems) -> Iterator[Line]:
        template = self._choose(list(templates)) if self.format == "metarank" else None
        for path in self.paths:
            for line in read_lines(path, self.advance):
                try:
                    yield line if template is None else Line(line.place, from_metarank(line.raw, template))
                except InvalidInput as error:
                    problems.add(line.place, str(error))

    def _choose(self, templates: list[str]) -> str:
        if self.template is None and len(templates) > 1:
            raise InvalidInput(f"{self.format} lists name no template; choose with --template: {', '.join(templates)}")
        if self.template is not None and self.template not in templates:
            raise unknown("template", self.template, templates)
        return self.template or templates[0]
