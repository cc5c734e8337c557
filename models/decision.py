"""A served shelf, with what it was chosen on."""

import re
import zlib

import msgspec

_OWN_ID = re.compile(r"sw([0-9a-f]{4})[0-9a-f]{26}")
ID_RANDOM_BITS = 104


def route_of(name: str) -> int:
    """The 16 bits of an id that choose its shard: `route % partitions`. Stored state depends on it."""
    return zlib.crc32(name.encode()) & 0xFFFF


def decision_id(route: int, random_bits: int) -> str:
    return f"sw{route:04x}{random_bits:026x}"


def route_in(decision: str) -> int | None:
    """The route that one of our own decision ids names. None for another system's id."""
    own = _OWN_ID.fullmatch(decision)
    return int(own[1], 16) if own else None


class Exploration(msgspec.Struct, array_like=True, gc=False):
    """A random change to a shelf: `slots` were swapped, or the one slot was filled from `choices` items."""

    slots: list[int]
    choices: int = 0


class Decision(msgspec.Struct, array_like=True, tag=0, gc=False):
    """
    keys       packed item keys, one for each slot
    features   packed float32 (learned slots, width of `layout`)
    bias       packed float64 (slots, 2), fixed when served; 0 for a slot that is not learned from
    situation  packed keys of the context values that held
    """

    id: str
    user: str | None
    template: str
    time: float
    items: list[str]
    keys: bytes
    layout: bytes
    features: bytes
    bias: bytes
    situation: bytes
    exploration: Exploration | None = None
