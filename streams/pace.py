"""Keeps learning and other long work from delaying answers."""

import asyncio
import time
from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

_SLICE_S = 0.001
_GIVE_WAY_S = 0.002


class Pace:
    """All long work shares one slice for each turn of the event loop. `answering` counts the requests under way."""

    def __init__(self) -> None:
        self.answering = 0
        self._slice_end = 0.0
        self._turn = asyncio.Lock()

    async def pause(self) -> None:
        """Call it often. An answer takes several turns of the loop, so after a slice it gets the time for them."""
        if time.monotonic() > self._slice_end:
            async with self._turn:
                await asyncio.sleep(0)
                await asyncio.sleep(0)
                if self.answering:
                    await asyncio.sleep(_GIVE_WAY_S)
                self._slice_end = time.monotonic() + _SLICE_S

    async def run(self, work: Generator[None, None, T]) -> T:
        """Of work that yields wherever it may pause."""
        try:
            while True:
                next(work)
                await self.pause()
        except StopIteration as finished:
            return finished.value
