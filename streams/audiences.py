"""Audiences across all shards. Their workers find candidates, this one shares them out, and they log the picks."""

import asyncio
import logging
import math
import random
import time
from collections import defaultdict
from itertools import compress, islice

import msgspec
import numpy as np

from ..models.audience.allocation import Electorate, allocate
from ..models.audience.search import Terms
from ..models.bandits.moments import SLOTS
from ..models.decision import route_of
from ..schemas import limits
from ..schemas.answers import Audience, Member
from ..schemas.config import Push
from ..schemas.errors import InvalidInput, shown
from ..schemas.requests import AudienceRequest, SendRequest
from ..schemas.values import Id, parse_id, parse_ids
from .entries import Entry, Sent
from .rosters import Result, Rosters, Task
from .worker import Unavailable, Worker

log = logging.getLogger(__name__)

TASK_PATH = "/v1/audience/shards"

_SHORTLIST_PER_PLACE, _SHORTEST_LIST, _SPARE_PER_SHARD = 3, 600, 10
_DEADLINE_S, _DEADLINE_PER_USER_S, _DEADLINE_PER_PAIR_S, _DEADLINE_PER_ITEM_S = 2.0, 0.003, 5e-5, 0.2
_NEW_ITEMS_AT_ONCE = 100
_POLL_S = 0.5
_PATIENCE_S = 300.0  # for a missing shard, before a new item goes out without its users

_decode_result = msgspec.msgpack.Decoder(Result).decode


