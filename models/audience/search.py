"""One shard's part of an audience: a shortlist from its roster, which filters check and the voters then score.

Its methods are generators that pause between short slices of work, and return their result when exhausted.
"""

import math
import random
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from ...schemas.requests import Request
from .. import history
from ..catalogue import AVAILABLE
from ..decision import ID_RANDOM_BITS, Decision, decision_id, route_of
from ..features.base import Query
from ..habits import latest_servings
from ..kernel import FeatureMatrix
from ..keys import keys_of, without_keys
from ..model import Model
from ..page.brief import Briefs, Call
from ..records import decode_record
from ..retrieval.selection import UNNARROWED, allowed
from ..scorers.pairs import Pairs
from ..visit import UserState
from .allocation import Electorate
from .roster import Roster, filters_hash

T = TypeVar("T")
Slices = Generator[None, None, T]

_ROWS_PER_SLICE = 32_768
_USERS_PER_BATCH, _PAIRS_PER_BATCH = 32, 256
_NO_REQUEST = Request()


class Terms(msgspec.Struct):
    """
    template  whose filters and caps apply, if any; `bandit` is the one whose weights and scorers do
    depth     how many users each item adds to a shard's shortlist
    seed      of a Thompson draw that all shards share; with none, the posterior's mean
    """

    items: list[str]
    template: str | None
    bandit: str
    per_user: int
    top: int
    depth: int
    seed: int | None = None
    among: list[str] | None = None


class Candidate(msgspec.Struct, array_like=True, gc=False):
    """A user with `room` for more items. `ballots` is float64 (voters, items), for their top `items` by index."""

    user: str
    room: int
    items: list[int]
    ballots: bytes


class _Admitted(NamedTuple):
    """`items` are the indices of those that may be sent to this user."""

    call: Call
    room: int
    items: Any


@dataclass
class _Scored:
    user: _Admitted
    features: FeatureMatrix
    ballots: Any = None


