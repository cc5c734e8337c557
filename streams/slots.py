"""The state of each slot of an open decision. Every change is idempotent, and any two commute."""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ..models.bandits.position import ITEMISED, WHOLE_SHELF
from ..models.decision import Decision
from ..models.kernel import Bytes, Floats, FloatTable

IN_WHOLE_SHELF, SEEN, ACTED = 1, 2, 4

_WITH_WHOLE_SHELF = bytes(flags | IN_WHOLE_SHELF for flags in range(256))
_REWARD = struct.Struct("<d")


class Slots(msgspec.Struct, array_like=True, gc=False):
    """
    deadline  on intake's clock, when the decision closes
    last      in event time, the last moment at which feedback counts
    bucket    where all its statistics go
    flags     a byte for each slot
    rewards   a float64 for each slot
    actions   (slot, action) pairs
    imported  whether it came from a file
    """

    deadline: float
    last: float
    bucket: int
    flags: bytes
    rewards: bytes
    actions: tuple[tuple[int, str], ...]
    imported: bool = False


class OpenDecision(msgspec.Struct, gc=False):
    decision: Decision
    slots: Slots
    size_bytes: int


def flags_after_impression(flags: bytes, items: Sequence[str], seen: list[str] | None) -> bytes | None:
    """None if the impression names items, and none of them was shown."""
    if seen is None:
        return flags.translate(_WITH_WHOLE_SHELF)
    named = set(seen)
    if named and named.isdisjoint(items):
        return None
    return bytes(old | SEEN if item in named else old for old, item in zip(flags, items, strict=True))


def act(slots: Slots, slot: int, reward: float) -> None:
    """A slot earns its largest reward, and a negative one overrides."""
    (earned,) = _REWARD.unpack_from(slots.rewards, 8 * slot)
    earned = min(earned, reward) if earned < 0 or reward < 0 else max(earned, reward)
    rewards, flags = bytearray(slots.rewards), bytearray(slots.flags)
    _REWARD.pack_into(rewards, 8 * slot, earned)
    flags[slot] |= ACTED
    slots.rewards, slots.flags = bytes(rewards), bytes(flags)


def is_rewarded(rewards: bytes, pins: Sequence[int]) -> bool:
    """Whether the user acted well on any item that the service chose."""
    return any(reward > 0 and slot not in pins for slot, reward in enumerate(memoryview(rewards).cast("d")))


def mode_of(flags: Bytes) -> Any:
    return np.where(flags & (IN_WHOLE_SHELF | SEEN) == IN_WHOLE_SHELF, WHOLE_SHELF, ITEMISED)


def examined(flags: Bytes, bias: FloatTable) -> Floats:
    """The position bias that each slot counts with. An action implies that its item was seen."""
    return np.where(mode_of(flags) == WHOLE_SHELF, bias[:, WHOLE_SHELF], bias[:, ITEMISED]) * (flags != 0)


def examined_in(opened: OpenDecision) -> Floats:
    return examined(np.frombuffer(opened.slots.flags, np.uint8), np.frombuffer(opened.decision.bias).reshape(-1, 2))


def successes_in(slots: Slots) -> int:
    return sum(reward > 0 for reward in memoryview(slots.rewards).cast("d"))
