"""What off-policy estimates need: for a small sample of choices, every option and the chance of those shown."""

from typing import Any, Literal

import msgspec
import numpy as np

from .bandits.moments import layout_width

SEED_SHARE = 0.02
"""A seed's choice is audited with this chance over its propensity, so that nearly every rare one is."""

_MOST_BYTES = 128 * 1024


class Audit(msgspec.Struct, array_like=True, gc=False):
    """
    features  packed float16 (options, width of `layout`)
    shown     for each slot, its option
    chances   for each slot, that of its option being shown, given that the choice is audited
    weight    in proportion to how many such choices this one stands for
    turns     packed float32: each option's best place in the order of a source
    """

    of: Literal["slots", "seeds"]
    layout: bytes
    features: bytes
    shown: list[int]
    chances: list[float]
    weight: float = 1.0
    turns: bytes = b""

    def matrix(self) -> Any:
        return np.frombuffer(self.features, np.float16).reshape(-1, layout_width(self.layout))


decode_audit = msgspec.msgpack.Decoder(Audit).decode


def of_slots(layout: bytes, features: Any, turns: Any, shown: list[int], size: int) -> list[bytes]:
    """The first `size` options were the best. Half of the audited shelves have one slot filled from the others."""
    others = len(features) - size
    chances = [0.5 / others if option >= size else 1 - 0.5 / size if others else 1.0 for option in shown]
    return _packed(Audit("slots", layout, _halved(features), shown, chances, turns=turns.astype(np.float32).tobytes()))


def of_seed(layout: bytes, features: Any, propensities: Any, chosen: int) -> list[bytes]:
    usable, audited = propensities > 0, np.minimum(propensities, SEED_SHARE)
    shown, chance = int(np.count_nonzero(usable[:chosen])), float(audited[chosen] / audited.sum())
    return _packed(Audit("seeds", layout, _halved(features[usable]), [shown], [chance], float(1 / audited.sum())))


def _halved(features: Any) -> bytes:
    return features.astype(np.float16).tobytes()


def _packed(audit: Audit) -> list[bytes]:
    return [msgspec.msgpack.encode(audit)] if len(audit.features) <= _MOST_BYTES else []
