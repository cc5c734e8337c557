"""Position bias: the chance that a slot is examined, relative to the first, estimated from random swaps."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..counts import EXPOSURE, REWARD, Counts
from ..kernel import Floats, FloatTable, Keys
from ..keys import key_of

LEARNED_SLOTS = 200
"""Slots further down are joined and counted, but carry no features."""

MEASURED_SLOTS = 32
"""Beyond these, the curve goes on with its fitted slope."""

WHOLE_SHELF, ITEMISED = 0, 1
_ITEMISED_SHARE = 0.4  # an item reported as seen was scrolled to, so less of the decay remains
_SLOPE_SD, _WANDER_SD, _OWN_SD = 0.3, 0.15, 0.03
_LOWEST, _HIGHEST = 0.01, 2.0
_REFIT_AFTER_S, _REFIT_GROWTH = 30.0, 1.1
_CACHED_SHELVES = 1024
_LOG_POSITIONS = np.log(np.arange(1.0, LEARNED_SLOTS + 1))


def position_keys(bandit: str, mode: Any, length: Any, meant: Any, shown: Any) -> Keys:
    """Keys of the POSITIONS table. The low 16 bits hold all but the bandit; the arguments are arrays."""
    low = mode << 15 | (np.minimum(length, MEASURED_SLOTS) - 1) << 10 | meant << 5 | shown
    return low.astype(np.uint64) | np.uint64(key_of(bandit) & ~0xFFFF)


class PositionBias:
    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._curves: dict[str, FloatTable] = {}
        self._fitted_at = self._fitted_on = 0.0
        self._packed = lru_cache(_CACHED_SHELVES)(self._pack)

    def packed(self, bandit: str, decay: float, now: float, *shelf: Any) -> bytes:
        """A decision's `bias`, for the arguments of `_pack`."""
        self.curve(bandit, decay, now)
        return self._packed(bandit, *shelf)

    def _pack(self, bandit: str, offset: int, count: int, shelf_bias: float, pins: tuple[int, ...]) -> bytes:
        bias, known = np.zeros((count, 2)), self._curves[bandit][offset : offset + count]
        bias[: len(known)] = known
        bias[:, WHOLE_SHELF] *= shelf_bias
        bias[list(pins)] = 0
        return bias.tobytes()

    def curve(self, bandit: str, decay: float, now: float) -> FloatTable:
        """(LEARNED_SLOTS, 2), for a WHOLE_SHELF impression and an ITEMISED one. With no data it is k^-decay."""
        total = self._counts.totals.item(EXPOSURE)
        waited = abs(now - self._fitted_at) > _REFIT_AFTER_S and total != self._fitted_on
        if waited or total > _REFIT_GROWTH * self._fitted_on + 100:
            self._curves, self._fitted_at, self._fitted_on = {}, now, total
            self._packed.cache_clear()
        if bandit not in self._curves:
            keys = self._counts.table.keys[: self._counts.table.size]
            curves = []
            for mode, slope in ((WHOLE_SHELF, decay), (ITEMISED, decay * _ITEMISED_SHARE)):
                rows = np.flatnonzero(keys >> np.uint64(15) == np.uint64(key_of(bandit) >> 16 << 1 | mode))
                curves.append(_fit((keys[rows] & np.uint64(0x7FFF)).astype(int), self._counts.sums.data[rows], slope))
            self._curves[bandit] = np.stack(curves, axis=1)
        return self._curves[bandit]


def _prior_covariance() -> FloatTable:
    """Of log p at every position with log p at the measured ones after the first: a slope, a random walk and noise."""
    rows, columns = _LOG_POSITIONS[:, None], _LOG_POSITIONS[1:MEASURED_SLOTS]
    smooth = _SLOPE_SD**2 * rows * columns + _WANDER_SD**2 * np.minimum(rows, columns)
    return smooth + _OWN_SD**2 * (rows == columns)


_COVARIANCE = _prior_covariance()
_PRECISION = np.linalg.inv(_COVARIANCE[1:MEASURED_SLOTS])


def _fit(cells: Any, sums: FloatTable, decay: float) -> Floats:
    """The most probable p, by Newton's method.

    Items meant for one position of shelves of one length are alike wherever a swap puts them. So, given their clicks,
    the share at position k is n_k·p_k / Σ n·p, with n their impressions there. No item's appeal has to be estimated.
    """
    groups, group = np.unique(cells >> 5, return_inverse=True)
    shown, clicks = np.zeros((2, len(groups), MEASURED_SLOTS))
    shown[group, cells & 31], clicks[group, cells & 31] = sums[:, EXPOSURE], sums[:, REWARD]
    shown[shown < 1e-6] = 0
    clicks = np.where(shown > 0, np.maximum(clicks, 0), 0)
    swapped = np.count_nonzero(shown, axis=1) > 1
    shown, clicks = shown[swapped], clicks[swapped]
    log_bias, shift = -decay * _LOG_POSITIONS, np.zeros(MEASURED_SLOTS)
    for _ in range(30 if clicks.any() else 0):
        shares = shown * np.exp(log_bias[:MEASURED_SLOTS] + shift)
        shares /= shares.sum(axis=1, keepdims=True)
        expected = shares * clicks.sum(axis=1, keepdims=True)
        gradient = (clicks - expected).sum(axis=0)[1:] - _PRECISION @ shift[1:]
        curvature = (np.diag(expected.sum(axis=0)) - expected.T @ shares)[1:, 1:] + _PRECISION
        step = np.linalg.solve(curvature, gradient)
        shift[1:] += step / max(1.0, 2 * np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    return np.exp(log_bias + _COVARIANCE @ (_PRECISION @ shift[1:])).clip(_LOWEST, _HIGHEST)
