"""What a user has done, what has been done with an item, and how the item resembles the user's history."""

import math
from typing import Any

import numpy as np

from ...schemas.config import ALS_FIELD, Config
from .. import history
from ..catalogue import COUNT, START, Catalogue, rarity
from ..history import TIME, WEIGHT, WEIGHT_STEPS, action_weight
from ..kernel import (
    FeatureMatrix,
    Floats,
    FloatTable,
    ItemArrays,
    Keys,
    OutTokens,
    Rows,
    Slots,
    allocating,
    helper,
    kernel,
)
from ..keys import claim, empty_slots, row_of
from ..statistics import REACTIONS, WINDOWS_S, Statistics, decay
from ..taxonomy import FIELD, HOLDERS
from ..visit import Visit
from .pairs import DISLIKED_WORDS, LIKED_WORDS, Bag, Column

HISTORY_WEIGHT = "user.history_weight"
_WINDOWS = ("", "_1w", "_2w")
_RATES = ("seen", "positives", "positive_ratio", "delete_ratio")
_BY_FIELD = (
    "history_share",
    "history_share_1w",
    "history_share_2w",
    "delete_share",
    "log_share",
    "positive_matches",
    "negative_matches",
    "lift",
    "similarity",
)
_PER_SIDE, _PER_FIELD = len(_WINDOWS) * len(_RATES), len(_BY_FIELD)
_LIKED_WORDS, _DISLIKED_WORDS = 24, 8
_SMOOTHING, _RATIO_SHRINK, _LIFT_SHRINK, _PSEUDO_COUNT = 2.0, 3.0, 8.0, 1.0

# A row of sums holds SEEN, POSITIVE and NEGATIVE for each window, as REACTIONS does, and then NEAR.
_SEEN, _POSITIVE, _NEGATIVE, _NEAR = 0, 1, 2, 3 * len(_WINDOWS)
_ALL = 1


class Behaviour:
    """For each label field, over the item's values:

    history_share  the share of the user's positive events that had the value
    log_share      its logarithm when smoothed: (count + k) / (events + k / p), where p is the value's share of items
    *_matches      how many of the values are in the user's positive, and negative, history
    lift           how much more often than usual the user acts on the value when they see it
    similarity     this field's part of Σ ω(event) · cosine(tf-idf of its item, of this item), over Σ |ω|

    `history_weight` is log(1 + Σ |ω|). ω is the action's reward, in units of the smallest.
    ALS vectors are left out: they are trained on a whole log, and so know what came after a decision.
    """

    def __init__(self, config: Config) -> None:
        rates = [rate + window for window in _WINDOWS for rate in _RATES]
        self.columns = [Column(f"user.{name}", "user", "history") for name in rates]
        self.columns += [Column(f"item.{name}", "item", "history", fades=True) for name in rates]
        self.columns += [Column(name, "pair", "history", fades=True) for name in ("seen_before", "acted_before")]
        self.columns += [Column(name, "user", "history") for name in (HISTORY_WEIGHT, "user.likes_new")]
        self.columns += [
            Column(f"{one}({field})", "pair", "history") for field in config.label_fields for one in _BY_FIELD
        ]
        self._vectors = [name for name in config.item_fields_of("vector") if name != ALS_FIELD]
        self.columns += [Column(f"history_cosine({name})", "pair", "history") for name in self._vectors]
        self.bags = [
            Bag(Column(LIKED_WORDS, "user", "history"), _LIKED_WORDS),
            Bag(Column(DISLIKED_WORDS, "user", "history"), _DISLIKED_WORDS),
        ]
        self._fields = len(config.label_fields)
        unit, rewards = config.smallest_reward, [action.reward for action in config.actions.values()]
        self._actions = np.array([(action_weight(reward, unit), reward / unit) for reward in rewards])

    def fill(
        self,
        numbers: FeatureMatrix,
        tokens: OutTokens,
        catalogue: Catalogue,
        statistics: Statistics,
        visit: Visit,
        keys: Keys,
        rows: Rows,
    ) -> None:
        """Its columns and bags come last."""
        first, counts = numbers.shape[1] - len(self.columns), statistics.counts[REACTIONS]
        faded = decay(max(0.0, visit.time - statistics.as_of), counts.half_life_s)
        of_items = counts.table.slots, counts.sums.data, faded
        of_user = (
            *history.events(visit.history, visit.until),
            visit.past.rows,
            visit.time,
            visit.past.likes_new,
            self._actions,
        )
        labels = catalogue.arrays(), catalogue.taxonomy.values.keys, catalogue.size
        _fill(numbers, first, self._fields, tokens, keys, rows, *of_items, *of_user, *labels)
        for column, name in enumerate(self._vectors, numbers.shape[1] - len(self._vectors)):
            if name in visit.vectors:
                numbers[:, column] = catalogue.vectors[name].data[rows] @ visit.vectors[name]


