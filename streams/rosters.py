"""A worker's part of any audience: it keeps its shards' rosters, finds their candidates, and logs their decisions."""

import asyncio
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import msgspec

from ..models import history
from ..models.audience.roster import Roster
from ..models.audience.search import Candidate, Search, Slices, Terms
from ..models.decision import route_of
from ..models.matching import Matched
from ..models.page.brief import Briefs
from ..models.visit import UserState
from .checkpoint import HISTORY, LINKS
from .identities import decode_links
from .shard import Shard
from .users import Users
from .worker import Unavailable, Worker

_USERS_PER_UPDATE = 256
_UPDATE_INTERVAL_S = 0.5
_LOG_DEADLINE_S = 10.0


class Task(msgspec.Struct):
    """With `picks`, which name items by their index, it logs their decisions. Without, it finds candidates."""

    shards: list[int]
    terms: Terms
    picks: dict[str, list[int]] | None = None


class Result(msgspec.Struct):
    """`shards` are those that it covers. `decisions` are durable: each a user, an item and an id."""

    shards: list[int] = []
    model: str | None = None
    candidates: list[Candidate] = []
    decisions: list[tuple[str, str, str]] = []


@dataclass
class _Kept:
    roster: Roster
    stale: list[str]
    fresh: set[str] = field(default_factory=set)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Rosters:
    """A roster costs memory. It is kept from the start if audiences are likely, and else from the first one."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._model = model = worker.model
        self._briefs = Briefs(model)
        self._chance = random.Random()
        self._kept: WeakKeyDictionary[Shard, _Kept] = WeakKeyDictionary()
        self._in_use = bool(model.config.pushes or Matched(model.config).labels)

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(_UPDATE_INTERVAL_S)
            for number in self._worker.learner.shards() if self._in_use else ():
                await self._refresh(number)

    async def run(self, task: Task) -> Result:
        worker, terms, self._in_use = self._worker, task.terms, True
        worker.require_tables()
        lacking, templates = self._model.catalogue.lacking(terms.items), self._model.config.templates
        if lacking or not {terms.bandit, terms.template or terms.bandit} <= templates.keys():
            raise Unavailable("this worker does not know the template or the items yet")
        search = Search(self._model, self._briefs, terms, self._state, time.time())
        shards, result = worker.learner.shards(), Result(model=self._model.scoring.status().version)
        result.shards = [number for number in task.shards if number in shards]
        if task.picks is not None:
            await self._log(search, task.picks, result)
            return result
        for number in result.shards:
            async with (kept := self._kept_for(shards[number])).lock:
                await self._worker.pace.run(self._updated(kept, shards[number].users))
                users = await self._worker.pace.run(search.shortlist(kept.roster))
            result.candidates += await self._worker.pace.run(search.candidates(users))
        result.shards = [number for number in result.shards if worker.learner.shard(number) is shards[number]]
        return result

    async def _log(self, search: Search, picks: dict[str, list[int]], result: Result) -> None:
        writes = []

        def logging() -> Slices[None]:
            for decisions in search.decisions(picks, self._chance):
                if decisions:
                    made = [(one.user or "", one.items[0], one.id) for one in decisions]
                    writes.append((made, self._worker.log(decisions, _LOG_DEADLINE_S)))
                yield

        await self._worker.pace.run(logging())
        for made, write in writes:
            if await write is not None:
                result.decisions += made
            elif (shard := route_of(made[0][0]) % self._worker.store.partitions) in result.shards:
                result.shards.remove(shard)

    def _state(self, user: str) -> UserState | None:
        shard = self._worker.learner.shard(route_of(user) % self._worker.store.partitions)
        return shard and _reachable(shard.users, user, self._worker.state(user))

    def _kept_for(self, shard: Shard) -> _Kept:
        if shard not in self._kept:
            roster = Roster(self._model.config, self._model.catalogue)
            kept = self._kept[shard] = _Kept(roster, list(shard.users.tables[HISTORY]))
            shard.users.watcher = kept.fresh.update
        return self._kept[shard]

    async def _refresh(self, number: int) -> None:
        if shard := self._worker.learner.shard(number):
            async with (kept := self._kept_for(shard)).lock:
                await self._worker.pace.run(self._updated(kept, shard.users))

    def _updated(self, kept: _Kept, users: Users) -> Slices[None]:
        for names in _taken(kept):
            kept.roster.update(names, [_reachable(users, name, users.state(name)) for name in names])
            yield


def _taken(kept: _Kept) -> Iterator[list[str]]:
    """Up to those that were waiting at the start, so that a steady stream of events cannot keep it going."""
    for pending in (kept.stale, kept.fresh):
        for left in range(len(pending), 0, -_USERS_PER_UPDATE):
            yield [pending.pop() for _ in range(min(left, _USERS_PER_UPDATE))]


def _reachable(users: Users, user: str, state: UserState) -> UserState | None:
    """Not one of whom nothing is known, nor a visitor's id that now stands for another."""
    links = users.tables[LINKS].get(user)
    if (state.profile is None and history.is_empty(state.history)) or (links and decode_links(links).into):
        return None
    return state
