"""The sources and the strongest features behind each slot and seed: packed when served, and named when read."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..schemas.receipts import Reason
from .bandits.order import best_first
from .decision import Decision
from .kernel import FeatureMatrix, Floats, FloatTable, Rows, Signals, helper, kernel
from .statistics import Prior, Statistics

SEED = 255
"""The slot of the seed's reasons."""
SOURCE = "source("

_ENTRY = np.dtype([("slot", "u1"), ("feature", "<u4"), ("value", "<f4")])
_ENTRY_BYTES = _ENTRY.itemsize
_STRONGEST = 3
_ROUNDING = 1e-6
_REMOVED = "(a feature that has been removed)"


class Reasons:
    """A source is an entry whose value is not a number."""

    def __init__(self, statistics: Statistics, prior: Prior) -> None:
        self._statistics = statistics
        self._sources = np.flatnonzero([name.startswith(SOURCE) for name in prior.names]).astype(np.int32)
        self._keys = {bandit: np.frombuffer(one.layout, np.int32) for bandit, one in statistics.priors.items()}
        self._width = len(prior.names)
        self._names = {
            key: name
            for one in statistics.priors.values()
            for key, name in zip(np.frombuffer(one.layout, np.uint32).tolist(), one.names, strict=True)
        }

    def pack(self, decision: Decision, candidates: FeatureMatrix | None, seeds: FloatTable | None = None) -> bytes:
        """Slots are set against the mean of `candidates`, and the seed against that of `seeds`, if a bandit chose."""
        x, packed = np.frombuffer(decision.features, np.float32).reshape(-1, self._width), b""
        if len(self._sources):
            packed = _flagged(x, self._sources, self._keys[decision.template]).tobytes()
        if candidates is not None and len(candidates):
            packed += self._strongest(decision.template, x, candidates, 0)
        if seeds is not None:
            choice = decision.choices[0]
            x = np.frombuffer(choice.features, np.float32)[None]
            packed += self._strongest(choice.bandit, x, seeds.astype(np.float32), SEED)
        return packed

    def _strongest(self, bandit: str, x: Signals, among: Signals, first_slot: int) -> bytes:
        return _strongest(x, among, self._statistics.posterior(bandit).mean, self._keys[bandit], first_slot).tobytes()

    def read(self, packed: bytes) -> tuple[dict[int, list[str]], dict[int, list[Reason]]]:
        """By slot, its sources, and its reasons with the strongest first."""
        sources, reasons = defaultdict(list), defaultdict(list)
        for slot, key, value in np.frombuffer(packed, _ENTRY).tolist():
            name = self._names.get(key, _REMOVED)
            if np.isnan(value):
                sources[slot].append(name.removeprefix(SOURCE).removesuffix(")") if key in self._names else name)
            elif abs(value) > _ROUNDING:
                reasons[slot].append(Reason(name, value))
        for some in reasons.values():
            some.sort(key=lambda reason: -abs(reason.contribution))
        return sources, reasons


@helper
def _write(entry: Any, slot: int, feature: Any, value: Any) -> None:
    bits = np.int64(np.float32(value).view(np.uint32))
    entry[0] = slot
    for byte in range(4):
        entry[1 + byte], entry[5 + byte] = np.int64(feature) >> 8 * byte, bits >> 8 * byte


@kernel
def _flagged(x: Signals, sources: Rows, keys: Rows) -> Any:
    entries, found = np.empty((len(x) * len(sources), _ENTRY_BYTES), np.uint8), 0
    for slot in range(len(x)):
        for column in sources:
            if x[slot, column]:
                _write(entries[found], slot, keys[column], np.nan)
                found += 1
    return entries[:found]


@kernel
def _strongest(x: Signals, among: Signals, weights: Floats, keys: Rows, first_slot: int) -> Any:
    sums, sizes = np.zeros(len(weights), np.float32), np.empty(len(weights))
    for other in range(len(among)):
        for column in range(len(sums)):
            sums[column] += among[other, column]
    entries, parts = np.empty((len(x) * _STRONGEST, _ENTRY_BYTES), np.uint8), np.empty(len(weights))
    for slot in range(len(x)):
        for column in range(len(sums)):
            parts[column] = (x[slot, column] - sums[column] / len(among)) * weights[column]
            sizes[column] = abs(parts[column])
        for nth, column in enumerate(best_first(sizes, _STRONGEST)):
            _write(entries[slot * _STRONGEST + nth], first_slot + slot, keys[column], parts[column])
    return entries
