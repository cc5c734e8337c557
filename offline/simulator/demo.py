"""Simulated listeners who use a running service over HTTP, as an app would."""

import asyncio
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...client.http import HttpClient
from ...schemas.requests import RankRequest
from .catalogue import Music
from .listeners import Listeners

CONFIG = Path(__file__).with_name("music.toml")

_ITEMS, _LISTENERS = 1000, 200
_VISITS_PER_ROUND = 500
_VISITS_AT_ONCE = 25
_PAUSE_S = 0.05


class Round(msgspec.Struct):
    """The share of shelves with a play, and of shelves of random items shown to the same listeners."""

    shelves: int
    click_rate: float
    random_click_rate: float


class Demo:
    def __init__(self, client: HttpClient, seed: int) -> None:
        self._client = client
        self._rng = np.random.default_rng(seed)
        self._music = Music(self._rng, _ITEMS, time.time())
        self._listeners, self._twins = (
            Listeners(np.random.default_rng([seed, 1]), self._music, _LISTENERS, time.time()) for _ in range(2)
        )

    async def run(self, rounds: int | None, on_round: Callable[[Round], None]) -> None:
        await self._publish([*self._music.events(), *self._listeners.profile_events()], wait=True)
        done = 0
        while done != rounds:
            results = []
            for _ in range(_VISITS_PER_ROUND // _VISITS_AT_ONCE):
                visits = await asyncio.gather(*(self._visit() for _ in range(_VISITS_AT_ONCE)))
                await self._publish([event for events, _ in visits for event in events], wait=True)
                results += [clicked for _, clicked in visits]
                await asyncio.sleep(_PAUSE_S)
            done += 1
            on_round(Round(done * _VISITS_PER_ROUND, *np.mean(results, axis=0).tolist()))

    async def _visit(self) -> tuple[list[dict[str, Any]], tuple[bool, bool]]:
        visitor = self._listeners.arrive(time.time())
        shelf = await self._client.rank(RankRequest("for_you", user=visitor.user, context=visitor.context))
        plays = self._listeners.browse(visitor, [item.item for item in shelf.items])
        feedback = {"user": visitor.user, "decision": shelf.decision}
        events = [{"type": "impression", **feedback}]
        events += [{"type": "interaction", "action": "play", "item": play.item, **feedback} for play in plays]
        random_shelf = self._rng.choice(self._music.ids, len(shelf.items), replace=False).tolist()
        return events, (bool(plays), bool(self._twins.browse(visitor, random_shelf)))

    async def _publish(self, events: Iterable[dict[str, Any]], wait: bool) -> None:
        await self._client.publish([msgspec.json.encode(event) for event in events], wait)
