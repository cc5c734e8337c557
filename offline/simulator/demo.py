"""Simulated listeners who use a running service over HTTP, as an app would."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np

from ...client.http import HttpClient
from ...schemas.answers import Shelf
from ...schemas.requests import PageRequest
from .catalogue import Music
from .listeners import Feedback, Listeners

_ITEMS, _LISTENERS = 1000, 200
_VISITS_PER_ROUND = 300
_VISITS_AT_ONCE = 20
_PAUSE_S = 0.05


class Round(msgspec.Struct):
    """The share of pages with a play, and of pages of random items shown to the same listeners.

    `last_page` holds the titles of one page's shelves.
    """

    pages: int
    click_rate: float
    random_click_rate: float
    last_page: list[str]


class Demo:
    def __init__(self, client: HttpClient, seed: int) -> None:
        self._client = client
        self._rng = np.random.default_rng(seed)
        self._music = Music(self._rng, _ITEMS, time.time())
        self._listeners, self._twins = (
            Listeners(np.random.default_rng([seed, 1]), self._music, _LISTENERS, time.time()) for _ in range(2)
        )
        self._last_page: list[str] = []

    async def run(self, rounds: int | None, on_round: Callable[[Round], None]) -> None:
        await self._publish([*self._music.events(), *self._listeners.profile_events()])
        done = 0
        while done != rounds:
            results = []
            for _ in range(_VISITS_PER_ROUND // _VISITS_AT_ONCE):
                visits = await asyncio.gather(*(self._visit() for _ in range(_VISITS_AT_ONCE)))
                await self._publish(one.event for feedback, _ in visits for one in feedback)
                results += [[any(one.is_play for one in feedback) for feedback in visit] for visit in visits]
                await asyncio.sleep(_PAUSE_S)
            done += 1
            ours, random = np.mean(results, axis=0).tolist()
            on_round(Round(done * _VISITS_PER_ROUND, ours, random, self._last_page))

    async def _visit(self) -> tuple[list[Feedback], list[Feedback]]:
        visitor = self._listeners.arrive(time.time())
        shelves = await self._client.page(PageRequest(user=visitor.user, context=visitor.context))
        self._last_page = [shelf.title for shelf in shelves]
        return self._listeners.browse(visitor, shelves), self._twins.browse(visitor, list(map(self._random, shelves)))

    def _random(self, shelf: Shelf) -> Shelf:
        ids = self._rng.choice(self._music.ids, len(shelf.items), replace=False).tolist()
        items = [msgspec.structs.replace(item, item=name) for item, name in zip(shelf.items, ids, strict=True)]
        return msgspec.structs.replace(shelf, items=items)

    async def _publish(self, events: Iterable[dict[str, Any]]) -> None:
        await self._client.publish([msgspec.json.encode(event) for event in events], wait=True)
