"""The sums that shards keep for experiments and shadow mode. Each is a list of numbers under a key, and they add up."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..kernel import Floats

Sums = dict[str, list[float]]

PAGE, SHELF, SEGMENT, LEVEL = "page", "shelf", "segment", "level"
USERS, WITH_SUCCESS, SUCCESSES, SQUARES = range(4)
"""Of PAGE, SHELF and SEGMENT. A LEVEL holds its shelves, and those of them with a success."""

NDCG_CUTOFF = 10


def key_in(*parts: str) -> str:
    return "\0".join(parts)


def shadow_name(template: str) -> str:
    return f"shadow of {template}"


def add(sums: Sums, key: str, values: Sequence[float]) -> None:
    sums[key] = [old + new for old, new in zip(sums.get(key, [0] * len(values)), values, strict=True)]


def added(parts: Iterable[Sums]) -> Sums:
    total: Sums = {}
    for key, values in (entry for part in parts for entry in part.items()):
        add(total, key, values)
    return total


def ndcg(gains: Sequence[float], ideal: Sequence[float]) -> float:
    """Of `gains` in ranked order, against the best order of `ideal`.

    >>> round(ndcg([0, 1], [0, 1]), 4)
    0.6309
    """

    def discounted(ordered: Sequence[float]) -> float:
        return sum(gain / math.log2(position) for position, gain in enumerate(ordered[:NDCG_CUTOFF], 2))

    return discounted(gains) / discounted(sorted(ideal, reverse=True))


def shadowed(our_ranks: Any, examined: Floats, rewards: Floats) -> list[float]:
    """What one list adds: 1, whether it earned, our reward and theirs, their squares and product, and both NDCGs.

    Our reward is what the seen items would have earned in our order, if position works as `examined` says.
    """
    order, gains = np.argsort(our_ranks), rewards.clip(0)
    ours, theirs, earned = float((rewards / examined)[order] @ examined), float(rewards.sum()), bool(gains.any())
    scores = [ndcg(one.tolist(), gains.tolist()) if earned else 0.0 for one in (gains[order], gains)]
    return [1, float(earned), ours, theirs, ours * ours, theirs * theirs, ours * theirs, *scores]
