"""Replays a log on its own clock: ranks each logged list as the service would have, then learns from it."""

import math
import random
from array import array
from dataclasses import dataclass, field

import msgspec
import numpy as np

from ..schemas import events
from ..schemas.answers import Ledger, Outcome
from ..schemas.config import Config, Retention, Template
from ..schemas.errors import InvalidInput
from ..schemas.requests import RankRequest
from ..schemas.values import parse_time
from ..streams.engine import Engine
from .formats.reader import Log, Problems

CUTOFF = 10
_LISTS_PER_CHECKPOINT = 20
_CHECKPOINT_S = 1.0
_EVENTS_PER_CHECKPOINT = 20_000


class Report(msgspec.Struct):
    """Scores are None if no scored list had a reward. `standard_error` is that of `ndcg_at_10`."""

    ndcg_at_10: float | None
    standard_error: float | None
    logged_ndcg_at_10: float | None
    lists: int
    scored_lists: int
    ledger: Ledger
    problems: Problems


def ndcg(gains: list[float], ideal: list[float]) -> float:
    """Of `gains` in ranked order, against the best order of `ideal`.

    >>> round(ndcg([0, 1], [0, 1]), 4)
    0.6309
    """

    def discounted(ordered: list[float]) -> float:
        return sum(gain / math.log2(position) for position, gain in enumerate(ordered[:CUTOFF], 2))

    return discounted(gains) / discounted(sorted(ideal, reverse=True))


@dataclass
class _Scores:
    """Holds each list's ranking until its outcome is known."""

    ours: array = field(default_factory=lambda: array("d"))
    logged: array = field(default_factory=lambda: array("d"))
    open: dict[tuple[str | None, str], tuple[int, list[str]]] = field(default_factory=dict)

    def ranked(self, key: tuple[str | None, str], top: list[str]) -> None:
        self.open[key] = (len(self.ours), top)
        self.ours.append(math.nan)
        self.logged.append(math.nan)

    def closed(self, outcome: Outcome) -> None:
        ranking = self.open.pop((outcome.user, outcome.decision), None)
        gains = {slot.item: max(0.0, slot.reward) for slot in outcome.items}
        logged = list(gains.values())
        if ranking and any(logged):
            index, top = ranking
            self.ours[index] = ndcg([gains[item] for item in top], logged)
            self.logged[index] = ndcg(logged, logged)


class _Replay:
    def __init__(self, config: Config, seed: int) -> None:
        self.engine = Engine(_ranking_any_list(config), seed)
        self.scores = _Scores()
        self.now = 0.0
        self._shuffle = random.Random(seed).shuffle
        self._checkpoint_at = self._lists_since = self._events_since = 0
        self._catalogue_changed = False

    def step(self, raw: bytes) -> str | None:
        """Returns the reason if the event is rejected."""
        try:
            event = events.decode_event(raw)
            if event.time is not None:
                self.now = max(self.now, parse_time(event.time))
            self._catalogue_changed |= isinstance(event, events.Item | events.Value)
            if isinstance(event, events.Impression) and event.ranked and event.template:
                self._rank(event, event.template, event.ranked)
        except InvalidInput:
            pass  # publishing gives the reason, and counts it
        self._events_since += 1
        if self._events_since >= _EVENTS_PER_CHECKPOINT:
            self.checkpoint(self.now)
        return next((rejection.reason for rejection in self.engine.publish([raw], self.now)), None)

    def _rank(self, event: events.Impression, template: str, ranked: list[str | int]) -> None:
        key = (None if event.user is None else str(event.user), str(event.decision))
        overdue = self.now - self._checkpoint_at >= _CHECKPOINT_S or self._lists_since >= _LISTS_PER_CHECKPOINT
        if overdue or self._catalogue_changed:
            self.checkpoint(self.now)
        if not self.engine.knows(*key):
            self._lists_since += 1
            candidates = list(ranked)
            self._shuffle(candidates)  # a tie must not fall back on the logged order
            request = RankRequest(template, candidates, user=event.user, context=event.context, size=CUTOFF)
            self.scores.ranked(key, self.engine.preview(request, self.now)[1].items)

    def checkpoint(self, now: float) -> None:
        for _, outcome in self.engine.checkpoint(now).outcomes:
            self.scores.closed(msgspec.json.decode(outcome, type=Outcome))
        self._checkpoint_at, self._lists_since, self._events_since, self._catalogue_changed = now, 0, 0, False


def _ranking_any_list(config: Config) -> Config:
    """A logged list is reordered, whatever its template would retrieve. No user expires on the log's clock."""
    templates = {
        name: Template(
            sources=["request"],
            reward_window=template.reward_window,
            position_decay=template.position_decay,
            explore=template.explore,
            policy=template.policy,
        )
        for name, template in config.templates.items()
    }
    return msgspec.structs.replace(config, templates=templates, pages={}, retention=Retention(idle_users="99999w"))


def replay(log: Log, config: Config, score_last: float = 0.2, seed: int = 0) -> Report:
    run, problems = _Replay(config, seed), Problems()
    for line in log.read(config, problems):
        if reason := run.step(line.raw):
            problems.add(line.place, reason)
    run.checkpoint(run.now + max(template.reward_window_s for template in config.templates.values()))

    lists = len(run.scores.ours)
    last = slice(lists - math.ceil(round(lists * score_last, 6)), None)
    ours, logged = np.array(run.scores.ours[last]), np.array(run.scores.logged[last])
    ours, logged = ours[~np.isnan(ours)], logged[~np.isnan(ours)]
    return Report(
        ndcg_at_10=float(ours.mean()) if len(ours) else None,
        standard_error=float(ours.std() / math.sqrt(len(ours))) if len(ours) else None,
        logged_ndcg_at_10=float(logged.mean()) if len(ours) else None,
        lists=lists,
        scored_lists=len(ours),
        ledger=run.engine.tables.stats().ledger,
        problems=problems,
    )
