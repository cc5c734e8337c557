"""Warms policies up on the first part of a log, and estimates their value on the rest."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...models.experiments.sums import ndcg
from ...models.model import Model
from ...schemas.config import CHALLENGERS, Config
from ...schemas.errors import InvalidInput
from ...schemas.reports import Interval
from ..formats.reader import Problems
from . import estimators
from .cases import Cases
from .policies import Fixed, LinTS, Policy, RoundRobin, Uniform

_DEFAULT_WARM_UP = 0.5
_BLOCKS = 10
_FEWEST_SLOTS, _FEWEST_REWARDS = 100, 10
_MOST_MISSED = 0.25


class Estimate(msgspec.Struct):
    """The reward of a slot, or the success rate of a seed.

    lift             of `dr` over the first policy's, on the same cases
    ndcg_at_10       if every option was shown
    verdict          says in words why it is not `reliable`, or what it shows
    """

    policy: str
    ips: Interval
    snips: Interval
    dr: Interval
    effective_sample_size: float
    reliable: bool
    verdict: str
    lift: Interval | None = None
    ndcg_at_10: float | None = None


class Evaluation(Estimate, kw_only=True):
    """Of the first policy, and then of all."""

    of: str
    template: str
    warm_up_cases: int
    test_cases: int
    policies: list[Estimate]
    notes: list[str]
    problems: Problems


class Entrant(NamedTuple):
    name: str
    policy: Policy
    cases: Cases
    lacking: Sequence[str] = ()


def entrant(name: str, config: Config | None, template: str, of: str, cases: Cases, unit: float) -> Entrant:
    """`config` is that of a policy that is a file. It gets those of its features that were logged."""
    if name in CHALLENGERS:
        from .challengers import challenger

        return Entrant(name, challenger(name, unit), cases)
    if config is None:
        return Entrant(name, Uniform(), cases)
    model, settings = Model(config), config.template(template)
    if of == "seeds" and template not in model.seed_choosers:
        raise InvalidInput(f"in {name}, the template {template!r} has no seed")
    prior = model.seed_choosers[template].prior if of == "seeds" else model.extractor.prior
    rules = {"random": Uniform(), "round_robin": RoundRobin(), "affinity": Fixed(model.extractor.affinity_scores)}
    policy = rules.get(settings.seed_policy if of == "seeds" else settings.policy) or LinTS(prior.weights, unit)
    logged = np.isin(np.frombuffer(prior.layout, np.uint32), np.frombuffer(cases.layout, np.uint32))
    lacking = [one for one, known in zip(prior.names, logged, strict=True) if not known]
    return Entrant(name, policy, cases.in_layout(prior.layout), lacking)


def evaluate(
    entrants: list[Entrant], reference: Cases, of: str, template: str, unit: float, warm_up: float | None, seed: int
) -> Evaluation:
    """`reference` has the features that rewards are modelled on. `warm_up` is a share of the time range."""
    share = _DEFAULT_WARM_UP * any(one.policy.learns for one in entrants) if warm_up is None else warm_up
    times = reference.times
    first = int(times.searchsorted(times[0] + share * (times[-1] - times[0])))
    if any(len(one.cases.curve) != len(reference.curve) or len(one.cases) != len(reference) for one in entrants):
        raise InvalidInput(
            "the configurations read different lists from these files; give them the same actions and windows"
        )
    test = reference.part(first, len(reference))
    predicted = estimators.predictions(reference, unit)[len(reference.features) - len(test.features) :]
    results, baseline = [], None
    for one in entrants:
        rng = np.random.default_rng(seed)
        exposure = _exposure(one, first, rng)
        found = estimators.terms(test, exposure, predicted)
        results.append(_estimate(one.name, test, exposure, found))
        if baseline is None:
            baseline = found
        elif baseline.dr.sum() > 0:
            _compare(results[-1], results[0], estimators.ratio(found.dr - baseline.dr, baseline.dr, test.clusters))
    notes = [
        f"{one.name} has features that were not logged, and count as 0: {', '.join(one.lacking[:5])}"
        for one in entrants
        if one.lacking
    ]
    rest = {"of": of, "template": template, "warm_up_cases": first, "test_cases": len(test), "notes": notes}
    return Evaluation(**msgspec.structs.asdict(results[0]), **rest, policies=results, problems=Problems())


def _exposure(one: Entrant, first: int, rng: np.random.Generator) -> Any:
    """It chooses for a stretch of cases, and then learns from what was logged there."""
    if first or one.name in CHALLENGERS:
        one.policy.warm_up(one.cases.part(0, first), rng)
    exposures = []
    for start, end in pairwise(np.unique(np.linspace(first, len(one.cases), _BLOCKS + 1).astype(int)).tolist()):
        exposures.append(one.policy.exposure(block := one.cases.part(start, end), rng))
        one.policy.learn(block)
    return np.concatenate(exposures)


def _estimate(name: str, test: Cases, exposure: Any, found: estimators.Terms) -> Estimate:
    weights = estimators.slot_weights(test, exposure) * test.weights[test.case_of_slot]
    size, rewarded = estimators.effective_size(weights), estimators.effective_size(weights * abs(test.rewards))
    covered = found.mass.sum() / found.expected.sum()
    doubts = {
        f"it would choose as the log did in effectively {size:.0f} slots": size < _FEWEST_SLOTS,
        f"it rests on effectively {rewarded:.0f} rewards": rewarded < _FEWEST_REWARDS,
        f"the log's weights cover {covered:.0%} of its choices, and not 100%": abs(covered - 1) > _MOST_MISSED,
    }
    reasons = [reason for reason, holds in doubts.items() if holds]
    verdict = f"the data cannot tell: {'; '.join(reasons)}" if reasons else "estimated"
    estimate = Estimate(name, *estimators.estimates(found, test.clusters), size, not reasons, verdict)
    if len(test.shown) == len(test.features) > len(test):
        estimate.ndcg_at_10 = _mean_ndcg(test, exposure)
    return estimate


def _compare(estimate: Estimate, first: Estimate, lift: Interval) -> None:
    estimate.lift = lift
    if estimate.reliable and first.reliable:
        found = "better than" if lift.low > 0 else "worse than" if lift.high < 0 else "the data cannot tell it from"
        estimate.verdict = f"{found} {first.policy}"


def _mean_ndcg(test: Cases, exposure: Any) -> float | None:
    gains, edges = np.zeros(len(exposure)), test.case_of_option.searchsorted(np.arange(1, len(test)))
    gains[test.shown] = test.rewards.clip(0)
    order = np.lexsort((np.random.default_rng(0).random(len(gains)), -exposure, test.case_of_option))
    scores = [ndcg(one.tolist(), one.tolist()) for one in np.split(gains[order], edges) if one.any()]
    return float(np.mean(scores)) if scores else None