class Audiences:
    def __init__(self, worker: Worker, admin_token: str | None) -> None:
        self.rosters = Rosters(worker)
        self._worker = worker
        self._model = worker.model
        self._config = worker.model.config
        self._token = admin_token
        worker.spawn(self.rosters.keep_current())
        if any(push.on_new_item for push in self._config.pushes.values()):
            worker.spawn(self._send_new_items())

    async def find(self, request: AudienceRequest) -> Audience:
        template = request.template if request.template is not None else next(iter(self._config.pushes), None)
        terms, size = self._terms(SendRequest([parse_id(request.item, "item")], template, request.size), template)
        return (await self._share_out(terms, size))[0]

    async def send(self, request: SendRequest) -> list[Audience]:
        names = list(self._config.pushes or self._config.templates)
        if request.template is None and len(names) > 1:
            raise InvalidInput(f"name the `template` that is to learn from these audiences: {', '.join(names)}")
        template = names[0] if request.template is None else request.template
        terms, size = self._terms(request, template)
        if request.publish and (request.dry_run or template not in self._config.pushes):
            raise InvalidInput("`publish` needs a template that has `audience`, and is not for a `dry_run`")
        terms.seed = None if request.dry_run else random.getrandbits(62)
        audiences = await self._share_out(terms, size)
        if not request.dry_run:
            await self._decide(terms, audiences)
        if request.publish:
            await self._record([Sent(template, one.item, msgspec.json.encode(one), asked=True) for one in audiences])
        return audiences

    def _terms(self, request: SendRequest, template: str | None) -> tuple[Terms, int]:
        self._worker.require_tables()
        push = (template is not None and self._config.template(template).audience) or Push()
        items, size = self._known(request.items), request.size or push.size
        if len(items) * size > limits.AUDIENCE_PAIRS:
            raise InvalidInput(
                f"{len(items)} items of {size} users each pass the limit of {limits.AUDIENCE_PAIRS} in all"
            )
        moments = self._model.statistics.moments
        bandit = template or max(self._config.templates, key=lambda name: moments[name].totals[SLOTS])
        listed = max(_SHORTLIST_PER_PLACE * size, _SHORTEST_LIST / len(items))
        depth = math.ceil(listed / self._worker.store.partitions) + _SPARE_PER_SHARD
        among = None if request.among is None else parse_ids(request.among, "among", limits.AUDIENCE_AMONG)
        caps = request.per_user or push.per_user, request.top or push.top
        return Terms(items, template, bandit, *caps, depth, among=among), size

    def _known(self, ids: list[Id]) -> list[str]:
        items = list(dict.fromkeys(parse_ids(ids, "items", limits.AUDIENCE_ITEMS)))
        for item in self._model.catalogue.lacking(items):
            raise InvalidInput(f"the catalogue has no item {shown(item)}; send its event first, with ?wait=true")
        return items

    async def _share_out(self, terms: Terms, size: int) -> list[Audience]:
        shards, scoring = list(range(self._worker.store.partitions)), self._model.scoring
        results = await self._ask(shards, terms, None)
        missing = sorted(set(shards).difference(*(result.shards for result in results)))
        # While a new model spreads, scorers' ballots from different workers cannot be compared. The bandit's can.
        agreed = all(result.model == scoring.status().version for result in results)
        electorate = Electorate.of(scoring.ensemble, self._model.scorers_of(terms.bandit) if agreed else [])
        voters, standing, room = len(electorate.weights), defaultdict(list), {}
        for number, candidate in enumerate(one for result in results for one in result.candidates if one.items):
            room[candidate.user] = candidate.room
            ballots = np.frombuffer(candidate.ballots).reshape(-1, len(candidate.items))[:voters].T.tolist()
            for index, ballot in zip(candidate.items, ballots, strict=True):
                standing[index].append((candidate.user, ballot))
            if number % 256 == 0:
                await asyncio.sleep(0)

        def elect() -> list[Audience]:
            scores: list[dict[str, float]] = []
            for users in (standing[index] for index in range(len(terms.items))):
                order, votes = electorate.best_first(np.array([one for _, one in users]).reshape(-1, voters).T, size)
                scores.append({users[at][0]: float(votes[at]) for at in order.tolist()})
            chosen, now = allocate([list(one) for one in scores], room, size), time.time()
            return [
                Audience(item, terms.template, now, [Member(user, votes[user]) for user in users], missing)
                for item, users, votes in zip(terms.items, chosen, scores, strict=True)
            ]

        return await asyncio.to_thread(elect)

    async def _decide(self, terms: Terms, audiences: list[Audience]) -> None:
        """Keeps the members whose decision is durable."""
        picks: dict[str, list[int]] = defaultdict(list)
        for index, audience in enumerate(audiences):
            for member in audience.users:
                picks[member.user].append(index)
        shards = {route_of(user) % self._worker.store.partitions for user in picks}
        results = await self._ask(sorted(shards), msgspec.structs.replace(terms, among=None), picks)
        ids = {(user, item): name for result in results for user, item, name in result.decisions}
        missing = shards.difference(*(result.shards for result in results))
        for audience in audiences:
            decided = ((member, ids.get((member.user, audience.item))) for member in audience.users)
            audience.users = [Member(member.user, member.score, name) for member, name in decided if name]
            audience.missing_shards = sorted(missing.union(audience.missing_shards))

    async def _ask(self, shards: list[int], terms: Terms, picks: dict[str, list[int]] | None) -> list[Result]:
        by_owner, partitions = defaultdict(list), self._worker.store.partitions
        for shard in shards:
            by_owner[self._worker.peers.owners.get(shard)].append(shard)

        async def ask(owner: str | None, own: list[int]) -> Result:
            theirs = picks and {user: items for user, items in picks.items() if route_of(user) % partitions in own}
            task, items = Task(own, terms, theirs), len(terms.items)
            if owner is None:
                return await self.rosters.run(task)
            users = terms.depth * len(own) * items
            seconds = (
                _DEADLINE_S
                + users * (_DEADLINE_PER_USER_S + items * _DEADLINE_PER_PAIR_S)
                + items * _DEADLINE_PER_ITEM_S
            )
            answer = await self._worker.peers.ask_as_admin(
                owner, TASK_PATH, msgspec.msgpack.encode(task), self._token, seconds
            )
            return _decode_result(answer) if answer else Result()

        results = await asyncio.gather(*(ask(owner, own) for owner, own in by_owner.items()))
        return [result for result in results if result.shards or result.decisions]

    async def _record(self, facts: list[Sent]) -> None:
        entries: dict[int, Entry] = {}
        for fact in facts:
            shard = route_of(fact.item) % self._worker.store.partitions
            entries.setdefault(shard, Entry(time.time(), [], urgent=True)).facts.append(fact)
        await self._worker.append(entries, wait=True)

    async def _send_new_items(self) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            for template, push in self._config.pushes.items():
                try:
                    while push.on_new_item and await self._send_waiting(template, push):
                        pass
                except Unavailable as error:
                    log.warning("new items wait for their audience: %s", error)

    async def _send_waiting(self, template: str, push: Push) -> bool:
        """Takes the items that have waited longest. Returns whether there were any."""
        most = max(1, min(_NEW_ITEMS_AT_ONCE, limits.AUDIENCE_PAIRS // push.size))
        waiting = (
            islice(shard.unsent.waiting[template].items(), most) for shard in self._worker.learner.shards().values()
        )
        ages = {
            item: time.time() - at
            for item, at in sorted((one for some in waiting for one in some), key=lambda one: one[1])[:most]
        }
        if not ages or (oldest := max(ages.values())) < push.gather_s:
            return False
        if oldest > limits.NEW_ITEM_S:
            stale = [item for item, age in ages.items() if age > limits.NEW_ITEM_S]
            log.warning("%d items waited for more than a day, and get no audience", len(stale))
            await self._record([Sent(template, item, None) for item in stale])
            return True
        items = [item for item in ages if not self._model.catalogue.lacking([item])]  # until its checkpoint is read
        if not items:
            return False
        terms, size = self._terms(SendRequest([*items]), template)
        terms.seed = random.getrandbits(62)
        audiences = await self._share_out(terms, size)
        if audiences[0].missing_shards and oldest < push.gather_s + _PATIENCE_S:
            return False
        # An item that lost the users' vote to others of the batch stands again without them.
        fullest = max(len(one.users) for one in audiences)
        goes = [len(one.users) >= (size if fullest == size else min(1, fullest)) for one in audiences]
        terms.items, audiences = list(compress(terms.items, goes)), list(compress(audiences, goes))
        await self._decide(terms, audiences)
        if fullest and not any(one.users for one in audiences) and audiences[0].missing_shards:
            raise Unavailable("their decisions could not be logged")
        await self._record([Sent(template, one.item, msgspec.json.encode(one)) for one in audiences])
        return True
