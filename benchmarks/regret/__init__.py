"""Clicks lost in simulated worlds, by Shelfwise and by Vowpal Wabbit. `python -m regret` tunes the latter again."""

from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean, mean

import report

from .policies import Settings, Shelfwise, Vowpal
from .worlds import KINDS, SLATES, World, regret

SEEDS = 3
TUNED = {
    "dense": Settings("squared", 0.05, epsilon=0),
    "one-hot": Settings("squared", 0.15),
    "low": Settings("logistic", 0.75, epsilon=0),
    "messy": Settings("logistic", 0.25, epsilon=0, ids=True, logs=True),
    "drifting": Settings("squared", 0.075, ids=True),
    "late": Settings("squared", 0.03, ids=True, wait=720),
}


def _lost(name, seed):
    policies = Shelfwise(KINDS[name], seed), Vowpal(TUNED[name], seed)
    return [regret(World(name, seed), policy, SLATES) for policy in policies]


def measure(_folder, _broker, seed):
    ratios = []
    with ProcessPoolExecutor() as pool:
        runs = {name: [pool.submit(_lost, name, one) for one in range(seed, seed + SEEDS)] for name in KINDS}
        for name, futures in runs.items():
            ours, theirs = zip(*(future.result() for future in futures), strict=True)
            report.compared(f"simulated regret, {name}, against Vowpal Wabbit", mean(ours), mean(theirs), at_most=1)
            report.figure("  by seed", None, ", ".join(map("{:.0f} to {:.0f}".format, ours, theirs)))
            ratios.append(mean(ours) / mean(theirs))
    report.compared("  the geometric mean of the ratios", geometric_mean(ratios), 1, at_most=0.5)