class Search:
    def __init__(
        self, model: Model, briefs: Briefs, terms: Terms, state_of: Callable[[str], UserState | None], now: float
    ) -> None:
        self._model, self._briefs, self._terms, self._state_of, self._now = model, briefs, terms, state_of, now
        self._keys = keys_of(terms.items)
        self._rows = model.catalogue.items.find(self._keys)
        self._push = model.config.pushes.get(terms.template or "")
        self._ensemble, self._scorers = model.scoring.ensemble, model.scorers_of(terms.bandit)
        self._electorate = Electorate.of(self._ensemble, self._scorers)
        posterior = model.statistics.posterior(terms.bandit)
        self._weights = (
            posterior.mean if terms.seed is None else posterior.draws(np.random.default_rng(terms.seed), 1)[0]
        )
        self._passing: dict[int, Any] = {}

    def shortlist(self, roster: Roster) -> Slices[list[str]]:
        """For each item, the users whom it pulls most among those that it may go to and no earlier item has listed."""
        unlisted, users = self._open_rows(roster), []
        for index, row in enumerate(self._rows.tolist()):
            if self._model.catalogue.status.data[row] != AVAILABLE or not unlisted.any():
                continue
            lure, pulls, goal = roster.lure(row), np.empty(len(unlisted)), len(users) + self._terms.depth
            for start in range(0, len(pulls), _ROWS_PER_SLICE):
                part = slice(start, min(start + _ROWS_PER_SLICE, len(pulls)))
                pulls[part] = np.where(unlisted[part], roster.pull(lure, part.start, part.stop, self._now), -np.inf)
                yield
            count = 2 * self._terms.depth
            while len(users) < goal and len(best := (yield from _take_best(pulls, count))):
                for user_row, filters in zip(best.tolist(), roster.filters.data[best].tolist(), strict=True):
                    if (passing := self._passing.get(filters)) is not None and not passing[index]:
                        continue
                    yield
                    if self._may_get(user := str(roster.ids.data[user_row]), index):
                        users.append(user)
                        unlisted[user_row] = False
                        if len(users) == goal:
                            break
                count = min(4 * count, _ROWS_PER_SLICE)
                yield from self._drop_failing(roster, pulls, index, len(users) < goal)
        return users

    def candidates(self, users: list[str]) -> Slices[list[Candidate]]:
        """Each user votes on all the items, and stands for their top ones."""
        found = []
        for scored in self._scored((user, None) for user in users):
            if scored:
                user, ballots, top = scored.user, scored.ballots, self._terms.top
                best = np.arange(len(user.items))
                if len(best) > top:  # each user breaks ties their own way, or all would want the same few of many twins
                    best = np.random.default_rng(route_of(user.call.user or "")).permutation(best)
                    best = best[self._electorate.best_first(ballots[:, best], top)[0][:top]]
                if self._electorate.scorers == ["xgboost"]:
                    best = best[ballots[1, best] > -np.inf]
                found.append(
                    Candidate(user.call.user or "", user.room, user.items[best].tolist(), ballots[:, best].tobytes())
                )
            yield
        return found

    def decisions(self, picks: dict[str, list[int]], chance: random.Random) -> Iterator[list[Decision]]:
        """A decision for each pick that is still allowed. Log a user's before resuming, so that caps hold in a race."""
        model, terms = self._model, self._terms
        for scored in self._scored(picks.items()):
            # Another audience may have taken the user while their batch was being scored.
            again = scored and self._admit(scored.user.call.user or "", scored.user.items.tolist())
            if not scored or not again:
                yield []
                continue
            user, visit, made = again.call.user or "", again.call.visit, []
            for index in again.items[: again.room].tolist():
                name = decision_id(route_of(user), visit.time, chance.getrandbits(ID_RANDOM_BITS))
                x = scored.features[scored.user.items == index]
                made.append(
                    model.decision(name, user, terms.bandit, visit, [terms.items[index]], self._keys[index].tobytes())
                )
                model.complete(terms.bandit, made[-1:], [visit], x)
                made[-1].pushed, made[-1].reasons = True, model.reasons.pack(made[-1], np.zeros_like(x))
            yield made

    def _open_rows(self, roster: Roster) -> Any:
        rows, among = np.full(roster.table.size, self._terms.among is None), self._terms.among
        if among:
            rows[roster.table.find(keys_of(among))] = True
        if self._push and self._terms.per_user <= self._push.per_user:
            column = list(self._model.config.pushes).index(self._terms.template or "")
            rows &= roster.spent.data[: len(rows), column] <= self._now
        return rows

    def _drop_failing(self, roster: Roster, pulls: Any, index: int, goes_on: bool) -> Slices[None]:
        """Under a narrow filter, this spares a look at each of the users who share fields that have failed it."""
        failing = np.array([filters for filters, passing in self._passing.items() if not passing[index]], np.int32)
        for start in range(0, len(pulls) if goes_on and 0 < len(failing) < _ROWS_PER_SLICE else 0, _ROWS_PER_SLICE):
            part = slice(start, min(start + _ROWS_PER_SLICE, len(pulls)))
            pulls[part][np.isin(roster.filters.data[part], failing)] = -np.inf
            yield

    def _may_get(self, user: str, index: int) -> bool:
        if (state := self._state_of(user)) is None:
            return False
        filters = filters_hash(self._model.config, decode_record(state.profile) if state.profile else None)
        if filters not in self._passing:  # by its live profile, which may be newer than the roster
            self._passing[filters] = self._filtered(self._briefs.call(_NO_REQUEST, user, state, self._now, []))
        if not self._passing[filters][index] or self._room(state) <= 0:
            return False
        return len(without_keys(self._keys[index : index + 1], self._barred(user, state))) > 0

    def _filtered(self, call: Call) -> Any:
        """For each item, whether the template's filters let it go to this user."""
        catalogue, name = self._model.catalogue, self._terms.template
        mask = catalogue.status.data[self._rows] == AVAILABLE
        if name is None:
            return mask
        passing = allowed(self._rows, catalogue.arrays(), self._briefs.where(call, name), UNNARROWED)
        return mask & passing & self._briefs.suits_user(call, name)

    def _barred(self, user: str, state: UserState) -> Any:
        """Also what they have acted on."""
        name, (keys, facts) = self._terms.template, history.events(state.history, math.inf)
        barred = self._briefs.barred(user, state, name, self._now) if name else self._model.hidden_from(user)
        return np.concatenate([barred, keys[facts[:, history.WEIGHT] != 0]])

    def _room(self, state: UserState) -> int:
        times = latest_servings(state.served, self._terms.template or "") if self._push and state.served else ()
        return self._terms.per_user - sum(time > self._now - self._push.period_s for time in times)  # type: ignore[union-attr]

    def _admit(self, user: str, only: list[int] | None) -> _Admitted | None:
        if (state := self._state_of(user)) is None or (room := self._room(state)) <= 0:
            return None
        call = self._briefs.call(_NO_REQUEST, user, state, self._now, [])
        items = np.arange(len(self._keys)) if only is None else np.array(only, int)
        items = items[without_keys(self._keys[items], self._barred(user, state))]
        items = items[self._filtered(call)[items]]
        return _Admitted(call, room, items) if len(items) else None

    def _scored(self, users: Iterable[tuple[str, list[int] | None]]) -> Iterator[_Scored | None]:
        """None is a pause. The scorers judge many users' pairs at once."""
        model, batch, pairs = self._model, list[_Scored](), list[Pairs]()
        for user, only in users:
            if admitted := self._admit(user, only):
                asked = admitted.call.visit, self._keys[admitted.items], self._rows[admitted.items]
                query = Query(self._terms.bandit, asked[:1], [len(admitted.items)], *asked[1:])
                batch.append(_Scored(admitted, model.extractor.extract(model.catalogue, model.statistics, query)))
                pairs += [model.pairs(*asked)] if self._scorers else []
            yield None
            if len(batch) >= _USERS_PER_BATCH or sum(len(one.features) for one in batch) >= _PAIRS_PER_BATCH:
                yield from self._judged(batch, pairs)
                batch, pairs = [], []
        yield from self._judged(batch, pairs) if batch else ()

    def _judged(self, batch: list[_Scored], pairs: list[Pairs]) -> list[_Scored]:
        x, by_scorer = np.concatenate([one.features for one in batch]), {}
        if self._ensemble and pairs:
            by_scorer = self._model.extractor.add_scores(x, self._ensemble, self._scorers, Pairs.joined(pairs))
        ballots, start = np.stack([x @ self._weights, *map(by_scorer.__getitem__, self._electorate.scorers)]), 0
        for one in batch:
            part = slice(start, start := start + len(one.features))
            one.features, one.ballots = x[part], ballots[:, part]
        return batch


def _take_best(pulls: Any, count: int) -> Slices[Any]:
    """The rows of the `count` strongest, in order. They are set to -inf."""
    best, floor = np.zeros(0, int), -np.inf
    for start in range(0, len(pulls), _ROWS_PER_SLICE):
        best = np.concatenate([best, start + np.flatnonzero(pulls[start : start + _ROWS_PER_SLICE] > floor)])
        if len(best) > count:
            best = best[np.argpartition(-pulls[best], count - 1)[:count]]
            floor = pulls[best].min()
        yield
    best = best[np.argsort(-pulls[best], kind="stable")]
    pulls[best] = -np.inf
    return best
