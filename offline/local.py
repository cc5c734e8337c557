"""The service inside one process, for notebooks and tests. It runs the same shard, and stores nothing."""

import time
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from ..client.shapes import AnyEvent, PageOptions, RankOptions, as_json, request_of
from ..models import learned
from ..schemas.answers import Learned, Receipt, Shelf, Stats
from ..schemas.config_file import load_config, parse_config
from ..schemas.errors import convert, unknown
from ..schemas.reports import LiveReport
from ..schemas.requests import PageRequest, RankRequest
from ..streams.engine import Engine
from ..streams.entries import IMPORT
from .formats.options import Reading
from .formats.reader import Log, Problems
from .importer import Report, batched


class Recommender:
    """`config` is a file, or the text of one. With a `seed` and a `clock`, every run gives the same shelves.

    >>> shop = Recommender('[templates.top]')
    >>> shop.publish([{"type": "item", "item": "a1", "title": "Blue"}]).accepted
    1
    >>> [item.title for item in shop.page(user="ann")[0].items]
    ['Blue']
    """

    def __init__(
        self, config: str | PathLike[str], seed: int | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        is_text = isinstance(config, str) and ("\n" in config or config.lstrip().startswith("["))
        self._config = parse_config(str(config), Path.cwd()) if is_text else load_config(Path(config))
        self._engine, self._clock = Engine(self._config, seed), clock

    def publish(self, events: Iterable[AnyEvent]) -> Receipt:
        """When it returns, rankings reflect them."""
        raws = list(map(as_json, events))
        rejected = self._engine.publish(raws, self._clock())
        self._engine.checkpoint(self._clock())
        return Receipt(len(raws) - len(rejected), rejected)

    def load(self, *files: str | PathLike[str], **options: Any) -> Report:
        """As `shelfwise import` does. `options` are its flags: as_="item", map={"item": "Job.ID"}, where=["a>1"]."""
        for name, value in options.items():
            if isinstance(value, dict):
                options[name] = [f"{key}={text}" for key, text in value.items()]
            elif isinstance(value, str) and getattr(Reading, name, None) == ():
                options[name] = [value]
        for name in options.keys() - Reading.__dataclass_fields__.keys():
            raise unknown("option", name, Reading.__dataclass_fields__)
        log, problems, accepted = Log(list(map(Path, files)), convert(options, Reading, "options")), Problems(), 0
        for batch in batched(log.read(self._config, problems, "catalogue first"), problems):
            rejected = self._engine.publish([line.raw for line in batch.lines], self._clock(), IMPORT)
            self._engine.checkpoint(self._clock())
            accepted += batch.settle(rejected, problems)
        return Report(accepted, 0, problems.count, problems.first)

    def rank(self, template: str, **options: Unpack[RankOptions]) -> Shelf:
        return self._engine.rank(request_of(RankRequest, {"template": template, **options}), self._clock())

    def page(self, **options: Unpack[PageOptions]) -> list[Shelf]:
        return self._engine.page(request_of(PageRequest, options), self._clock())

    def weights(self, template: str) -> Learned:
        return learned.of_template(self._engine.model, template, self._clock())

    def report(self) -> LiveReport:
        """Of experiments and shadow mode."""
        self._engine.checkpoint(self._clock())
        return self._engine.tables.report()

    def stats(self) -> Stats:
        self._engine.checkpoint(self._clock())
        return self._engine.tables.stats()
