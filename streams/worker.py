"""One worker, the same in both modes: it takes events, answers requests, and runs its shards."""

import asyncio
import contextlib
import time
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import msgspec
import numpy as np

from ..models.decision import Decision, route_in, route_of
from ..models.model import Model
from ..models.page.ranker import Ranker, asker, no_such_shelf
from ..models.visit import UserState
from ..schemas.answers import Receipt, Shelf, Shelves
from ..schemas.errors import InvalidInput
from ..schemas.events import RawEvent
from ..schemas.requests import REQUEST_TYPES, PageRequest, RankRequest, decode_request
from .checkpoint import Changes
from .clock import TICK_INTERVAL_S
from .entries import Entry, Tick
from .intake import EventReader, Intake
from .journal import Append, Journal, Marks, Written
from .learner import Learner
from .outbox import has_applied
from .pace import Pace
from .peers import Peers
from .recent import Recent
from .shard import Shard
from .store import Batch, Store
from .tables import Tables

_DECISION_DEADLINE_S = 0.25
_EVENT_DEADLINE_S = 10.0
_WAIT_DEADLINE_S = 30.0
_EVENTS_PER_SLICE = 64
_LETTER_ROUNDS = 4
_LONGEST_QUIET_S = 3600.0

_encode = msgspec.json.Encoder().encode


class Unavailable(Exception):
    """The call may succeed if it is repeated later."""