@helper
def _idf(value: int, value_of: Any, size: int) -> float:
    return rarity(value, value_of, size) * (value_of[value, FIELD] > 0)


@helper
def _length(row: int, spans: Any, arena: Any, value_of: Any, size: int) -> float:
    """Of the item's tf-idf vector, in which a value counts once and the kind not at all."""
    squares = 1e-12
    for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
        squares += _idf(arena[place], value_of, size) ** 2
    return math.sqrt(squares)


@helper
def _omega(weight: float, actions: Any) -> float:
    """A history holds the root of each reward. A weight that is no action's is a count, or several folded into one."""
    for action in range(len(actions)):
        if abs(actions[action, 0] - weight) < 1 / WEIGHT_STEPS:
            return actions[action, 1]
    return weight


@helper
def _write_rates(out: Any, sums: Any) -> None:
    for window in range(len(_WINDOWS)):
        positive, negative = max(0.0, sums[3 * window + _POSITIVE]), max(0.0, sums[3 * window + _NEGATIVE])
        chances = max(sums[3 * window + _SEEN], positive + negative)
        out[4 * window], out[4 * window + 1] = math.log1p(chances), math.log1p(positive)
        out[4 * window + 2] = positive / (chances + _RATIO_SHRINK)
        out[4 * window + 3] = negative / (chances + _RATIO_SHRINK)


@allocating
def _write_strongest(out: Any, strengths: Any, values: Any, value_keys: Any) -> None:
    best = np.zeros(len(out))
    for at in range(len(strengths)):
        place = len(out)
        while place and strengths[at] > best[place - 1]:
            place -= 1
            if place + 1 < len(out):
                best[place + 1], out[place + 1] = best[place], out[place]
        if place < len(out):
            best[place], out[place] = strengths[at], value_keys[values[at]]


@kernel
def _summed(
    events: Keys, facts: FloatTable, rows: Rows, now: float, actions: FloatTable, items: ItemArrays, size: int
) -> Any:
    """The history by item and by value: an index, its sums, the value of each row, and Σ |ω|."""
    _, _, spans, arena, _, value_of, _ = items
    most = len(events)
    for row in rows:
        most += spans[row, COUNT]
    most = min(most, len(events) + len(value_of))
    slots, sums, values = empty_slots(most), np.zeros((most + 2, _NEAR + 1)), np.zeros(most + 2, np.int32)
    used, total = _ALL + 1, 0.0
    for event, row in enumerate(rows):
        weight, age, start = facts[event, WEIGHT], now - facts[event, TIME], spans[row, START]
        reaction = _POSITIVE if weight > 0 else _NEGATIVE if weight < 0 else _SEEN
        omega = _omega(weight, actions) if weight else 0.0
        near, total = omega / _length(row, spans, arena, value_of, size) if weight else 0.0, total + abs(omega)
        for place in range(start - 2, start + spans[row, COUNT]):
            at = _ALL
            if place >= start - 1:
                at = claim(slots, events[event] if place < start else np.uint64(arena[place]), used)
                used += at == used
            sums[at, reaction] += 1
            sums[at, 3 + reaction] += age <= WINDOWS_S[0]
            sums[at, 6 + reaction] += age <= WINDOWS_S[1]
            if weight and place >= start:
                values[at] = arena[place]
                sums[at, _NEAR] += near * _idf(arena[place], value_of, size)
    return slots, sums[:used], values[:used], total


