"""The sources and the strongest features behind each slot and seed: packed when served, and named when read."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..schemas.receipts import Reason
from .decision import Decision
from .kernel import FeatureMatrix, FloatTable
from .statistics import Prior, Statistics

SEED = 255
"""The slot of the seed's reasons."""
SOURCE = "source("

_ENTRY = np.dtype([("slot", "u1"), ("feature", "<u4"), ("value", "<f4")])
_STRONGEST = 3
_ROUNDING = 1e-6
_REMOVED = "(a feature that has been removed)"


class Reasons:
    """A source is an entry whose value is not a number."""

    def __init__(self, statistics: Statistics, prior: Prior) -> None:
        self._statistics = statistics
        self._sources = np.flatnonzero([name.startswith(SOURCE) for name in prior.names])
        self._source_keys = np.frombuffer(prior.layout, np.uint32)[self._sources]
        self._width = len(prior.names)
        self._names = {
            key: name
            for one in statistics.priors.values()
            for key, name in zip(np.frombuffer(one.layout, np.uint32).tolist(), one.names, strict=True)
        }

    def pack(self, decision: Decision, candidates: FeatureMatrix | None, seeds: FloatTable | None = None) -> bytes:
        """Slots are set against the mean of `candidates`, and the seed against that of `seeds`, if a bandit chose."""
        x = np.frombuffer(decision.features, np.float32).reshape(-1, self._width)
        slots, sources = x[:, self._sources].nonzero()
        packed = _entries(slots, self._source_keys[sources], np.nan)
        if candidates is not None and len(candidates):
            packed += self._strongest(decision.template, x, candidates, 0)
        if seeds is not None:
            choice = decision.choices[0]
            packed += self._strongest(choice.bandit, np.frombuffer(choice.features, np.float32)[None], seeds, SEED)
        return packed

    def _strongest(self, bandit: str, x: Any, among: Any, first_slot: int) -> bytes:
        usual = np.ones(len(among), among.dtype) @ among / len(among)
        parts = (x - usual) * self._statistics.posterior(bandit).mean
        columns = np.abs(parts).argpartition(-_STRONGEST, axis=1)[:, -_STRONGEST:].ravel()
        rows = np.arange(len(columns)) // _STRONGEST
        keys = np.frombuffer(self._statistics.priors[bandit].layout, np.uint32)
        return _entries(first_slot + rows, keys[columns], parts[rows, columns])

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


def _entries(slots: Any, features: Any, values: Any) -> bytes:
    entries = np.empty(np.shape(slots), _ENTRY)
    entries["slot"], entries["feature"], entries["value"] = slots, features, values
    return entries.tobytes()
