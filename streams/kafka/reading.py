"""Where this worker reads the journal and the input topics, and how far it has come."""

import asyncio
import logging

from faust.types import TP

from ..learner import Learner
from ..store import Batch
from .faust_internals import Fetched
from .topics import ADMIN_ERRORS, Topics

log = logging.getLogger(__name__)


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

    async def wanted(self, assigned: set[TP], generation: int) -> dict[TP, int | None]:
        if generation != self._generation:
            self._journalled, self._goals, self.through, self._sources = {}, {}, {}, {}
            try:
                self._sources = await asyncio.to_thread(self._topics.sources)
                self._generation = generation
            except ADMIN_ERRORS as error:
                log.warning("cannot describe the input topics: %r", error)
                await asyncio.sleep(1)
        inputs = {tp: self._journalled.get(tp) for tp in assigned if tp in self._sources}
        return inputs | {TP(self._journal, shard): at for shard, at in self._learner.positions().items()}

    def batch(self, partition: TP, fetched: Fetched) -> Batch | None:
        source = self._sources.get(partition, partition.topic)
        batch = Batch(source, partition.partition, fetched.start, fetched.end, fetched.messages)
        if partition.topic != self._journal:
            journalled = self._journalled  # not that of a later generation
            journalled[partition] = fetched.start if fetched.messages else fetched.end
            self._note_progress(partition, source, fetched)
            batch.done.add_done_callback(lambda done: done.result() and journalled.update({partition: batch.end}))
        return batch if fetched.messages else None

    def _note_progress(self, partition: TP, source: str, fetched: Fetched) -> None:
        self.through.setdefault(source, 0.0)
        if fetched.limit is not None:
            limit, polled_at = self._goals.setdefault(partition, (fetched.limit, fetched.polled_at))
            if self._journalled[partition] >= limit:
                self.through[source] = polled_at
                del self._goals[partition]

    def finished(self) -> dict[TP, int]:
        """A shard never reads its committed offset; it is there for tools that show lag."""
        return self._journalled | {TP(self._journal, shard): at for shard, at in self._learner.committed().items()}