class Worker:
    """With `express`, decisions have their own way to the journal, so that no answer waits behind events."""

    def __init__(self, model: Model, store: Store, token: str | None, express: Append | None = None) -> None:
        self.model = model
        self.store = store
        self.tables = Tables(model, store.partitions)
        self.pace = Pace()
        self.written: Marks = defaultdict(deque)
        self.journal = Journal(store.append, self.written)
        self._decisions = Journal(express, self.written) if express else self.journal
        self.learner = Learner(model, store, self.journal, self.tables.progress, self.spawn, self.pace)
        self.peers = Peers(token)
        self.tables_loaded = asyncio.Event()
        self.joined = False
        self._has_caught_up = False

        self.intake_through: Callable[[], dict[str, float]] = dict
        """For each input that this worker reads, the time up to which its events are in the journal."""
        self.on_answer: Callable[[str, float, list[Shelf]], None] = lambda *_: None
        self.failure: asyncio.Future[None] = asyncio.Future()
        self._partitions = store.partitions
        self._reader = EventReader(model.config, store.partitions)
        self.ranker = Ranker(model, np.random.default_rng())
        self._recent = Recent(model.config, self._is_pending)
        self._tables_changed = asyncio.Condition()
        self._tasks: set[asyncio.Task[None]] = set()
        for journal in {self.journal, self._decisions}:
            self.spawn(journal.run())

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
        # A worker that takes over the shards of one that died must keep its traffic, and answers `degraded`.
        self._has_caught_up |= self.learner.caught_up
        if not self._has_caught_up:
            return "restoring shards"
        return None if self.journal.healthy and self._decisions.healthy else "cannot write the journal"

    def require_tables(self) -> None:
        if not self.tables_loaded.is_set():
            raise Unavailable("this worker is still loading the catalogue and the posteriors")

    async def publish(self, events: Sequence[RawEvent], wait: bool, source: str = "http") -> Receipt:
        """Returns once the events are durable and, with `wait`, once rankings and stats reflect them."""
        now = time.time()
        intake = Intake(self._reader, now, source, urgent=wait)
        for count, event in enumerate(events, 1):
            intake.add(event, now)
            if count % _EVENTS_PER_SLICE == 0:
                await self.pace.pause()
        sent = {shard: self.tables.progress[shard].sent for shard in intake.entries}
        await self.append(intake.entries, wait)
        if wait and any(self.tables.progress[shard].sent != before for shard, before in sent.items()):
            await self.until_letters_arrive()
        return Receipt(intake.received - len(intake.rejections), intake.rejections)

    async def append(self, entries: dict[int, Entry], wait: bool) -> None:
        """Returns once they are durable and, with `wait`, once their shards' checkpoints hold them."""
        writes = {shard: self.journal.append(shard, one, _EVENT_DEADLINE_S) for shard, one in entries.items()}
        offsets = {shard: offset for shard, write in writes.items() if (offset := await write) is not None}
        if len(offsets) < len(writes):
            raise Unavailable("the journal is not taking events; send them again, with ids so that none counts twice")
        if wait:
            await self._until(lambda: all(self.tables.progress[n].offset > at for n, at in offsets.items()))

    async def until_letters_arrive(self) -> None:
        """Waits for what the shards have told each other so far, and for what that led to."""
        progress = self.tables.progress
        for _ in range(_LETTER_ROUNDS):
            sent = [(to, by, number) for by, one in enumerate(progress) for to, number in one.sent.items()]
            if not (due := [letter for letter in sent if not has_applied(progress[letter[0]], *letter[1:])]):
                return
            await self._until(lambda due=due: all(has_applied(progress[to], by, number) for to, by, number in due))

    async def _until(self, condition: Callable[[], bool]) -> None:
        try:
            async with asyncio.timeout(_WAIT_DEADLINE_S), self._tables_changed:
                await self._tables_changed.wait_for(condition)
        except TimeoutError:
            raise Unavailable("it is stored and will be applied, but learning is behind") from None

    async def take_in(self, batch: Batch) -> None:
        """Appends a batch from an input topic to the journal, and finishes it once that is durable."""
        intake = Intake(self._reader, time.time(), batch.source)
        for count, message in enumerate(batch.messages, 1):
            sent_at = message.timestamp / 1000 if message.timestamp > 0 else time.time()
            intake.add(message.value or b"", sent_at, message.offset)
            if count % _EVENTS_PER_SLICE == 0:
                await self.pace.pause()
        writes = asyncio.gather(*(self.journal.append(shard, entry) for shard, entry in intake.entries.items()))
        writes.add_done_callback(lambda _: batch.finish(None not in writes.result()))

    async def answer(self, kind: str, raw: bytes, forwarded: bool = False) -> bytes:
        """The JSON answer to a request. Raises `InvalidInput` for a bad one."""
        with self.pace:
            await asyncio.sleep(0)  # requests that came together are ranked together, while the code is in the cache
            return await self._answer(kind, raw, forwarded)

    async def _answer(self, kind: str, raw: bytes, forwarded: bool) -> bytes:
        start, request = time.perf_counter(), decode_request(raw, REQUEST_TYPES[kind])
        self.require_tables()
        user, after = asker(request), request.after if isinstance(request, RankRequest) else None
        route = route_in(after) if after is not None else None if user is None else route_of(user)
        if route is not None and not forwarded and not self.shard(route):
            try:
                if answer := await self.peers.ask(route % self._partitions, kind, raw):
                    return answer
            except InvalidInput:
                if after is not None:
                    raise
                # In a rolling restart the owner may lack a template that this worker has. A bad request fails here too.
        state = self.state(user)
        if isinstance(request, PageRequest):
            served = self.ranker.page(request, user, state, time.time())
        else:
            served = [self.ranker.rank(request, user, state, time.time(), self._earlier(after, route))]
        decisions = [decision for _, decision in served if decision.items]
        logged = not decisions or await self.log(decisions) is not None
        for shelf, _ in served:
            shelf.degraded, shelf.logged = not state.known, logged
        self.on_answer(kind, time.perf_counter() - start, [shelf for shelf, _ in served])
        return _encode(Shelves([shelf for shelf, _ in served]) if isinstance(request, PageRequest) else served[0][0])

    def shard(self, route: int | None) -> Shard | None:
        return self.learner.shard((route or 0) % self._partitions)

    def state(self, user: str | None) -> UserState:
        if user is None:
            return UserState()
        shard = self.shard(route_of(user))
        return self._recent.completed(user, shard.users.state(user) if shard else UserState(known=False))

    def _earlier(self, after: str | None, route: int | None) -> Decision | None:
        if after is None:
            return None
        shard = self.shard(route)
        if earlier := shard.open_decision(after) if shard and shard.knows(after) else self._recent.by_id.get(after):
            return earlier
        if route is not None and not shard:
            raise Unavailable("the worker that holds the shelf named in `after` is away")
        raise no_such_shelf(after)

    def _is_pending(self, decision: Decision) -> bool:
        shard = self.shard(route_in(decision.id))
        return shard is not None and not shard.knows(decision.id)

    def log(self, decisions: list[Decision], deadline_s: float = _DECISION_DEADLINE_S) -> Written:
        """They share a shard, and count towards `repeat_after` at once."""
        for decision in decisions:
            self._recent.add(decision)
        home = (route_in(decisions[0].id) or 0) % self._partitions
        return self._decisions.append(home, Entry(decisions[0].time, [*decisions]), deadline_s)

    async def follow(self, shard: int, changes: Changes) -> None:
        """Takes committed checkpoints into the tables."""
        for _ in self.tables.apply(shard, changes):
            await self.pace.pause()
        async with self._tables_changed:
            self._tables_changed.notify_all()

    async def tick(self, probe_s: float = _LONGEST_QUIET_S) -> None:
        """Tells the shards that have open windows how far this worker's intake has come.

        The others get a tick now and then, to expire users. One goes out every `probe_s` to try the journal.
        """
        retention = self.model.config.retention
        quiet_s = min(_LONGEST_QUIET_S, *(retention.seconds(name) / 8 for name in retention.__struct_fields__))
        all_at = probe_at = 0.0
        while True:
            await asyncio.sleep(TICK_INTERVAL_S)
            now, progress = time.time(), self.tables.progress
            if not self._decisions.healthy:  # an unready worker gets no request that would try it again
                self._decisions.append(0, Entry(now, []))
            shards = {number for number, one in enumerate(progress) if one.pending or now >= all_at}
            all_at = now + quiet_s if now >= all_at else all_at
            if shards or now >= probe_at or not self.journal.healthy:
                probe_at, entry = now + probe_s, Entry(now, [Tick(self.intake_through())])
                await asyncio.gather(*(self.journal.append(number, entry) for number in shards or {0}))
