"""Simulated worlds whose true values are known, for the tests and the benchmark of the evidence."""

import numpy as np
from shelfwise.models.audit import SEED_SHARE
from shelfwise.models.experiments.report import experiment_report
from shelfwise.models.experiments.sums import PAGE, key_in
from shelfwise.offline.evaluation import estimators
from shelfwise.offline.evaluation.cases import Cases
from shelfwise.schemas.config_file import parse_config
from shop import action, impression, item

TASTE, LOGGER, TARGET = np.array([[-1.8, 0.9, 0.6, 0.0], [0, 1.0, 0.0, 0.5], [0, 0.6, 1.0, 0.0]])
SHAPES = {"slots": (20, 5), "seeds": (10, 1)}  # options, and slots


def _contexts(rng, of, count):
    x = rng.normal(size=(count, SHAPES[of][0], 4)).astype(np.float32)
    x[..., 0] = 1
    return x, 1 / (1 + np.exp(-x @ TASTE)), np.arange(1.0, 1 + SHAPES[of][1]) ** -0.5


def true_value(of):
    x, appeal, curve = _contexts(np.random.default_rng(0), of, 200_000)
    return float((np.take_along_axis(appeal, (-x @ TARGET).argsort()[:, : len(curve)], 1) * curve).mean())


def _audited_slots(rng, scores, size):
    """As the service's own: half have a random slot, and half a swap."""
    count, options = scores.shape
    rows, slot, other = np.arange(count), rng.integers(size, size=count), rng.integers(size, size=count)
    places, fills = np.tile(np.arange(size), (count, 1)), rng.random(count) < 0.5
    places[rows, other] = np.where(fills, other, slot)
    places[rows, slot] = np.where(fills, rng.integers(size, options, count), other)
    chances = np.where(places < size, 1 - 0.5 / size, 0.5 / (options - size))
    return np.take_along_axis((-scores).argsort(), places, 1), chances, np.ones(count), np.ones(count, bool)


def _audited_seeds(rng, scores):
    propensities = 0.98 * (odds := np.exp(3 * scores)) / odds.sum(axis=1, keepdims=True) + 0.02 / scores.shape[1]
    chosen = (propensities.cumsum(axis=1) > rng.random((len(scores), 1))).argmax(axis=1)[:, None]
    audited, own = np.minimum(propensities, SEED_SHARE), np.take_along_axis(propensities, chosen, 1)
    chances = np.minimum(own, SEED_SHARE) / audited.sum(axis=1, keepdims=True)
    return chosen, chances, 1 / audited.sum(axis=1), rng.random(len(scores)) * own[:, 0] < SEED_SHARE


def estimated(seed, of, choices):
    """IPS, SNIPS and DR of TARGET, from a log of LOGGER's choices."""
    rng = np.random.default_rng(seed)
    x, appeal, curve = _contexts(rng, of, choices)
    *logged, kept = _audited_slots(rng, x @ LOGGER, len(curve)) if of == "slots" else _audited_seeds(rng, x @ LOGGER)
    x, appeal, shown, chances, weights = (one[kept] for one in (x, appeal, *logged))
    rewards, (count, options) = rng.random(shown.shape) < np.take_along_axis(appeal, shown, 1) * curve, appeal.shape
    numbers, features = np.arange(count), x.reshape(-1, 4)
    by_option = np.repeat(numbers, options), features, None, np.tile(np.pad(curve, (0, options - len(curve))), count)
    by_slot = (
        (shown + options * numbers[:, None]).ravel(),
        chances.ravel(),
        np.tile(curve, count),
        rewards.ravel() * 1.0,
    )
    cases = Cases(bytes(16), numbers, numbers, weights, np.full(count, len(curve)), *by_option, *by_slot)
    terms = estimators.terms(cases, cases.exposure(features @ TARGET), estimators.predictions(cases, 1.0))
    return estimators.estimates(terms, cases.clusters)


def coverage(seeds, of, choices):
    truth = true_value(of)
    return np.mean([[one.low <= truth <= one.high for one in estimated(seed, of, choices)] for seed in seeds], axis=0)


TWO_ARMS = parse_config("[templates.a]\n[experiments.e.arms.a]\n[experiments.e.arms.b]").experiments["e"]


def daily_reports(seed, users, days=28, lift=0.0):
    """Users arrive over the days, differ widely in how often they succeed, and come back."""
    rng = np.random.default_rng(seed)
    in_b, arrival = rng.random(users) < 0.5, rng.integers(days, size=users)
    rates, successes = 0.05 * rng.lognormal(0, 1.2, users) * (1 + lift * in_b), np.zeros(users)
    for day in range(days):
        successes += rng.poisson(rates * (arrival <= day))
        groups = {arm: successes[(arrival <= day) & (in_b == (arm == "b"))] for arm in "ab"}
        sums = {key_in(arm, PAGE): [len(one), (one > 0).sum(), one.sum(), one @ one] for arm, one in groups.items()}
        yield experiment_report("e", TWO_ARMS, sums)


def raises_alarm(reports):
    return any(one.arms[1].verdict in ("better", "worse", "mixed") or not one.sample_ratio_ok for one in reports)


TEMPLATE = '[templates.search]\nsources = ["request"]\nsize = 10\nreward_window = "5s"\n'
CONFIGS = {
    "good": '[item_fields]\ngenre = "category"\n[user_fields]\ngenre = "category"\n' + TEMPLATE,
    "middling": TEMPLATE,
    "bad": TEMPLATE + 'policy = "round_robin"\n',
}
"""One knows genres, one only each item's record, and one keeps the caller's order, which is random."""


class Shoppers:
    """Each likes one genre of five, and items also differ in appeal."""

    def __init__(self, seed, candidates, users=2000, items=500):
        self._rng, self._candidates = np.random.default_rng(seed), candidates
        self._appeal, self._users = self._rng.normal(-2.5, 1, items), users

    def events(self):
        users = [{"type": "user", "user": n, "fields": {"genre": n % 5}} for n in range(self._users)]
        return [item(str(number), genre=number % 5) for number in range(len(self._appeal))] + users

    def request(self):
        candidates = self._rng.choice(len(self._appeal), self._candidates, replace=False).tolist()
        return {"user": int(self._rng.integers(self._users)), "candidates": candidates}

    def feedback(self, user, shelf):
        items = np.array([int(one.item) for one in shelf.items])
        chances = np.arange(1, len(items) + 1) ** -0.5 / (
            1 + np.exp(-self._appeal[items] - 3 * (items % 5 == user % 5))
        )
        clicks = [
            action("click", one, shelf.decision, user) for one in items[self._rng.random(len(items)) < chances].tolist()
        ]
        return [impression(shelf.decision, user), *clicks]
