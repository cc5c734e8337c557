"""Runs the shards that this worker owns: restores each, feeds it its journal, and stores its checkpoints."""

import asyncio
import contextlib
import ctypes
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from ..models.model import Model
from .checkpoint import IncompatibleStore, Progress, StoreError
from .entries import Entry, decode_message, split_entry
from .journal import Journal
from .outbox import Address, has_applied, sender_name
from .pace import Pace
from .shard import Shard
from .store import Batch, Lease, Store

log = logging.getLogger(__name__)

_CHECKPOINT_INTERVAL_S = 0.5
_GATHERING_S = 0.05  # before a checkpoint that follows a quiet time
_IDLE_CHECKPOINT_S = 60.0  # ticks alone move the offset, which lets the journal be trimmed
_EVENTS_PER_SLICE = 32

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


@dataclass
class _Held:
    shard: Shard
    journal_end: int
    committed: int
    posted: dict[int, int] = field(default_factory=dict)
    between_messages: asyncio.Lock = field(default_factory=asyncio.Lock)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    urgent: asyncio.Event = field(default_factory=asyncio.Event)


class Learner:
    """`progress` is that of every shard, as far as this worker has heard."""

    def __init__(
        self, model: Model, store: Store, journal: Journal, progress: list[Progress], spawn: Spawn, pace: Pace
    ) -> None:
        self._pace = pace
        self._journal = journal
        self._progress = progress
        self._model = model
        self._store = store
        self._spawn = spawn
        self._held: dict[int, _Held] = {}
        self._owners: dict[int, asyncio.Task[None]] = {}
        self._stopping = False

    @property
    def caught_up(self) -> bool:
        return all(self.shard(number) for number in self._owners)

    def shard(self, number: int) -> Shard | None:
        """The shard, if it is here and has applied all that the journal held when it was restored."""
        held = self._held.get(number)
        return held.shard if held and held.shard.progress.offset >= held.journal_end else None

    def shards(self) -> dict[int, Shard]:
        return {number: shard for number in self._held if (shard := self.shard(number))}

    def positions(self) -> dict[int, int]:
        return {number: held.shard.progress.offset for number, held in self._held.items()}

    def committed(self) -> dict[int, int]:
        return {number: held.committed for number, held in self._held.items()}

    def assign(self, numbers: set[int]) -> None:
        """A shard that stays with this worker stays in memory."""
        for number in self._owners.keys() - numbers:
            self._held.pop(number, None)
            self._owners.pop(number).cancel()
        for number in numbers - self._owners.keys():
            self._owners[number] = self._spawn(self._own(number))

    async def learn(self, batch: Batch) -> None:
        held = self._held.get(batch.partition)
        if held is None or held.shard.progress.offset != batch.start:
            return  # fetched for a shard that has since been discarded
        shard = held.shard
        for message in batch.messages:
            if message.offset < shard.progress.offset:
                continue
            if message.offset > shard.progress.offset:
                lost = message.offset - shard.progress.offset
                log.error("shard %d: %d journal messages expired before they were learned", batch.partition, lost)
            async with held.between_messages:
                for entry in decode_message(message.value or b""):
                    for part in split_entry(entry, _EVENTS_PER_SLICE) if self._pace.in_demand else (entry,):
                        await self._pace.pause()
                        shard.apply(part)
                shard.progress.offset = message.offset + 1
            if shard.changed:
                held.changed.set()
            if shard.urgent:
                held.urgent.set()

    async def stop(self) -> None:
        """Stores a last checkpoint of each shard, which spares its next owner some work."""
        self._stopping = True
        for number, owner in self._owners.items():
            if held := self._held.get(number):
                held.changed.set()
                held.urgent.set()
            else:
                owner.cancel()
        await asyncio.gather(*self._owners.values(), return_exceptions=True)

    async def _own(self, number: int) -> None:
        while not self._stopping:
            try:
                lease = await self._store.lease(number)
                try:
                    await self._hold(number, lease)
                finally:
                    await lease.release()
            except StoreError as error:
                log.warning("shard %d will be restored from its last checkpoint: %s", number, error)
                if not self._stopping:
                    await self._store.recover()

    async def _hold(self, number: int, lease: Lease) -> None:
        store = self._store
        shard = await asyncio.to_thread(Shard, self._model, store.partitions, lease.stored, store.sources, number)
        lease.stored = {}
        await asyncio.to_thread(_return_freed_memory)
        if shard.progress.offset > lease.journal_end:
            raise IncompatibleStore(f"the journal of shard {number} ends before its checkpoint: was it deleted?")
        held = self._held[number] = _Held(shard, lease.journal_end, shard.progress.offset)
        due = 0.0
        try:
            while not self._stopping:
                await _at_most(held.changed, 0 if shard.outbox.letters else _IDLE_CHECKPOINT_S)
                await _at_most(held.urgent, max(_GATHERING_S, due - time.monotonic()))
                due = time.monotonic() + _CHECKPOINT_INTERVAL_S
                await self._pace.pause()
                async with held.between_messages:
                    held.changed.clear()
                    held.urgent.clear()
                    arrived = shard.outbox.drop(lambda to: has_applied(self._progress[to.shard], number, to.number))
                    is_due = arrived or shard.progress.offset > held.committed
                    checkpoint = await self._pace.run(shard.checkpoint()) if is_due else None
                    stored_letters = list(shard.outbox.letters)
                if checkpoint:
                    await lease.commit(checkpoint)
                    held.committed = checkpoint.offset
                await self._post(number, held, stored_letters)
        finally:
            if self._held.get(number) is held:
                del self._held[number]

    async def _post(self, number: int, held: _Held, addresses: list[Address]) -> None:
        """Those that fail are sent again after the next checkpoint."""
        entries: dict[int, Entry] = {}
        for to in addresses:
            if to.number > held.posted.get(to.shard, 0):
                entry = entries.setdefault(to.shard, Entry(time.time(), [], sender_name(number), [], urgent=True))
                entry.facts.append(held.shard.outbox.letters[to])
                entry.offsets.append(to.number)
        writes = {shard: self._journal.append(shard, entry) for shard, entry in entries.items()}
        for shard, write in writes.items():
            if await write is not None:
                held.posted[shard] = entries[shard].offsets[-1]


def _return_freed_memory() -> None:
    """A restore frees about a tenth of what it loads, which glibc would keep."""
    with contextlib.suppress(AttributeError):  # other C libraries
        ctypes.CDLL(None).malloc_trim(0)


async def _at_most(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
