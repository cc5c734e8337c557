"""Approval, Copeland, Borda and Weighted Borda. A ballot is a voter's score for each candidate; -inf abstains.

Candidates are judged against rivals: each other in an election, or a fixed panel, so that one stands alone.
"""

from typing import Any

import numpy as np

from ...schemas.config import VoteName
from ..kernel import Floats, FloatTable, kernel


def tally(method: VoteName, ballots: Any, weights: Floats, approved: int = 0, rivals: Any = None) -> Floats:
    """Each candidate's points. `ballots` is (voters, candidates), and a voter approves of their top `approved`.

    Borda gives a point for each rival below, and half for a tie. Copeland counts pairwise wins less defeats.

    >>> tally("borda", np.array([[3, 2, 1], [1, 3, 2]]), np.ones(2)).tolist()
    [2.0, 3.0, 1.0]
    """
    ballots = np.ascontiguousarray(ballots, np.float64)
    others = ballots if rivals is None else np.ascontiguousarray(rivals, np.float64)
    if method == "copeland":
        return _copeland(ballots, others)
    below, ties = np.empty(ballots.shape), np.empty(ballots.shape)
    for voter, ordered in enumerate(np.sort(others, axis=1)):
        below[voter] = ordered.searchsorted(ballots[voter])
        ties[voter] = ordered.searchsorted(ballots[voter], "right") - below[voter]
    points, voted = below + (ties - (rivals is None)) / 2, ballots > -np.inf
    if method == "approval":
        return ((points >= others.shape[1] - approved) & voted).sum(axis=0, dtype=np.float64)
    return (weights if method == "weighted_borda" else np.ones(len(ballots))) @ (points * voted)


def shares(method: VoteName, ballots: Any, weights: Floats, approved: int = 0, rivals: Any = None) -> Floats:
    """The points as a share of the most that can be had. Weighted Borda breaks the ties of the other methods."""
    others = max(1, ballots.shape[1] - 1) if rivals is None else rivals.shape[1]
    borda = tally("weighted_borda", ballots, weights, 0, rivals) / (weights.sum() * others)
    borda = np.minimum(borda, 1)  # rounding can take a unanimous winner past it
    if method == "weighted_borda":
        return borda
    least, most = {"approval": (0, len(ballots)), "copeland": (-others, others)}.get(method, (0, len(ballots) * others))
    return (tally(method, ballots, weights, approved, rivals) - least + _TIE_BREAK * borda) / (
        most - least + _TIE_BREAK
    )


_TIE_BREAK = 0.25  # less than the smallest difference in points


@kernel
def _copeland(ballots: FloatTable, rivals: FloatTable) -> Floats:
    points, margins = np.zeros(ballots.shape[1]), np.empty(rivals.shape[1], np.int32)
    for candidate in range(len(points)):
        margins[:] = 0
        for voter in range(len(ballots)):
            score = ballots[voter, candidate]
            for rival in range(len(margins)):
                margins[rival] += np.int32(score > rivals[voter, rival]) - np.int32(score < rivals[voter, rival])
        for margin in margins:
            points[candidate] += np.sign(margin)
    return points
