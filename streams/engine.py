"""The whole learning loop in one object, with no I/O and the caller's clock: for replay and simulation."""

from collections.abc import Iterable

import msgspec
import numpy as np

from ..models.model import Model
from ..models.page.ranker import Ranker, Served, asker, no_such_shelf
from ..schemas.answers import Rejection, Shelf
from ..schemas.config import Config
from ..schemas.events import RawEvent
from ..schemas.requests import PageRequest, RankRequest
from .checkpoint import Checkpoint
from .entries import Entry, Tick
from .intake import EventReader, Intake, locate
from .pace import at_once
from .shard import Shard
from .tables import Tables


class Engine:
    """User history changes with each event. Posteriors, counts and the catalogue change at `checkpoint`."""

    def __init__(self, config: Config, seed: int | None = 0) -> None:
        self.model = Model(config)
        self.tables = Tables(self.model, partitions=1)
        self.shard = Shard(self.model, 1, {}, [])
        self._reader = EventReader(config, partitions=1)
        self._ranker = Ranker(self.model, np.random.default_rng(seed))

    def publish(self, events: Iterable[RawEvent], now: float, source: str = "http") -> list[Rejection]:
        intake = Intake(self._reader, now, source)
        for event in events:
            intake.add(event, now)
        for entry in intake.entries.values():
            self.shard.apply(entry)
        return intake.rejections

    def knows(self, user: str | None, decision: str) -> bool:
        """Whether a list with this id has been reported before."""
        return self.shard.knows(locate(decision, user)[1])

    def preview(self, request: RankRequest, now: float) -> Served:
        """Ranks without logging, so nothing is learned from it."""
        user, earlier = asker(request), None
        if request.after is not None and not (earlier := self.shard.open_decision(request.after)):
            raise no_such_shelf(request.after)
        return self._ranker.rank(request, user, self.shard.users.state(user), now, earlier)

    def rank(self, request: RankRequest, now: float) -> Shelf:
        return self._logged([self.preview(request, now)], now)[0]

    def page(self, request: PageRequest, now: float) -> list[Shelf]:
        user = asker(request)
        return self._logged(self._ranker.page(request, user, self.shard.users.state(user), now), now)

    def _logged(self, served: list[Served], now: float) -> list[Shelf]:
        self.shard.apply(Entry(now, [decision for _, decision in served if decision.items]))
        return [msgspec.structs.replace(shelf, logged=True) for shelf, _ in served]

    def checkpoint(self, now: float) -> Checkpoint:
        """Closes the windows that have ended by `now`, and brings the tables up to date."""
        self.shard.apply(Entry(now, [Tick({"http": now})]))
        checkpoint = at_once(self.shard.checkpoint())
        for _ in self.tables.apply(0, checkpoint.shared):
            pass
        return checkpoint
