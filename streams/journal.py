"""Appends to the journal with group commit: what arrives during one write goes out in the next."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from .checkpoint import StoreError
from .entries import Entry, Tick, encode_entry, encode_message

log = logging.getLogger(__name__)

_MESSAGE_BYTES = 512 * 1024
_QUEUE_BYTES = 128 * 1024 * 1024

Written = asyncio.Future[int | None]
"""Gives the offset once the entry is durable, or None if that is in doubt."""

Append = Callable[[dict[int, bytes]], Awaitable[dict[int, int]]]
"""As a `Store`'s."""

Marks = dict[int, deque[tuple[int, float]]]
"""For each shard, the offset and time of about one message of events a second, until it has been learned."""


@dataclass
class _Group:
    entries: list[bytes] = field(default_factory=list)
    size_bytes: int = 0
    has_events: bool = False
    waiters: list[Written] = field(default_factory=list)
    timers: dict[float, tuple[asyncio.TimerHandle, list[Written]]] = field(default_factory=dict)

    def settle(self, offset: int | None) -> None:
        for timer, _ in self.timers.values():
            timer.cancel()
        _resolve(self.waiters, offset)


def _resolve(waiters: list[Written], offset: int | None) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(offset)


class Journal:
    def __init__(self, append: Append, written: Marks) -> None:
        self._append = append
        self._written = written
        self._queues: dict[int, deque[_Group]] = {}
        self._queued_bytes = 0
        self._wake = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._writing_since: float | None = None
        self._failing = False

    @property
    def healthy(self) -> bool:
        return not self._failing and (self._writing_since is None or self._loop.time() - self._writing_since < 3)

    def append(self, shard: int, entry: Entry, deadline_s: float | None = None) -> Written:
        """Entries reach a shard in the order of the calls; if one fails, so do all that were queued behind it."""
        written: Written = self._loop.create_future()
        if self._queued_bytes > _QUEUE_BYTES:
            written.set_result(None)
            return written
        queue = self._queues.setdefault(shard, deque())
        for encoded in encode_entry(entry):
            if not queue or queue[-1].size_bytes + len(encoded) > _MESSAGE_BYTES:
                queue.append(_Group())
            queue[-1].entries.append(encoded)
            queue[-1].size_bytes += len(encoded)
            self._queued_bytes += len(encoded)
        group = queue[-1]
        group.waiters.append(written)
        group.has_events |= bool(entry.facts) and type(entry.facts[0]) is not Tick  # ticks alone cause no checkpoint
        if deadline_s is not None:
            self._watch(group, written, deadline_s)
        self._wake.set()
        return written

    def _watch(self, group: _Group, written: Written, deadline_s: float) -> None:
        """One timer serves all of a group's waiters that have the same patience."""
        if deadline_s not in group.timers:

            def give_up() -> None:
                _resolve(group.timers.pop(deadline_s)[1], None)

            group.timers[deadline_s] = (self._loop.call_later(deadline_s, give_up), [])
        group.timers[deadline_s][1].append(written)

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while groups := {shard: queue.popleft() for shard, queue in self._queues.items() if queue}:
                await self._write(groups)

    async def _write(self, groups: dict[int, _Group]) -> None:
        self._writing_since = self._loop.time()
        settled = list(groups.items())
        try:
            offsets = await self._append({shard: encode_message(one.entries) for shard, one in settled})
            self._failing = False
        except StoreError as error:
            if not self._failing:
                log.error("cannot write the journal: %s", error)
            offsets, self._failing = {}, True
            settled += [(shard, group) for shard, queue in self._queues.items() for group in queue]
            self._queues.clear()
        self._writing_since = None
        for shard, group in settled:
            self._queued_bytes -= group.size_bytes
            group.settle(offsets.get(shard))
            marks, now = self._written[shard], time.time()
            if group.has_events and shard in offsets and (not marks or now - marks[-1][1] >= 1):
                marks.append((offsets[shard], now))
