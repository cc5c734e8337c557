"""The music paper's two challengers to LinTS. Their networks are trained once, in the warm-up."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...models.scorers.inputs import Arrays
from ...models.scorers.networks import WIDTHS, last_hidden
from ...schemas.errors import InvalidInput
from ..training.descent import Loss, descend, first_layers
from .cases import Cases
from .policies import LinTS, Policy

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 20_000
_FEWEST_REWARDS = 20
_RIVALS = 23
_LEAST_PROPENSITY = 0.05
_BOUND = 5.0


class _Network:
    def __init__(self, cases: Cases, rng: np.random.Generator) -> None:
        if (rewarded := np.count_nonzero(cases.rewards > 0)) < _FEWEST_REWARDS:
            raise InvalidInput(f"the warm-up has {rewarded} rewarded slots, and a network needs {_FEWEST_REWARDS}")
        shown = cases.features[cases.shown].astype(np.float32)
        self._centre, self._scale = shown.mean(axis=0), 1 / np.maximum(shown.std(axis=0), 1e-2)
        self.weights = first_layers(shown.shape[1], rng) | {
            "out": rng.normal(0, 0.05, WIDTHS[-1]),
            "bias": np.zeros(()),
        }

    def scaled(self, features: Any) -> Any:
        return ((features.astype(np.float32) - self._centre) * self._scale).clip(-_BOUND, _BOUND)

    def fit(
        self, loss: Loss, batch_of: Callable[[Any], list[Any]], rows: int, rng: np.random.Generator, batch: int
    ) -> None:
        """The latest rows are held out."""
        kept = rows - min(_MOST_HELD_OUT, round(_HELD_OUT_SHARE * rows))
        self.weights = descend(
            loss, self.weights, None, batch_of, kept, batch_of(np.arange(kept, rows)), rng, batch=batch
        )


def _output(xp: Any, weights: Arrays, x: Any) -> Any:
    return last_hidden(xp, weights, x) @ weights["out"] + weights["bias"]


def _regression_loss(xp: Any, weights: Arrays, _: Any, batch: list[Any]) -> Any:
    """LinTS's own: (r - p·f(x))² / p."""
    x, examined, rewards = batch
    return ((rewards - examined * _output(xp, weights, x)) ** 2 / examined).mean()


def _ranking_loss(xp: Any, weights: Arrays, _: Any, batch: list[Any]) -> Any:
    """A bound on minus the DCG of each rewarded option, which comes first in its row, over its propensity."""
    x, rivals, gains = batch
    scores = _output(xp, weights, x)
    rank = 1 + (rivals * xp.maximum(0, 1 - (scores[:, :1] - scores[:, 1:]))).sum(axis=1)
    return -(gains / xp.log2(1 + rank)).mean() * 10  # about as steep as the other losses, for one weight decay


class NeuralLinTS(LinTS):
    """LinTS on the last hidden layer of a network that predicts rewards. That layer's weights go on learning."""

    def __init__(self, unit: float) -> None:
        super().__init__(np.zeros(1 + WIDTHS[-1]), unit)

    def warm_up(self, cases: Cases, rng: np.random.Generator) -> None:
        network = self._network = _Network(cases, rng)
        rewards = cases.rewards / np.sqrt((cases.rewards**2).mean())
        data = (
            network.scaled(cases.features[cases.shown]),
            cases.examined.astype(np.float32),
            rewards.astype(np.float32),
        )
        network.fit(_regression_loss, lambda rows: [part[rows] for part in data], len(rewards), rng, batch=256)
        self.learn(cases)

    def represent(self, features: Any) -> Any:
        hidden = last_hidden(np, self._network.weights, self._network.scaled(features))
        return np.hstack([np.ones((len(hidden), 1), np.float32), hidden])


class RankingNetwork(Policy):
    """Deep PropDCG (Agarwal et al., 2019). It neither explores nor learns after its warm-up."""

    learns = True

    def warm_up(self, cases: Cases, rng: np.random.Generator) -> None:
        network = self._network = _Network(cases, rng)
        slots = np.flatnonzero(cases.rewards > 0)
        own, case = cases.shown[slots], cases.case_of_slot[slots]
        starts, sizes = cases.case_of_option.searchsorted(case), np.bincount(cases.case_of_option)[case]
        # Some of its rivals stand for all: every one in a short list, and else evenly spaced ones.
        places = (np.arange(_RIVALS) + rng.random((len(own), 1))) * np.maximum(1, (sizes[:, None] - 1) / _RIVALS)
        others = starts[:, None] + (own[:, None] - starts[:, None] + 1 + places.astype(int)) % sizes[:, None]
        rivals = (np.arange(_RIVALS) < sizes[:, None] - 1) * np.maximum(1, (sizes[:, None] - 1) / _RIVALS)
        gains = cases.rewards[slots] / np.maximum(_LEAST_PROPENSITY, (cases.examined * cases.chances)[slots])
        options, rest = (
            np.hstack([own[:, None], others]),
            (rivals.astype(np.float32), (gains / gains.mean()).astype(np.float32)),
        )

        def batch_of(rows: Any) -> list[Any]:
            return [network.scaled(cases.features[options[rows]]), *(part[rows] for part in rest)]

        network.fit(_ranking_loss, batch_of, len(own), rng, batch=32)

    def scores(self, features: Any, turns: Any, rng: np.random.Generator) -> Any:
        return _output(np, self._network.weights, self._network.scaled(features))


def challenger(name: str, unit: float) -> Policy:
    return NeuralLinTS(unit) if name == "neural_lints" else RankingNetwork()
