"""The whole learning loop in one object, with no I/O and the caller's clock: for replay and simulation."""

from collections.abc import Iterable

import numpy as np

from ..models.decision import Decision
from ..models.model import Model
from ..models.page.ranker import Ranker, asker
from ..schemas.answers import Rejection, Shelf
from ..schemas.config import Config
from ..schemas.events import RawEvent
from ..schemas.requests import RankRequest
from .checkpoint import Checkpoint
from .entries import Entry, Tick
from .intake import EventReader, Intake, locate
from .shard import Shard
from .tables import Tables


class Engine:
    """User history changes with each event. Posteriors, counts and the catalogue change at `checkpoint`."""

    def __init__(self, config: Config, seed: int = 0) -> None:
        self.model = Model(config)
        self.tables = Tables(self.model, partitions=1)
        self.shard = Shard(self.model, 1, {}, [])
        self._reader = EventReader(config, partitions=1)
        self._ranker = Ranker(self.model, np.random.default_rng(seed))

    def publish(self, events: Iterable[RawEvent], now: float) -> list[Rejection]:
        intake = Intake(self._reader, now)
        for event in events:
            intake.add(event, now)
        for entry in intake.entries.values():
            self.shard.apply(entry)
        return intake.rejections

    def knows(self, user: str | None, decision: str) -> bool:
        """Whether a list with this id has been reported before."""
        return self.shard.knows(locate(decision, user)[1])

    def preview(self, request: RankRequest, now: float) -> tuple[Shelf, Decision]:
        """Ranks without logging, so nothing is learned from it."""
        user = asker(request)
        return self._ranker.rank(request, user, self.shard.users.state(user), now)

    def rank(self, request: RankRequest, now: float) -> Shelf:
        shelf, decision = self.preview(request, now)
        if decision.items:
            self.shard.apply(Entry(now, [decision]))
        shelf.logged = True
        return shelf

    def checkpoint(self, now: float) -> Checkpoint:
        """Closes the windows that have ended by `now`, and brings the tables up to date."""
        self.shard.apply(Entry(now, [Tick({"http": now})]))
        checkpoint = self.shard.checkpoint()
        for _ in self.tables.apply(0, checkpoint.shared):
            pass
        return checkpoint
