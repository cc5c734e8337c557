"""Collects events, and sends them in the background until they are stored."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from ..schemas.answers import Receipt
from .errors import Unreachable
from .shapes import BATCH_EVENTS, batches

log = logging.getLogger("shelfwise.client")

_LINGER_S, _AFTER_FAILURE_S = 0.05, 1.0
_MOST_WAITING = 100_000


def log_rejection(event: bytes, reason: str) -> None:
    log.error("an event was rejected: %s", reason)


class Batcher:
    """It is made on the loop that sends. `add` may be called from any thread."""

    def __init__(
        self, send: Callable[[Sequence[bytes]], Awaitable[Receipt]], on_rejected: Callable[[bytes, str], None]
    ) -> None:
        self.waiting: deque[bytes] = deque()
        self._send, self._on_rejected = send, on_rejected
        self._loop, self._sending = asyncio.get_running_loop(), asyncio.Lock()
        self._wake, self._woken = asyncio.Event(), False
        self._task = asyncio.create_task(self._run())

    def add(self, raws: Sequence[bytes]) -> None:
        if len(self.waiting) + len(raws) > _MOST_WAITING:
            raise Unreachable(f"{len(self.waiting)} events are waiting to be sent, and the limit is {_MOST_WAITING}")
        self.waiting.extend(raws)
        if not self._woken:
            self._woken = True
            self._loop.call_soon_threadsafe(self._wake.set)

    async def flush(self) -> None:
        """Events leave the queue only once they are stored or rejected."""
        async with self._sending:
            left = len(self.waiting)
            while left > 0:
                batch = next(batches([self.waiting[at] for at in range(min(BATCH_EVENTS, left))]))
                receipt, left = await self._send(batch), left - len(batch)
                for _ in batch:
                    self.waiting.popleft()
                for rejection in receipt.rejected:
                    self._on_rejected(batch[rejection.index], rejection.reason)

    async def stop(self) -> None:
        self._task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._task

    async def _run(self) -> None:
        while True:
            await self._wake.wait()
            await asyncio.sleep(_LINGER_S)
            self._wake.clear()
            self._woken = False
            try:
                await self.flush()
            except Exception as error:  # also one that `on_rejected` raised
                log.warning("%d events are still waiting: %s", len(self.waiting), error)
                await asyncio.sleep(_AFTER_FAILURE_S)
                self._wake.set()
