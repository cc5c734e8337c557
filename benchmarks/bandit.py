"""The bandit alone, on 64 dense features: the top 10 of 200, and the update from a slate of 10."""

import time

import bayesianbandits
import numpy as np
import report
import sklearn
import vowpalwabbit
from shelfwise.models.bandits.lints import Posterior
from shelfwise.models.bandits.moments import Moments
from shelfwise.models.bandits.order import best_first

WIDTH, CANDIDATES, SHOWN, CALLS, ROUNDS = 64, 200, 10, 4000, 7
INPUTS = 8  # few enough to stay in the processor's cache, as features that were just computed do
CALLS_PER_POSTERIOR = 400


def _in_turns(*calls):
    """For each, its calls a CPU-second in every round."""
    rates = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, rates, strict=True):
            start = time.process_time()
            for number in range(CALLS):
                call(number)
            own.append(CALLS / (time.process_time() - start))
    return rates


def measure(_folder, _broker, seed):
    rng, prior = np.random.default_rng(seed), np.zeros(WIDTH)
    doubles = list(rng.normal(size=(INPUTS, CANDIDATES, WIDTH)))
    singles, slots = [one.astype(np.float32) for one in doubles], np.arange(SHOWN, dtype=np.int32)
    bias, reward = np.stack([0.0 * slots, 1 / (1.0 + slots)]), np.stack([0.0 * slots, slots == 2])
    moments = Moments.zero(bytes(4 * WIDTH)).learn(singles[0], slots, bias, reward)
    posterior = [Posterior(moments, prior, 1.0)]
    sklearn.set_config(assume_finite=True)
    bayesian = bayesianbandits.NormalRegressor(alpha=1, beta=1, random_state=seed).fit(
        doubles[0], rng.random(CANDIDATES)
    )
    vowpal = vowpalwabbit.Workspace("--cb_explore_adf --quiet")
    texts = [["|" + "".join(f" :{value:.4f}" for value in row) for row in x[:SHOWN]] for x in doubles]
    # An update takes the label of one action, so each slot needs its own.
    by_slot = [[vowpal.parse([f"0:{-(slot == 2)}:1 {row}"]) for slot, row in enumerate(rows)] for rows in texts]
    by_slate = [vowpal.parse(["0:-1:1 " * (slot == 2) + row for slot, row in enumerate(rows)]) for rows in texts]

    def refit(number):
        if number % CALLS_PER_POSTERIOR == 0:
            posterior[0] = Posterior(moments, prior, 1.0)

    def rank(number):
        refit(number)
        return best_first(posterior[0].scores(singles[number % INPUTS], rng), SHOWN)

    def bayesian_rank(number):
        scores = -bayesian.sample(doubles[number % INPUTS])[0]
        top = scores.argpartition(SHOWN)[:SHOWN]
        return top[scores[top].argsort()]

    def learn(number):
        moments.learn(singles[number % INPUTS], slots, bias, reward)
        refit(number)

    report.compared(
        "the bandit's ranks a CPU-second, against bayesianbandits", *_in_turns(rank, bayesian_rank), at_least=4
    )
    ours, every_slot, one_slot = _in_turns(
        learn,
        lambda number: list(map(vowpal.learn, by_slot[number % INPUTS])),
        lambda number: vowpal.learn(by_slate[number % INPUTS]),
    )
    report.compared("slates learned a CPU-second, against Vowpal Wabbit", ours, every_slot, at_least=2)
    report.compared("  if that learns from one slot of the ten", ours, one_slot)
