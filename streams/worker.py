"""One worker, the same in both modes: it takes events, answers requests, and runs its shards."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import msgspec
import numpy as np

from ..models.decision import route_in, route_of
from ..models.model import Model, UserState
from ..models.page.ranker import Ranker, asker
from ..schemas.answers import Receipt
from ..schemas.events import RawEvent
from ..schemas.requests import REQUEST_TYPES, decode_request
from .checkpoint import Changes
from .clock import TICK_INTERVAL_S
from .entries import Entry, Tick
from .intake import EventReader, Intake
from .journal import Journal
from .learner import Learner
from .peers import Peers
from .store import Batch, Store
from .tables import Tables

_DECISION_DEADLINE_S = 0.25
_EVENT_DEADLINE_S = 10.0
_WAIT_DEADLINE_S = 30.0
_EVENTS_PER_SLICE = 512

_encode = msgspec.json.Encoder().encode


class Unavailable(Exception):
    """The call may succeed if it is repeated later."""


class Worker:
    def __init__(self, model: Model, store: Store, token: str | None) -> None:
        self.model = model
        self.tables = Tables(model, store.partitions)
        self.journal = Journal(store)
        self.learner = Learner(model, store, self.spawn)
        self.peers = Peers(token)
        self.tables_loaded = asyncio.Event()
        self.joined = False
        self.failure: asyncio.Future[None] = asyncio.Future()
        self._partitions = store.partitions
        self._reader = EventReader(model.config, store.partitions)
        self._ranker = Ranker(model, np.random.default_rng())
        self._tables_changed = asyncio.Condition()
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs `work` until the worker stops. If it raises, the worker fails: nothing is skipped in silence."""

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    async def stop(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                # After a failure a shard may be half way through a message, and must not be stored.
                await (asyncio.sleep(0) if self.failure.done() else self.learner.stop())
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.peers.close()

    def unready(self) -> str | None:
        """Why this worker should get no traffic, if it should not."""
        if not self.tables_loaded.is_set():
            return "loading the catalogue and the posteriors"
        if not self.joined:
            return "joining the other workers"
        if not self.learner.caught_up:
            return "restoring shards"
        return None if self.journal.healthy else "cannot write the journal"

    def require_tables(self) -> None:
        if not self.tables_loaded.is_set():
            raise Unavailable("this worker is still loading the catalogue and the posteriors")

    async def publish(self, events: Sequence[RawEvent], wait: bool) -> Receipt:
        """Returns once the events are durable and, with `wait`, once rankings and stats reflect them."""
        now = time.time()
        intake = Intake(self._reader, now, urgent=wait)
        for count, event in enumerate(events, 1):
            intake.add(event, now)
            if count % _EVENTS_PER_SLICE == 0:
                await asyncio.sleep(0)
        writes = {shard: self.journal.append(shard, one, _EVENT_DEADLINE_S) for shard, one in intake.entries.items()}
        offsets = {shard: offset for shard, write in writes.items() if (offset := await write) is not None}
        if len(offsets) < len(writes):
            raise Unavailable("the journal is not taking events; send them again, with ids so that none counts twice")
        if wait:
            await self._until_checkpointed(offsets)
        return Receipt(intake.received - len(intake.rejections), intake.rejections)

    async def _until_checkpointed(self, offsets: dict[int, int]) -> None:
        progress = self.tables.progress
        try:
            async with asyncio.timeout(_WAIT_DEADLINE_S), self._tables_changed:
                await self._tables_changed.wait_for(lambda: all(progress[n].offset > at for n, at in offsets.items()))
        except TimeoutError:
            raise Unavailable("the events are stored and will be learned, but learning is behind") from None

    async def take_in(self, batch: Batch) -> None:
        """Appends a batch from an input topic to the journal, and finishes it once that is durable."""
        intake = Intake(self._reader, time.time(), batch.source)
        for count, message in enumerate(batch.messages, 1):
            sent_at = message.timestamp / 1000 if message.timestamp > 0 else time.time()
            intake.add(message.value or b"", sent_at, message.offset)
            if count % _EVENTS_PER_SLICE == 0:
                await asyncio.sleep(0)
        writes = asyncio.gather(*(self.journal.append(shard, entry) for shard, entry in intake.entries.items()))
        writes.add_done_callback(lambda _: batch.finish(None not in writes.result()))

    async def answer(self, kind: str, raw: bytes, forwarded: bool = False) -> bytes:
        """The JSON answer to a request. Raises `InvalidInput` for a bad one."""
        request = decode_request(raw, REQUEST_TYPES[kind])
        self.require_tables()
        user, state = asker(request), UserState()
        degraded = False
        if user is not None:
            home = route_of(user) % self._partitions
            if shard := self.learner.shard(home):
                state = shard.users.state(user)
            elif not forwarded and (answer := await self.peers.ask(home, kind, raw)):
                return answer
            else:
                degraded = True
        shelf, decision = self._ranker.rank(request, user, state, time.time())
        shelf.degraded, shelf.logged = degraded, True
        if decision.items:
            home = (route_in(decision.id) or 0) % self._partitions
            written = self.journal.append(home, Entry(decision.time, [decision]), _DECISION_DEADLINE_S)
            shelf.logged = await written is not None
        return _encode(shelf)

    async def follow(self, shard: int, changes: Changes) -> None:
        """Takes committed checkpoints into the tables."""
        for _ in self.tables.apply(shard, changes):
            await asyncio.sleep(0)
        async with self._tables_changed:
            self._tables_changed.notify_all()

    async def tick(self, through: Callable[[], dict[str, float]]) -> None:
        """Tells the shards that have open windows how far this worker's intake has come."""
        while True:
            await asyncio.sleep(TICK_INTERVAL_S)
            entry = Entry(time.time(), [Tick(through())])
            probing = not self.journal.healthy  # so that an idle worker notices when the journal is back
            shards = [number for number, progress in enumerate(self.tables.progress) if progress.pending or probing]
            await asyncio.gather(*(self.journal.append(number, entry) for number in shards))
