"""IPS, self-normalised IPS and the doubly robust estimate, under the position-based model.

A shown option counts with the weight  w = (the position bias that the policy would give it) / (chance × its own bias).

    IPS    Σ w·r / slots
    SNIPS  the same, scaled so that the weights sum to what they are expected to
    DR     (Σ over options of bias × q̂  +  Σ w·(r − bias × q̂)) / slots,  with q̂ from a model of the rewards
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...models.bandits.lints import Posterior
from ...models.bandits.moments import Moments, layout_width
from ...schemas.reports import Interval
from .cases import Cases

_Z = 1.959963984540054
_FOLDS = 2


class Terms(NamedTuple):
    """For each case, times its weight. `mass` is what its slots' weights stand for, and `expected` its expectation."""

    ips: Any
    dr: Any
    mass: Any
    expected: Any
    slots: Any


def terms(cases: Cases, exposure: Any, predicted: Any) -> Terms:
    """`exposure` is the policy's, and `predicted` is q̂, for each option."""
    weights, by_option = slot_weights(cases, exposure), cases.case_of_option
    direct = np.bincount(by_option, exposure * predicted, len(cases))
    corrected = cases.by_case(weights * (cases.rewards - cases.examined * predicted[cases.shown]))
    mass = cases.by_case(weights * cases.examined), np.bincount(by_option, cases.curve, len(cases))
    parts = cases.by_case(weights * cases.rewards), direct + corrected, *mass, cases.slots
    return Terms(*(part * cases.weights for part in parts))


def slot_weights(cases: Cases, exposure: Any) -> Any:
    return exposure[cases.shown] / (cases.chances * cases.examined)


def effective_size(weights: Any) -> float:
    """How many equally weighted slots would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def estimates(found: Terms, clusters: Any) -> tuple[Interval, Interval, Interval]:
    scale = found.expected.sum() / found.slots.sum()
    return (
        ratio(found.ips, found.slots, clusters),
        ratio(scale * found.ips, found.mass, clusters),
        ratio(found.dr, found.slots, clusters),
    )


def ratio(above: Any, below: Any, clusters: Any) -> Interval:
    """Σ above / Σ below. Weighted rewards are very skewed, so the interval has Hall's (1992) correction for that."""
    if not (total := float(below.sum())):
        return Interval(0.0, 0.0, 0.0)
    value = float(above.sum()) / total
    influence = np.bincount(clusters, (above - value * below) / abs(total))
    if not (error := math.sqrt(influence @ influence)):
        return Interval(value, value, value)
    skew = min(0.5, max(-0.5, float(((influence / error) ** 3).sum())))

    def quantile(z: float) -> float:
        return z if abs(skew) < 1e-9 else 3 / skew * (math.cbrt(1 + skew * (z - skew / 6)) - 1)

    return Interval(value, value - error * quantile(_Z), value - error * quantile(-_Z))


def moments_of(cases: Cases, features: Any, slots: Any = slice(None)) -> Moments:
    """`features` are those of the shown options. Their layout is only as wide as they are."""
    bias, rewards = (np.stack([np.zeros_like(one[slots]), one[slots]]) for one in (cases.examined, cases.rewards))
    x, rows = np.ascontiguousarray(features, np.float32), np.arange(len(features), dtype=np.int32)[slots]
    return Moments.zero(bytes(4 * x.shape[1])).learn(x, rows, bias.astype(np.float64), rewards.astype(np.float64))


def predictions(cases: Cases, unit: float) -> Any:
    """q̂ for each option, by ridge regression on the other fold's cases, so that none predicts its own reward."""
    predicted, shown = np.zeros(len(cases.features)), cases.features[cases.shown]
    for fold in range(_FOLDS):
        others = moments_of(cases, shown, cases.case_of_slot % _FOLDS != fold)
        weights = Posterior(others, np.zeros(layout_width(cases.layout)), unit).mean.astype(np.float32)
        own = cases.case_of_option % _FOLDS == fold
        predicted[own] = cases.features[own] @ weights
    return predicted.clip(min(0.0, cases.rewards.min()), None)
