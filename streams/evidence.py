"""Turns changes of slots into changes of statistics, many at a time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..models.bandits.moments import Moments, layout_width
from ..models.bandits.position import LEARNED_SLOTS
from ..models.model import Model
from ..models.statistics import CELLS, EXPOSURE, ITEMS, POPULARITY, REWARD, TREND
from ..schemas.answers import TemplateTotals
from .slots import OpenDecision, examined
from .tally import Tally, bucket_of

_Touched = tuple[OpenDecision, bytes, bytes]  # with its flags and rewards as last counted
_FLUSH_AT = 2048
_OLDEST_HALF_LIVES = 2


class Evidence:
    def __init__(self, model: Model, tally: Tally, totals: dict[str, TemplateTotals]) -> None:
        self._model = model
        self._tally = tally
        self._totals = totals
        self._oldest_s = _OLDEST_HALF_LIVES * model.config.learning.half_life_s
        self._touched: dict[int, _Touched] = {}
        self._interest: dict[int, list[tuple[int, float]]] = defaultdict(list)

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

    def flush(self) -> None:
        groups: dict[tuple[str, int, bytes], list[_Touched]] = defaultdict(list)
        for touched in self._touched.values():
            decision = touched[0].decision
            groups[decision.template, touched[0].slots.bucket, decision.layout].append(touched)
        counts = defaultdict(list)
        for (template, bucket, layout), group in groups.items():
            for table, keys, values in self._learn(template, bucket, layout, group):
                counts[table, bucket].append((keys, values))
        for bucket, interest in self._interest.items():
            keys, weights = zip(*interest, strict=True)
            values = np.zeros((len(keys), 4))
            values[:, POPULARITY] = values[:, TREND] = weights
            counts[ITEMS, bucket].append((np.array(keys, np.uint64), values))
        for (table, bucket), parts in counts.items():
            self._tally.add_counts(table, bucket, *map(np.concatenate, zip(*parts, strict=True)))
        self._touched.clear()
        self._interest.clear()

    def _learn(self, template: str, bucket: int, layout: bytes, group: list[_Touched]) -> list[tuple[str, Any, Any]]:
        """Arrays here have an entry for every slot of the group; those of shape (2, slots) hold before and after."""
        opened, flags_before, rewards_before = zip(*group, strict=True)
        decisions = [one.decision for one in opened]
        flags = _joined([*flags_before, *(one.slots.flags for one in opened)], np.uint8).reshape(2, -1)
        rewards = _joined([*rewards_before, *(one.slots.rewards for one in opened)], np.float64).reshape(2, -1)
        totals = self._totals.setdefault(template, TemplateTotals())
        totals.impressions += int(np.count_nonzero(flags[1]) - np.count_nonzero(flags[0]))
        totals.reward += float((rewards[1] - rewards[0]).sum())

        bias = examined(flags, _joined((one.bias for one in decisions), np.float64).reshape(-1, 2))
        rewards = rewards * (bias > 0)
        changed = np.flatnonzero((bias[0] != bias[1]) | (rewards[0] != rewards[1]))
        if not len(changed):
            return []
        bias, rewards = bias[:, changed], rewards[:, changed]
        lengths = np.array([len(one.items) for one in decisions])
        owners = np.repeat(np.arange(len(decisions)), lengths)[changed]
        featureless = np.maximum(lengths - LEARNED_SLOTS, 0)
        features = _joined((one.features for one in decisions), np.float32).reshape(-1, layout_width(layout))
        features = features[changed - (np.cumsum(featureless) - featureless)[owners]]
        self._tally.add_moments(template, bucket, Moments.of_change(layout, features, bias, rewards))

        keys = _joined((one.keys for one in decisions), np.uint64)[changed]
        change = np.zeros((len(changed), 4))
        change[:, EXPOSURE], change[:, REWARD] = bias[1] - bias[0], rewards[1] - rewards[0]
        edges = np.cumsum([0, *(len(one.situation) // 8 for one in decisions)], dtype=np.int32)
        catalogue = self._model.catalogue
        cells = self._model.extractor.crosses.cells(
            catalogue,
            template,
            catalogue.items.find(keys),
            _joined((one.situation for one in decisions), np.uint64),
            np.stack([edges[owners], edges[owners + 1]], axis=1),
            change,
        )
        return [(ITEMS, keys, change), (CELLS, *cells)]


def _joined(parts: Iterable[bytes], dtype: Any) -> Any:
    return np.frombuffer(b"".join(parts), dtype)
