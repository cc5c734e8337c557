"""Turns changes of slots into changes of statistics, many at a time."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from ..models.alarms import Traffic
from ..models.bandits.moments import Moments, layout_width
from ..models.bandits.position import LEARNED_SLOTS, MEASURED_SLOTS, position_keys
from ..models.counts import EXPECTED, EXPOSURE, REWARD
from ..models.decision import Choice, Decision
from ..models.kernel import FloatTable, Keys
from ..models.model import Model
from ..models.statistics import CELLS, CHOICES, ITEM_COLUMNS, ITEMS, POPULARITY, POSITIONS, REACTIONS, TREND, WINDOWS_S
from ..schemas.answers import TemplateTotals
from .buckets import bucket_of
from .checkpoint import Progress
from .slots import ACTED, IN_WHOLE_SHELF, SEEN, OpenDecision, examined, is_rewarded, mode_of
from .tally import Tally

_Touched = tuple[OpenDecision, bytes, bytes]  # with its flags and rewards as last counted
_Chosen = tuple[Choice, list[int], list[bool]]  # with the shelf's flags and reward, before and after
_Counts = Iterator[tuple[str, Keys, FloatTable]]
_FLUSH_AT = 2048
_OLDEST_HALF_LIVES = 2


class Evidence:
    """Arrays of shape (2, n) hold the state of n slots before and after."""

    def __init__(self, model: Model, tally: Tally, progress: Progress) -> None:
        self._model = model
        self._tally = tally
        self._totals, self._live = progress.templates, progress.live
        self._oldest_s = _OLDEST_HALF_LIVES * model.config.learning.half_life_s
        self._touched: dict[int, _Touched] = {}
        self._interest: dict[int, list[tuple[int, float]]] = defaultdict(list)
        self._unprompted: dict[int, list[tuple[int, float]]] = defaultdict(list)
        self._counts_reactions = bool(model.config.scorer_names)

    def bucket(self, time: float, at: float) -> int:
        """An imported event counts as at most two half-lives old, so that an old log still teaches."""
        return bucket_of(max(time, at - self._oldest_s))

    def before_change(self, opened: OpenDecision) -> None:
        if id(opened) not in self._touched:
            if len(self._touched) >= _FLUSH_AT:
                self.flush()
            self._touched[id(opened)] = (opened, opened.slots.flags, opened.slots.rewards)

    def add_interest(self, item: int, bucket: int, weight: float) -> None:
        if weight > 0:
            self._interest[bucket].append((item, weight))

    def add_unprompted(self, item: int, bucket: int, weight: float) -> None:
        """An interaction with no decision."""
        self.add_interest(item, bucket, weight)
        if self._counts_reactions:
            self._unprompted[bucket].append((item, weight))

    def flush(self) -> None:
        shelves: dict[tuple[str, int, bytes], list[_Touched]] = defaultdict(list)
        choices: dict[tuple[str, int, bytes], list[_Chosen]] = defaultdict(list)
        for touched in self._touched.values():
            decision, slots = touched[0].decision, touched[0].slots
            shelves[decision.template, slots.bucket, decision.layout].append(touched)
            if decision.choices:
                flags = [reduce(operator.or_, set(one)) for one in (touched[1], slots.flags)]
                rewarded = [is_rewarded(one, decision.pins) for one in (touched[2], slots.rewards)]
                for choice in decision.choices:
                    choices[choice.bandit, slots.bucket, choice.layout].append((choice, flags, rewarded))
        learned = [(key[1], self._learn_items(*key, group)) for key, group in shelves.items()]
        learned += [(key[1], self._learn_choices(*key, group)) for key, group in choices.items()]
        learned += [(bucket, _interest_counts(interest)) for bucket, interest in self._interest.items()]
        learned += [(bucket, _unprompted_counts(acts)) for bucket, acts in self._unprompted.items()]
        counts = defaultdict(list)
        for bucket, changes in learned:
            for table, keys, values in changes:
                counts[table, bucket].append((keys, values))
        for (table, bucket), parts in counts.items():
            self._tally.add_counts(table, bucket, *map(np.concatenate, zip(*parts, strict=True)))
        self._touched.clear()
        self._interest.clear()
        self._unprompted.clear()

    def _learn_items(self, template: str, bucket: int, layout: bytes, group: list[_Touched]) -> _Counts:
        opened, flags_before, rewards_before = zip(*group, strict=True)
        decisions = [one.decision for one in opened]
        flags = _joined([*flags_before, *(one.slots.flags for one in opened)], np.uint8).reshape(2, -1)
        rewards = _joined([*rewards_before, *(one.slots.rewards for one in opened)], np.float64).reshape(2, -1)
        totals = self._totals.setdefault(template, TemplateTotals())
        totals.impressions += int(np.count_nonzero(flags[1]) - np.count_nonzero(flags[0]))
        totals.reward += float((rewards[1] - rewards[0]).sum())
        lengths = np.array([len(one.items) for one in decisions])
        if any(live := [not one.slots.imported for one in opened]):
            self._count_traffic(template, *(one[:, np.repeat(live, lengths)] for one in (flags, rewards)))
        if any(one.comparable for one in decisions):
            yield from _position_counts(template, flags, rewards > 0, *_places(decisions, lengths))
        if self._counts_reactions:
            before, after = (_reactions(flags[when] != 0, rewards[when]) for when in (0, 1))
            yield REACTIONS, _joined((one.keys for one in decisions), np.uint64), after - before

        bias = examined(flags, _joined((one.bias for one in decisions), np.float64).reshape(-1, 2))
        rewards = rewards * (bias > 0)
        changed = np.flatnonzero((bias[0] != bias[1]) | (rewards[0] != rewards[1]))
        if not len(changed):
            return
        bias, rewards = bias[:, changed], rewards[:, changed]
        owners = np.repeat(np.arange(len(decisions)), lengths)[changed]
        featureless = np.maximum(lengths - LEARNED_SLOTS, 0)
        learned = changed - (np.cumsum(featureless) - featureless)[owners]
        features = _joined((one.features for one in decisions), np.float32).reshape(-1, layout_width(layout))
        self._tally.add_moments(template, bucket, Moments.of_change(layout, features[learned], bias, rewards))

        keys = _joined((one.keys for one in decisions), np.uint64)[changed]
        predictions = _joined((one.predictions for one in decisions), np.float32)[learned]
        change = _change(bias, rewards, predictions, ITEM_COLUMNS)
        yield ITEMS, keys, change
        edges = np.cumsum([0, *(len(one.situation) // 8 for one in decisions)], dtype=np.int32)
        catalogue = self._model.catalogue
        situations = _joined((one.situation for one in decisions), np.uint64)
        ranges = np.stack([edges[owners], edges[owners + 1]], axis=1)
        cells = self._model.extractor.crosses.cells
        yield CELLS, *cells(catalogue, template, catalogue.items.find(keys), situations, ranges, change)

    def _count_traffic(self, template: str, flags: Any, rewards: Any) -> None:
        traffic = self._live.setdefault(template, Traffic())
        before, after = np.stack([flags != 0, rewards > 0, rewards, (flags == ACTED) & (rewards > 0)]).sum(axis=2).T
        seen, successes, reward, unreported = (after - before).tolist()
        traffic.seen, traffic.successes = traffic.seen + int(seen), traffic.successes + int(successes)
        traffic.reward, traffic.unreported = traffic.reward + reward, traffic.unreported + int(unreported)

    def _learn_choices(self, bandit: str, bucket: int, layout: bytes, group: list[_Chosen]) -> _Counts:
        choices, flags, rewards = zip(*group, strict=True)
        flags, rewards = np.array(flags, np.uint8).T, np.array(rewards, np.float64).T
        bias = examined(flags, np.array([one.bias for one in choices]))
        features = _joined((one.features for one in choices), np.float32).reshape(len(choices), -1)
        self._tally.add_moments(bandit, bucket, Moments.of_change(layout, features, bias, rewards))
        change = _change(bias, rewards, np.array([one.prediction for one in choices]), EXPECTED + 1)
        cells = [one.cells for one in choices]
        yield CHOICES, _joined(cells, np.uint64), np.repeat(change, [len(one) // 8 for one in cells], axis=0)
        if choices[0].places:
            yield from _position_counts(bandit, flags, rewards > 0, *np.array([one.places for one in choices]).T)


def _joined(parts: Iterable[bytes], dtype: Any) -> Any:
    return np.frombuffer(b"".join(parts), dtype)


def _change(bias: FloatTable, rewards: FloatTable, predictions: Any, columns: int) -> FloatTable:
    change = np.zeros((bias.shape[1], columns))
    change[:, EXPOSURE], change[:, REWARD] = bias[1] - bias[0], rewards[1] - rewards[0]
    change[:, EXPECTED] = change[:, EXPOSURE] * predictions
    return change


def _interest_counts(interest: list[tuple[int, float]]) -> _Counts:
    keys, weights = zip(*interest, strict=True)
    values = np.zeros((len(keys), ITEM_COLUMNS))
    values[:, POPULARITY] = values[:, TREND] = weights
    yield ITEMS, np.array(keys, np.uint64), values


def _reactions(seen: Any, rewards: Any) -> FloatTable:
    return np.tile(np.stack([seen, rewards > 0, rewards < 0], axis=1), 1 + len(WINDOWS_S)).astype(np.float64)


def _unprompted_counts(acts: list[tuple[int, float]]) -> _Counts:
    keys, weights = zip(*acts, strict=True)
    yield REACTIONS, np.array(keys, np.uint64), _reactions(np.ones(len(keys), bool), np.array(weights))


def _places(decisions: list[Decision], lengths: Any) -> tuple[Any, Any, Any]:
    """For each slot: its shelf's length (0 if not comparable), where its item was meant to be, and where it was."""
    starts = np.cumsum(lengths) - lengths
    shown = np.arange(lengths.sum()) - np.repeat(starts, lengths)
    meant = shown.copy()
    for start, decision in zip(starts.tolist(), decisions, strict=True):
        if decision.exploration and decision.comparable:
            meant[[start + slot for slot in decision.exploration.slots]] = decision.exploration.slots[::-1]
    return np.repeat(lengths * [one.comparable for one in decisions], lengths), meant, shown


def _position_counts(bandit: str, flags: Any, clicked: Any, length: Any, meant: Any, shown: Any) -> _Counts:
    """A slot counts once an impression reports it: a click alone says nothing of the slots that got none."""
    measured = (length > 1) & (np.maximum(meant, shown) < MEASURED_SLOTS)
    when, slot = np.nonzero((flags & (IN_WHOLE_SHELF | SEEN) != 0) & measured)
    if len(slot):
        keys = position_keys(bandit, mode_of(flags[when, slot]), length[slot], meant[slot], shown[slot])
        signs: Any = 2.0 * when - 1
        yield POSITIONS, keys, np.stack([signs, signs * clicked[when, slot]], axis=1)
