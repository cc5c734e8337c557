"""Where this worker reads the journal and the input topics, and how far it has come."""

import asyncio
import logging
import time

from faust.types import TP

from ..learner import Learner
from ..store import Batch
from .faust_internals import Fetched
from .topics import ADMIN_ERRORS, Topics

log = logging.getLogger(__name__)

_MOST_AHEAD_S, _UNRELATED_S, _STALLED_AFTER_S = 10.0, 3600.0, 10.0


class Positions:
    """The journal is read from each shard's own offset, and an input from the end of what is journalled."""

    def __init__(self, topics: Topics, learner: Learner) -> None:
        self.through: dict[str, float] = {}
        """For each input, a time such that all it held by then is in the journal."""
        self._topics = topics
        self._journal = topics["journal"]
        self._learner = learner
        self._generation: int | None = None
        self._sources: dict[tuple[str, int], str] = {}
        self._journalled: dict[TP, int] = {}
        self._goals: dict[TP, tuple[int, float]] = {}
        self._behind: dict[TP, tuple[float, float]] = {}
        """For each input with more to read: the time of the last message read, and when that was read."""

    async def wanted(self, assigned: set[TP], generation: int) -> dict[TP, int | None]:
        if generation != self._generation:
            self._journalled, self._goals, self.through, self._sources, self._behind = {}, {}, {}, {}, {}
            try:
                self._sources = await asyncio.to_thread(self._topics.sources)
                self._generation = generation
            except ADMIN_ERRORS as error:
                log.warning("cannot describe the input topics: %r", error)
                await asyncio.sleep(1)
        ahead = self._ahead()
        inputs = {tp: self._journalled.get(tp) for tp in assigned if tp in self._sources and tp not in ahead}
        return inputs | {TP(self._journal, shard): at for shard, at in self._learner.positions().items()}

    def _ahead(self) -> set[TP]:
        """A backlog is read in time order, or the small clicks would outrun their lists until no more could wait.

        Nothing waits for an input that has stalled, or whose times lie so far back that it is a backfill.
        """
        now = time.time()
        moving = [reached for reached, read_at in self._behind.values() if now - read_at < _STALLED_AFTER_S]
        return {
            tp
            for tp, (reached, _) in self._behind.items()
            if reached < now - _MOST_AHEAD_S and any(_MOST_AHEAD_S < reached - other < _UNRELATED_S for other in moving)
        }

    def batch(self, partition: TP, fetched: Fetched) -> Batch | None:
        source = self._sources.get(partition, partition.topic)
        journalled, end = self._journalled, fetched.end  # not those of a later generation
        if is_input := partition.topic != self._journal:
            journalled[partition] = fetched.start if fetched.messages else end
            self._note_progress(partition, source, fetched)
        if not fetched.messages:
            return None
        batch = Batch(source, partition.partition, fetched.start, end, fetched.messages)
        if is_input:
            batch.done.add_done_callback(lambda done: done.result() and journalled.update({partition: end}))
        return batch

    def _note_progress(self, partition: TP, source: str, fetched: Fetched) -> None:
        self.through.setdefault(source, 0.0)
        if not fetched.has_more:
            self._behind.pop(partition, None)
        elif fetched.messages:
            self._behind[partition] = fetched.messages[-1].timestamp / 1000, time.time()
        if fetched.limit is not None:
            limit, polled_at = self._goals.setdefault(partition, (fetched.limit, fetched.polled_at))
            if self._journalled[partition] >= limit:
                self.through[source] = polled_at
                del self._goals[partition]

    def finished(self) -> dict[TP, int]:
        """A shard never reads its committed offset; it is there for tools that show lag."""
        return self._journalled | {TP(self._journal, shard): at for shard, at in self._learner.committed().items()}
