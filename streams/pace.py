"""Keeps learning and other long work from delaying answers."""

import asyncio
import time
from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

_SLICE_S = 0.001
_GIVE_WAY_S = 0.003
_IN_DEMAND_FOR_S = 10.0


class Pace:
    """All long work shares one slice for each turn of the event loop. Hold it, with `with`, while answering."""

    def __init__(self) -> None:
        self._answering = 0
        self._answered = asyncio.Event()
        self._slice_end = self._in_demand_until = 0.0
        self._turn = asyncio.Lock()

    def __enter__(self) -> None:
        self._answering += 1

    def __exit__(self, *_: object) -> None:
        self._answering -= 1
        self._in_demand_until = time.monotonic() + _IN_DEMAND_FOR_S
        if not self._answering:
            self._answered.set()

    @property
    def in_demand(self) -> bool:
        """Whether requests come. If not, work may take longer steps, which cost less."""
        return time.monotonic() < self._in_demand_until

    async def pause(self) -> None:
        """Call it often. An answer takes several turns of the loop, so after a slice it gets the time for them."""
        if time.monotonic() > self._slice_end:
            async with self._turn:
                await asyncio.sleep(0)
                if self.in_demand:
                    await asyncio.sleep(0)
                if self._answering:
                    self._answered.clear()
                    timer = asyncio.get_running_loop().call_later(_GIVE_WAY_S, self._answered.set)
                    await self._answered.wait()
                    timer.cancel()
                self._slice_end = time.monotonic() + _SLICE_S * (1 if self.in_demand else 10)

    async def run(self, work: Generator[None, None, T]) -> T:
        """Of work that yields wherever it may pause."""
        try:
            while True:
                next(work)
                await self.pause()
        except StopIteration as finished:
            return finished.value


def at_once(work: Generator[None, None, T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as finished:
        return finished.value
