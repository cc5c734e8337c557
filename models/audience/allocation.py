"""Algorithm 1 of the cold-start paper: users vote on items, items vote on users, and both have caps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ...schemas.config import VoteName
from ..kernel import Floats
from ..scorers.ensemble import Ensemble, method_of
from ..scorers.voting import shares


class Electorate(NamedTuple):
    """The voters are the template's bandit and then `scorers`. The bandit weighs as much as an average scorer."""

    method: VoteName
    scorers: list[str]
    weights: Floats

    @classmethod
    def of(cls, ensemble: Ensemble | None, names: list[str]) -> Self:
        """The first of `names` decides who votes, and how."""
        if ensemble is None or not names:
            return cls("weighted_borda", [], np.ones(1))
        voters = ensemble.voters(names[0])
        return cls(method_of(names[0]), list(voters), np.array([1 / len(voters), *voters.values()]))

    def best_first(self, ballots: Any, approved: int) -> tuple[Any, Floats]:
        """An order of the candidates of `ballots` (voters, candidates), and their scores."""
        scores = shares(self.method, ballots, self.weights, approved) if self.scorers else ballots[0]
        return np.argsort(-scores, kind="stable"), scores


def allocate(users_by_item: Sequence[Sequence[str]], room: Mapping[str, int], size: int) -> list[list[str]]:
    """Each item in turn takes its best users who have `room`, up to `size`.

    A user is listed only for the items that their own vote put at the top.

    >>> allocate([["ann", "bob", "cy"], ["ann", "cy"]], {"ann": 1, "bob": 1, "cy": 1}, size=2)
    [['ann', 'bob'], ['cy']]
    """
    given, audiences = Counter[str](), []
    for users in users_by_item:
        audiences.append([user for user in users if given[user] < room[user]][:size])
        given.update(audiences[-1])
    return audiences
