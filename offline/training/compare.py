"""Tables 5 and 6 of the cold-start paper, on a log's cold items."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, Protocol

import msgspec
import numpy as np

from ...models.scorers.ensemble import Ensemble
from ...schemas.config import SCORERS, TRAINED, VOTES, Config, ScorerName
from ...schemas.errors import InvalidInput
from ...schemas.reports import Interval
from ..formats.lines import Line
from ..formats.reader import Problems
from .examples import Examples
from .fitting import FORMULAS, fit, scorers_for
from .judging import Groups
from .logs import from_log

_COLD_SHARE, _TEST_SHARE, _ONLINE_SHARE = 0.25, 0.3, 0.05
_FEWEST_ONLINE = 2000
_RESAMPLES = 2000
_INTEGRATED = ("wide_and_deep", "weighted_borda")


class Points(Protocol):
    def of_pairs(self, examples: Examples) -> Any: ...

    def bonuses(self, examples: Examples) -> Any:
        """For each pair, what its item earns once if any of its picks earns something."""


class Row(msgspec.Struct):
    before: Interval | None
    after: Interval


class Comparison(msgspec.Struct):
    """Intervals are 95%, from resampling the test items.

    scores           for each scorer and vote, per test item: before and after feature integration
    positive_ratios  of the picks, for each model and way of training
    best_*           chosen on the validation data; the two lifts are the best vote's
    """

    training_pairs: int
    test_pairs: int
    test_items: int
    chance: Interval
    scores: dict[str, Row]
    positive_ratios: dict[str, dict[str, Interval]]
    weights: dict[ScorerName, float]
    best_scorer: str
    best_vote: str
    lift_over_best_scorer: Interval
    lift_over_raw_xgboost: Interval
    problems: Problems


def fits(voters: Sequence[ScorerName]) -> int:
    return 2 * len(SCORERS) + 3 * len(scorers_for(_INTEGRATED, voters))


def cold_split(lines: Iterable[Line], config: Config, problems: Problems, seed: int) -> tuple[Examples, Examples]:
    """A quarter of the items stay cold. Their pairs at the end of the log test, and the others' before that train."""

    @cache
    def is_cold(item: str) -> bool:
        return hashlib.blake2b(f"{seed}/{item}".encode(), digest_size=1).digest()[0] < 256 * _COLD_SHARE

    examples = from_log(lines, config, problems, seed, is_cold)
    cold, late = (
        np.array(list(map(is_cold, examples.items)), bool),
        np.arange(len(examples)) >= (1 - _TEST_SHARE) * len(examples),
    )
    if not (cold & late).any():
        raise InvalidInput(f"there is too little to compare on: {len(examples)} pairs were seen")
    return examples.take(~cold & ~late), examples.take(cold & late)


class _Test:
    def __init__(self, config: Config, examples: Examples, points: Points | None, seed: int) -> None:
        rng = self._rng = np.random.default_rng(seed)
        self.items, self._examples = Groups(examples.items, rng), examples
        self._positive = examples.grades(config) > 0
        self._points = np.array(points.of_pairs(examples)) if points else examples.rewards(config)
        self._bonuses = self.items.sums(points.bonuses(examples)) / self.items.sizes if points else 0
        self._seed = seed

    def picks(self, ensemble: Ensemble, names: Sequence[str]) -> dict[str, Any]:
        ballots = ensemble.ballots(self._examples.pairs, names)
        return {name: self.items.picks(self.items.scores(ensemble, name, ballots)) for name in names}

    def earned(self, picks: Any) -> Any:
        """By item."""
        return self.items.sums(self._points * picks) + self._bonuses * (self.items.sums((self._points > 0) & picks) > 0)

    def by_chance(self) -> Any:
        return np.mean(
            [self.earned(self.items.picks(self._rng.random(len(self._examples)))) for _ in range(20)], axis=0
        )

    def positive_ratio(self, picks: Any) -> Interval:
        return self.ratio(self.items.sums(self._positive & picks), self.items.sums(picks))

    def score(self, earned: Any) -> Interval:
        return self.ratio(earned, np.ones(len(earned)))

    def ratio(self, above: Any, below: Any) -> Interval:
        """Every interval resamples the same items."""
        rng, both = np.random.default_rng(self._seed), np.stack([above, below], axis=1)
        sums = np.array([both[rng.integers(len(both), size=len(both))].sum(axis=0) for _ in range(_RESAMPLES)])
        low, high = np.quantile(sums[:, 0] / np.maximum(abs(sums[:, 1]), 1e-12), [0.025, 0.975]).tolist()
        return Interval(float(above.sum() / max(abs(below.sum()), 1e-12)), low, high)


def compare(
    config: Config,
    training: Examples,
    testing: Examples,
    voters: Sequence[ScorerName],
    points: Points | None,
    seed: int,
    advance: Callable[[int], None],
) -> Comparison:
    """Without `points`, a pair earns its reward."""
    test, trained = (
        _Test(config, testing, points, seed),
        partial(fit, config, voters=voters, seed=seed, advance=advance),
    )
    before: dict[str, Any] = {}
    for names in (FORMULAS, [name for name in SCORERS if name not in FORMULAS]):
        before |= test.picks(trained(training, names, raw=True), names)
    retrained = trained(training, TRAINED)
    after = test.picks(retrained, TRAINED)

    first_online = len(training) - max(round(_ONLINE_SHARE * len(training)), min(_FEWEST_ONLINE, len(training) // 2))
    offline, online = training.take(slice(first_online)), training.take(slice(first_online, None))
    ways = {
        "online_only": test.picks(trained(online, _INTEGRATED), _INTEGRATED),
        "fine_tuning": test.picks(trained(online, _INTEGRATED, earlier=trained(offline, _INTEGRATED)), _INTEGRATED),
        "retraining": after,
    }
    scorer, vote = (max(names, key=retrained.manifest.validation.__getitem__) for names in (SCORERS, VOTES))

    def score(picks: Any) -> Interval:
        return test.score(test.earned(picks))

    def lift(picks: Any) -> Interval:
        return test.ratio(test.earned(after[vote]) - test.earned(picks), test.earned(picks))

    return Comparison(
        training_pairs=len(training),
        test_pairs=len(testing),
        test_items=len(test.items.sizes),
        chance=test.score(test.by_chance()),
        scores={name: Row(score(before[name]) if name in before else None, score(after[name])) for name in TRAINED},
        positive_ratios={
            name: {way: test.positive_ratio(picks[name]) for way, picks in ways.items()} for name in _INTEGRATED
        },
        weights=retrained.manifest.weights,
        best_scorer=scorer,
        best_vote=vote,
        lift_over_best_scorer=lift(after[scorer]),
        lift_over_raw_xgboost=lift(before["xgboost"]),
        problems=Problems(),
    )
