"""Lifts with intervals that hold however often they are read, and a check that no users are missing.

An interval is an asymptotic confidence sequence (Waudby-Smith et al.) for the logarithm of a ratio: the standard error
times √((1 + 1/nρ²) · log((1 + nρ²) / α²)), which is about 3 in place of 1.96.
"""

import math
import statistics
from collections.abc import Callable

import numpy as np

from ...schemas.config import Config, Experiment
from ...schemas.reports import (
    ArmReport,
    ExperimentReport,
    Interval,
    LiveReport,
    Metrics,
    SeedLevel,
    ShadowReport,
    Spread,
)
from .sums import LEVEL, PAGE, SEGMENT, SHELF, SQUARES, SUCCESSES, USERS, WITH_SUCCESS, Sums, key_in, shadow_name

_ALPHA = 0.05
_TIGHTEST_AT = 10_000  # users or lists
_FEWEST_SUCCESSES = 20
_RATIO_ALARM, _RATIO_PRIOR = 0.001, 1000.0
_NONE = [0.0] * 4


def live_report(config: Config, sums_of: Callable[[str], Sums], shadow_days: int) -> LiveReport:
    experiments = [experiment_report(name, one, sums_of(one.id)) for name, one in config.experiments.items()]
    shadows = [name for name, template in config.templates.items() if template.shadow]
    return LiveReport(experiments, [_shadow(name, sums_of(shadow_name(name)), shadow_days) for name in shadows])


def experiment_report(name: str, experiment: Experiment, sums: Sums) -> ExperimentReport:
    """The 5% is shared among the page's two metrics in each arm, so a verdict is a false alarm no more often."""
    alpha, control = _ALPHA / (2 * (len(experiment.arms) - 1)), experiment.control
    users = {arm: sums.get(key_in(arm, PAGE), _NONE)[USERS] for arm in experiment.arms}
    ratio_p = _sample_ratio_p(list(users.values()), [arm.share for arm in experiment.arms.values()])

    def names(kind: str) -> list[str]:
        return sorted({parts[2] for key in sums if (parts := key.split("\0", 2))[1] == kind})

    def metrics(arm: str, *scope: str) -> Metrics:
        own, theirs = (list(sums.get(key_in(one, *scope), _NONE)) for one in (arm, control))
        if scope[0] == SHELF:
            own[USERS], theirs[USERS] = users[arm], users[control]
        found = Metrics(int(own[USERS]), *(own[part] / max(1, own[USERS]) for part in (WITH_SUCCESS, SUCCESSES)))  # type: ignore[arg-type]
        if arm != control and min(own[WITH_SUCCESS], theirs[WITH_SUCCESS]) >= _FEWEST_SUCCESSES:
            found.users_lift = _lift(own, theirs, WITH_SUCCESS, WITH_SUCCESS, alpha)
            found.successes_lift = _lift(own, theirs, SUCCESSES, SQUARES, alpha)
        return found

    arms = []
    for arm, settings in experiment.arms.items():
        page, segments = metrics(arm, PAGE), {one: metrics(arm, SEGMENT, one) for one in names(SEGMENT)}
        lifts = [one.users_lift.value for one in segments.values() if one.users_lift]
        spread = Spread(min(lifts), max(lifts), statistics.stdev(lifts)) if len(lifts) > 1 else None
        verdict = "the control" if arm == control else _verdict([page.users_lift, page.successes_lift])
        verdict = verdict if ratio_p >= _RATIO_ALARM else "not to be trusted: the arms' sizes are not as configured"
        shelves = {one: metrics(arm, SHELF, one) for one in names(SHELF)}
        arms.append(
            ArmReport(arm, settings.share, page, shelves, segments, spread, _levels(arm, names(LEVEL), sums), verdict)
        )
    return ExperimentReport(name, control, experiment.segment, ratio_p, ratio_p >= _RATIO_ALARM, arms)


def _lift(own: list[float], control: list[float], total: int, squares: int, alpha: float) -> Interval:
    means = [one[total] / one[USERS] for one in (own, control)]
    # With a pseudo-count, an arm in which every user has a success still has some doubt.
    variance = sum((one[squares] + 0.5) / one[total] ** 2 - 1 / one[USERS] for one in (own, control))
    return _sequential(means[0] / means[1], variance, own[USERS] + control[USERS], alpha)


def _sequential(ratio: float, log_variance: float, count: float, alpha: float) -> Interval:
    information = count * (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / _TIGHTEST_AT
    margin = math.sqrt(max(0.0, log_variance) * (1 + 1 / information) * math.log((1 + information) / alpha**2))
    return Interval(ratio - 1, ratio * math.exp(-margin) - 1, ratio * math.exp(min(margin, 50)) - 1)


def _verdict(lifts: list[Interval | None]) -> str:
    if None in lifts:
        return f"too early to tell: each side needs {_FEWEST_SUCCESSES} successes"
    better, worse = any(one and one.low > 0 for one in lifts), any(one and one.high < 0 for one in lifts)
    return "mixed" if better and worse else "better" if better else "worse" if worse else "no difference shown so far"


def _sample_ratio_p(counts: list[float], shares: list[float]) -> float:
    """One over the Bayes factor of any other shares against these, which may be read at any time."""
    priors = [_RATIO_PRIOR * share for share in shares]
    evidence = math.lgamma(_RATIO_PRIOR) - math.lgamma(_RATIO_PRIOR + sum(counts))
    for count, prior, share in zip(counts, priors, shares, strict=True):
        evidence += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return math.exp(-max(0.0, evidence))


def _levels(arm: str, names: list[str], sums: Sums) -> list[SeedLevel]:
    counts = {
        (template, int(level)): sums.get(key_in(arm, LEVEL, template, level))
        for template, level in (one.split("\0") for one in names)
    }
    levels = []
    for (template, level), (shelves, successes) in ((key, one) for key, one in counts.items() if one and one[0]):
        total, top = (
            sum(one[0] for (name, _), one in counts.items() if one and name == template),
            counts.get((template, 1)),
        )
        relative = successes / shelves / (top[1] / top[0]) if top and top[1] > 0 else None
        levels.append(SeedLevel(template, level, shelves / total, successes / shelves, relative))
    return levels


def _shadow(template: str, by_day: Sums, days: int) -> ShadowReport:
    latest = [by_day[day] for day in sorted(by_day, key=int)[-days:]]
    lists, earned, ours, theirs, our_squares, their_squares, products, *scores = np.sum(
        [[0.0] * 9, *latest], axis=0
    ).tolist()
    lift = None
    if earned >= _FEWEST_SUCCESSES and min(ours, theirs) > 0:
        variance = our_squares / ours**2 + their_squares / theirs**2 - 2 * products / (ours * theirs)
        lift = _sequential(ours / theirs, variance, lists, _ALPHA)
    ours, theirs = (score / earned if earned else None for score in scores)
    return ShadowReport(template, int(lists), int(earned), lift, ours, theirs, _verdict([lift]))
