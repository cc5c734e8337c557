"""Tries again while the service is away."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from .errors import Unreachable

T = TypeVar("T")

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0


async def patiently(attempt: Callable[[], Awaitable[T]], patience_s: float) -> T:
    """Repeats an `attempt` that raises `Unreachable`, with pauses that grow, and that differ among clients."""
    clock, pause = asyncio.get_running_loop().time, _FIRST_PAUSE_S
    give_up, has_told = clock() + patience_s, False
    while True:
        try:
            return await attempt()
        except Unreachable as error:
            if clock() + pause > give_up:
                raise
            if pause == _LONGEST_PAUSE_S and not has_told:
                has_told = True
                logging.getLogger("shelfwise.waiting").info("%s; trying for %d s more", error, give_up - clock())
        await asyncio.sleep(pause * random.uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_PAUSE_S)