@kernel
def _fill(
    out: FeatureMatrix,
    first: int,
    fields: int,
    tokens: OutTokens,
    keys: Keys,
    rows: Rows,
    count_slots: Slots,
    counts: FloatTable,
    faded: Floats,
    events: Keys,
    facts: FloatTable,
    event_rows: Rows,
    now: float,
    likes_new: float,
    actions: FloatTable,
    items: ItemArrays,
    value_keys: Keys,
    size: int,
) -> None:
    _, _, spans, arena, _, value_of, _ = items
    slots, sums, values, weight = _summed(events, facts, event_rows, now, actions, items, size)
    words, strengths = np.zeros(_LIKED_WORDS + _DISLIKED_WORDS, np.uint32), np.zeros(len(values))
    for reaction, bag in ((_POSITIVE, words[:_LIKED_WORDS]), (_NEGATIVE, words[_LIKED_WORDS:])):
        for at, value in enumerate(values):
            shared = sums[at, reaction] and value and value_of[value, HOLDERS] > 1
            strengths[at] = sums[at, reaction] * _idf(value, value_of, size) if shared else 0.0
        _write_strongest(bag, strengths, values, value_keys)

    total, of_item, by_field = sums[_ALL], np.empty(_NEAR), np.zeros((fields, _PER_FIELD + 1))
    usual = total[_POSITIVE] / (max(total[_SEEN], total[_POSITIVE]) + _LIFT_SHRINK)
    for index, row in enumerate(rows):
        x, own, counted = out[index, first:], sums[row_of(slots, keys[index])], row_of(count_slots, keys[index])
        for slot in range(len(words)):
            tokens[index, tokens.shape[1] - len(words) + slot] = words[slot]
        for column in range(_NEAR):
            of_item[column] = counts[counted, column] * faded[column]
        _write_rates(x, total)
        _write_rates(x[_PER_SIDE:], of_item)
        x = x[2 * _PER_SIDE :]
        x[0], x[1] = math.log1p(own[_SEEN]), math.log1p(own[_POSITIVE]) - math.log1p(own[_NEGATIVE])
        x[2], x[3] = math.log1p(weight), likes_new
        length = _length(row, spans, arena, value_of, size)
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
            value = arena[place]
            met, field = sums[row_of(slots, np.uint64(value))], by_field[value_of[value, FIELD]]
            prior, chances = value_of[value, HOLDERS] / max(1, size), max(met[_SEEN], met[_POSITIVE])
            field[0] += met[_POSITIVE] / (total[_POSITIVE] + _SMOOTHING)
            field[1] += met[3 + _POSITIVE] / (total[3 + _POSITIVE] + _SMOOTHING)
            field[2] += met[6 + _POSITIVE] / (total[6 + _POSITIVE] + _SMOOTHING)
            field[3] += met[_NEGATIVE] / (total[_NEGATIVE] + _SMOOTHING)
            field[4] += math.log((met[_POSITIVE] + _PSEUDO_COUNT) / (total[_POSITIVE] + _PSEUDO_COUNT / prior))
            field[5] += met[_POSITIVE] > 0
            field[6] += met[_NEGATIVE] > 0
            field[7] += (met[_POSITIVE] - usual * chances) / (chances + _LIFT_SHRINK)
            field[8] += met[_NEAR] * _idf(value, value_of, size) / length / weight if met[_NEAR] else 0.0
            field[_PER_FIELD] += 1
        for at, field in enumerate(by_field):
            held = field[_PER_FIELD]
            for column in range(_PER_FIELD):
                # Shares are means, and missing for an item that lacks the field. The root evens out long lists.
                scale = held if column < 5 else math.sqrt(max(1.0, held)) if column == 7 else 1.0
                x[4 + at * _PER_FIELD + column], field[column] = field[column] / scale, 0.0
            field[_PER_FIELD] = 0.0
