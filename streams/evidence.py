"""Turns changes of slots into changes of statistics, many at a time."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from ..models.alarms import Traffic
from ..models.bandits.moments import Moments, layout_width
from ..models.bandits.position import LEARNED_SLOTS, MEASURED_SLOTS, position_keys
from ..models.counts import EXPECTED, EXPOSURE, REWARD
from ..models.decision import Choice, Decision
from ..models.kernel import Bytes, ByteTable, FloatTable, Keys, Rows, kernel
from ..models.keys import summed_by_key, unpacked
from ..models.levels import GIVEN, powers_of
from ..models.model import Model
from ..models.statistics import (
    CELLS,
    CHOICES,
    ITEM_COLUMNS,
    ITEMS,
    NUMBERS,
    POPULARITY,
    POSITIONS,
    REACTIONS,
    TREND,
    WINDOWS_S,
)
from ..schemas.answers import TemplateTotals
from .buckets import bucket_of
from .checkpoint import Progress
from .slots import ACTED, IN_WHOLE_SHELF, SEEN, OpenDecision, examined, is_rewarded, mode_of
from .tally import Tally

_Touched = tuple[OpenDecision, bytes, bytes]  # with its flags and rewards as last counted
_Chosen = tuple[Choice, list[int], list[bool]]  # with the shelf's flags and reward, before and after
_Counts = Iterator[tuple[str, Keys, FloatTable]]
_Group = tuple[str, int, bytes]  # bandit, bucket and layout
_SHELVES_AT_ONCE = 160  # few enough for their features to be in the processor's cache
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
        self._moments: dict[_Group, Moments] = {}
        self._counts_reactions = bool(model.config.scorer_names)

    def bucket(self, time: float, at: float) -> int:
        """An imported event counts as at most two half-lives old, so that an old log still teaches."""
        return bucket_of(time if time > at - self._oldest_s else at - self._oldest_s)

    def before_change(self, opened: OpenDecision) -> None:
        if id(opened) not in self._touched:
            self._touched[id(opened)] = (opened, opened.slots.flags, opened.slots.rewards)

    def add_interest(self, item: int, bucket: int, weight: float) -> None:
        if weight > 0:
            self._interest[bucket].append((item, weight))

    def add_unprompted(self, item: int, bucket: int, weight: float) -> None:
        """An interaction with no decision."""
        self.add_interest(item, bucket, weight)
        if self._counts_reactions:
            self._unprompted[bucket].append((item, weight))

    def keep_up(self) -> None:
        if len(self._touched) >= _SHELVES_AT_ONCE:
            self._sum_up()

    def flush(self) -> None:
        """Hands all to the tally."""
        self._sum_up()
        for (bandit, bucket, _), moments in self._moments.items():
            self._tally.add_moments(bandit, bucket, moments)
        self._moments.clear()

    def _sum_up(self) -> None:
        shelves: dict[_Group, list[_Touched]] = defaultdict(list)
        choices: dict[_Group, list[_Chosen]] = defaultdict(list)
        for touched in self._touched.values():
            decision, slots = touched[0].decision, touched[0].slots
            shelves[decision.template, slots.bucket, decision.layout].append(touched)
            if decision.choices:
                flags = [reduce(operator.or_, set(one)) for one in (touched[1], slots.flags)]
                rewarded = [is_rewarded(one, decision.pins) for one in (touched[2], slots.rewards)]
                for choice in decision.choices:
                    choices[choice.bandit, slots.bucket, choice.layout].append((choice, flags, rewarded))
        learned = [(key[1], self._learn_items(key, group)) for key, group in shelves.items()]
        learned += [(key[1], self._learn_choices(key, group)) for key, group in choices.items()]
        learned += [(bucket, _interest_counts(interest)) for bucket, interest in self._interest.items()]
        learned += [(bucket, _unprompted_counts(acts)) for bucket, acts in self._unprompted.items()]
        for bucket, changes in learned:
            for table, keys, values in changes:
                self._tally.add_counts(table, bucket, keys, values)
        self._touched.clear()
        self._interest.clear()
        self._unprompted.clear()

    def _moments_of(self, key: _Group) -> Moments:
        if key not in self._moments:
            self._moments[key] = Moments.zero(key[2])
        return self._moments[key]

    def _learn_items(self, key: _Group, group: list[_Touched]) -> _Counts:
        template, _, layout = key
        opened, flags_before, rewards_before = zip(*group, strict=True)
        decisions, slots = [one.decision for one in opened], [one.slots for one in opened]
        flags = unpacked([*flags_before, *[one.flags for one in slots]], np.uint8).reshape(2, -1)
        rewards = unpacked([*rewards_before, *[one.rewards for one in slots]], np.float64).reshape(2, -1)
        keys = unpacked([one.keys for one in decisions])
        lengths = np.fromiter(map(len, flags_before), np.int32, len(group))
        self._count_traffic(
            template, _traffic(flags, rewards, lengths, np.array([one.imported for one in slots], np.uint8))
        )
        if any(one.comparable for one in decisions):
            yield from _position_counts(template, flags, rewards > 0, *_places(decisions, lengths))
        if self._counts_reactions:
            before, after = (_reactions(flags[when] != 0, rewards[when]) for when in (0, 1))
            yield REACTIONS, keys, after - before
        if any(one.numbers for one in decisions):
            yield from _number_counts(group)

        bias = examined(flags, unpacked([one.bias for one in decisions], np.float64).reshape(-1, 2))
        situations = [one.situation for one in decisions]
        situation_bytes = np.fromiter(map(len, situations), np.int32, len(group))
        keys, learned, ranges, bias, rewards = _changed_slots(keys, lengths, situation_bytes, bias, rewards)
        if not len(keys):
            return
        features = unpacked([one.features for one in decisions], np.float32).reshape(-1, layout_width(layout))
        self._moments_of(key).learn(features, learned, bias, rewards)
        predictions = unpacked([one.predictions for one in decisions], np.float32).take(learned)
        change = _change(bias, rewards, predictions, ITEM_COLUMNS)
        yield ITEMS, keys, change
        catalogue, cells = self._model.catalogue, self._model.extractor.crosses.cells
        rows = catalogue.items.find(keys)
        # Or a value would get the credit for its best items, which are the ones that are shown.
        own_effects = unpacked([one.own_effects or bytes(len(one.predictions)) for one in decisions], np.float32)
        rest = _change(bias, rewards - bias * own_effects.take(learned), predictions, EXPECTED + 1)
        yield CELLS, *cells(catalogue, template, rows, unpacked(situations), ranges, rest)

    def _count_traffic(self, template: str, changes: FloatTable) -> None:
        totals, (seen, successes, reward, unreported) = (
            self._totals.setdefault(template, TemplateTotals()),
            changes.T.tolist(),
        )
        totals.impressions, totals.reward = totals.impressions + int(sum(seen)), totals.reward + sum(reward)
        if changes[0].any():
            traffic = self._live.setdefault(template, Traffic())
            traffic.seen, traffic.successes = traffic.seen + int(seen[0]), traffic.successes + int(successes[0])
            traffic.reward, traffic.unreported = traffic.reward + reward[0], traffic.unreported + int(unreported[0])

    def _learn_choices(self, key: _Group, group: list[_Chosen]) -> _Counts:
        choices, flags, rewards = zip(*group, strict=True)
        flags, rewards = np.array(flags, np.uint8).T.copy(), np.array(rewards, np.float64).T.copy()
        bias = examined(flags, np.array([one.bias for one in choices]))
        features = unpacked((one.features for one in choices), np.float32).reshape(len(choices), -1)
        self._moments_of(key).learn(features, np.arange(len(choices), dtype=np.int32), bias, rewards)
        change = _change(bias, rewards, np.array([one.prediction for one in choices]), EXPECTED + 1)
        cells = [one.cells for one in choices]
        yield CHOICES, unpacked(cells), np.repeat(change, [len(one) // 8 for one in cells], axis=0)
        if choices[0].places:
            yield from _position_counts(key[0], flags, rewards > 0, *np.array([one.places for one in choices]).T)


@kernel
def _traffic(flags: ByteTable, rewards: FloatTable, lengths: Rows, imported: Bytes) -> FloatTable:
    """For live slots, and imported ones: the change in those seen, successes, reward, and successes not seen."""
    changes, slot = np.zeros((2, 4)), 0
    for shelf in range(len(lengths)):
        for _ in range(lengths[shelf]):
            for when, sign in ((0, -1), (1, 1)):
                flag, reward = flags[when, slot], rewards[when, slot]
                if flag:
                    changes[imported[shelf], 0] += sign
                    changes[imported[shelf], 1] += sign * (reward > 0)
                    changes[imported[shelf], 2] += sign * reward
                    changes[imported[shelf], 3] += sign * (reward > 0 and flag == ACTED)
            slot += 1
    return changes


@kernel
def _changed_slots(keys: Keys, lengths: Rows, situation_bytes: Rows, bias: FloatTable, rewards: FloatTable) -> Any:
    """Of each slot that changed: its key, its row of features, the range of its situation, its bias and rewards."""
    found_keys, learned = np.empty(len(keys), np.uint64), np.empty(len(keys), np.int32)
    ranges, states = np.empty((len(keys), 2), np.int32), np.empty((4, len(keys)))
    found = first_slot = first_row = held = 0
    for shelf, length in enumerate(lengths):
        for slot in range(first_slot, first_slot + length):
            before, after = rewards[0, slot] * (bias[0, slot] > 0), rewards[1, slot] * (bias[1, slot] > 0)
            found_keys[found], learned[found] = keys[slot], first_row + slot - first_slot
            ranges[found, 0], ranges[found, 1] = held, held + situation_bytes[shelf] // 8
            states[0, found], states[1, found], states[2, found], states[3, found] = (
                bias[0, slot],
                bias[1, slot],
                before,
                after,
            )
            found += bias[0, slot] != bias[1, slot] or before != after
        first_slot, first_row = first_slot + length, first_row + min(length, LEARNED_SLOTS)
        held += situation_bytes[shelf] // 8
    return found_keys[:found], learned[:found], ranges[:found], states[:2, :found].copy(), states[2:, :found].copy()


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


def _number_counts(group: list[_Touched]) -> _Counts:
    first_seen = (opened for opened, before, _ in group if not any(before) and any(opened.slots.flags))
    given = unpacked([opened.decision.numbers for opened in first_seen], GIVEN)
    yield NUMBERS, *summed_by_key(given["field"].copy(), powers_of(given["number"].copy(), False))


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
