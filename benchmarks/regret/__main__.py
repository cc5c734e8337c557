"""Searches Vowpal Wabbit's settings for each world, a group at a time, on seeds that are never reported."""

import math

from .policies import Settings, Vowpal
from .worlds import KINDS, SLATES, World, regret

SEEDS = (100, 101)


def _changes(kind):
    """Each is made to the best settings so far."""
    yield [{"logs": True}] * kind.skewed + [{"wait": 360, "ids": False}] * bool(kind.delay)
    yield [{"ids": True}]
    losses = [("logistic", 0.15), ("logistic", 1.5), ("squared", 0.015), ("squared", 0.05), ("squared", 0.15)]
    yield [{"loss": loss, "rate": rate} for loss, rate in losses]
    yield [{"epsilon": 0}, {"epsilon": 0.05}, {"squarecb": 10}, {"squarecb": 100}]
    yield [{"loss": "squared", "rate": rate, "squarecb": scale} for rate in (0.015, 0.05) for scale in (100, 1000)]
    yield [{"power_t": 0, "rate": rate} for rate in (0.001, 0.01, 0.1)] * kind.drifting
    yield [{"wait": 180}, {"wait": 720}] * bool(kind.delay)
    yield [{"ids": True}, {"ids": False}]


def tune(name):
    kind, lost = KINDS[name], {}

    def best_of(candidates):
        for settings in (one for one in candidates if one not in lost):
            least, total = min(lost.values(), default=math.inf), 0.0
            for seed in SEEDS[: 1 + kind.categorical]:  # whether a genre is ever tried again is luck
                total += regret(World(name, seed), Vowpal(settings, seed), SLATES, least - total)
            lost[settings] = total
        return min(lost, key=lost.get)

    best = best_of([Settings()])
    for changes in _changes(kind):
        best = best_of([best._replace(**change) for change in changes])
    return best_of([best._replace(rate=best.rate * factor) for factor in (0.5, 2)]), len(lost)


if __name__ == "__main__":
    for name in KINDS:
        print("{}: {}, the best of {}".format(name, *tune(name)), flush=True)
