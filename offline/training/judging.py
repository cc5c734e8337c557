"""Scores a scorer as the challenge did: it picks users for each item, and earns what they then did."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...models.scorers.ensemble import APPROVED_SHARE, Ballots, Ensemble
from ...schemas.config import VOTES


class Groups:
    """Pairs that compete: those of one item, or of one user. Of each group, a fifth is picked."""

    def __init__(self, names: Any, rng: np.random.Generator) -> None:
        numbers: dict[str, int] = {}
        self.of = np.fromiter((numbers.setdefault(name, len(numbers)) for name in names), np.int64, len(names))
        self.sizes = np.bincount(self.of)
        self.quotas = np.ceil(APPROVED_SHARE * self.sizes).astype(int)
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._shuffled = rng.permutation(len(names))  # a tie must not fall back on the logged order

    def picks(self, scores: Any) -> Any:
        """A mask. A scorer that abstains picks fewer."""
        order = self._shuffled[np.lexsort((-scores[self._shuffled], self.of[self._shuffled]))]
        picked = np.zeros(len(scores), bool)
        picked[order] = np.arange(len(order)) - self._starts[self.of[order]] < self.quotas[self.of[order]]
        return picked & (scores > -math.inf)

    def sums(self, values: Any) -> Any:
        return np.bincount(self.of, values, len(self.sizes))

    def by_chance(self, rewards: Any) -> float:
        return float(self.sums(rewards) @ (self.quotas / self.sizes))

    def scores(self, ensemble: Ensemble, name: str, ballots: Ballots) -> Any:
        """Of a scorer, or of a vote that is held in each group."""
        if name not in VOTES:
            return ballots[name]
        scores = np.zeros(len(self.of))
        for rows, quota in zip(self._members(), self.quotas.tolist(), strict=True):
            if len(rows) > 1:
                scores[rows] = ensemble.election(name, {voter: one[rows] for voter, one in ballots.items()}, quota)
        return scores

    def _members(self) -> Iterator[Any]:
        return iter(np.split(np.argsort(self.of, kind="stable"), self._starts[1:]))


class Validation:
    """A shelf ranks items for a user and an audience users for an item, so both count."""

    def __init__(self, users: Any, items: Any, rewards: Any, rng: np.random.Generator) -> None:
        self.by_item, self.by_user, self.rewards = Groups(items, rng), Groups(users, rng), rewards

    def gain(self, scores_in: Callable[[Groups], Any]) -> float:
        """The reward of a pick, less that of a pick by chance."""
        both = self.by_item, self.by_user
        gains = [
            (self.rewards[one.picks(scores_in(one))].sum() - one.by_chance(self.rewards)) / one.quotas.sum()
            for one in both
        ]
        return float(np.mean(gains))

    def best_threshold(self, scores: Any) -> float:
        """The lowest score worth sending: below it, the picks of the items lose more than they earn."""
        picked = np.flatnonzero(self.by_item.picks(scores))
        order = picked[np.argsort(-scores[picked])]
        earned = np.cumsum(self.rewards[order])
        last = len(earned) - 1 - int(earned[::-1].argmax())
        return -math.inf if last == len(earned) - 1 else float(scores[order[last]])
