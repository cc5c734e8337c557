"""Position bias: the chance that a slot is examined, relative to the first."""

from functools import lru_cache

import numpy as np

LEARNED_SLOTS = 200
"""Slots further down are joined and counted, but carry no features."""

WHOLE_SHELF, ITEMISED = 0, 1
_ITEMISED_SHARE = 0.4  # an item reported as seen was scrolled to, so less of the decay remains


@lru_cache(maxsize=1024)
def position_bias(decay: float, slots: int) -> bytes:
    """Packed float64 (slots, 2): k^-decay for a WHOLE_SHELF impression, and less steep for an ITEMISED one."""
    positions = np.arange(1.0, slots + 1)[:, None]
    bias = positions ** -np.array([decay, decay * _ITEMISED_SHARE])
    bias[LEARNED_SLOTS:] = 0
    return bias.tobytes()
