"""Replays a log on its own clock: ranks each logged list as the service would have, then learns from it."""

import math
import random
from array import array
from dataclasses import dataclass, field

import msgspec
import numpy as np

from ..models.experiments.sums import NDCG_CUTOFF, ndcg
from ..schemas import events
from ..schemas.answers import Ledger, Outcome
from ..schemas.config import Config
from ..schemas.requests import RankRequest
from .formats.reader import Log, Problems
from .playback import ListKey, Playback


class Report(msgspec.Struct):
    """Scores are None if no scored list had a reward. `standard_error` is that of `ndcg_at_10`."""

    ndcg_at_10: float | None
    standard_error: float | None
    logged_ndcg_at_10: float | None
    lists: int
    scored_lists: int
    ledger: Ledger
    problems: Problems


@dataclass
class _Scores:
    """Holds each list's ranking until its outcome is known."""

    ours: array = field(default_factory=lambda: array("d"))
    logged: array = field(default_factory=lambda: array("d"))
    open: dict[ListKey, tuple[int, list[str]]] = field(default_factory=dict)

    def ranked(self, key: ListKey, top: list[str]) -> None:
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


def replay(log: Log, config: Config, score_last: float = 0.2, seed: int = 0) -> Report:
    scores, problems, shuffle = _Scores(), Problems(), random.Random(seed).shuffle

    def rank(key: ListKey, event: events.Impression, template: str) -> None:
        candidates = list(event.ranked or ())
        shuffle(candidates)  # a tie must not fall back on the logged order
        request = RankRequest(template, candidates, user=event.user, context=event.context, size=NDCG_CUTOFF)
        scores.ranked(key, list(run.engine.preview(request, run.now)[1].items))

    run = Playback(config, seed, rank, scores.closed)
    run.play(log.read(config, problems), problems)
    lists = len(scores.ours)
    last = slice(lists - math.ceil(round(lists * score_last, 6)), None)
    ours, logged = np.array(scores.ours[last]), np.array(scores.logged[last])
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
