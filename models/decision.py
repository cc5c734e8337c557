"""A served shelf, with what it was chosen on."""

import re
import zlib

import msgspec

_OWN_ID = re.compile(r"sw([0-9a-f]{4})[0-9a-f]{26}")
_ID_LENGTH = 32
ID_RANDOM_BITS = 104


def route_of(name: str) -> int:
    """The 16 bits of an id that choose its shard: `route % partitions`. Stored state depends on it."""
    return zlib.crc32(name.encode()) & 0xFFFF


def decision_id(route: int, time: float, random_bits: int) -> str:
    """The time, which takes the place of the first bits, says where to look for its outcome."""
    return f"sw{route:04x}{int(time) & 0xFFFFFFFF:08x}{random_bits % 2**72:018x}"


def time_in(decision: str) -> int | None:
    """It is a random number in the ids of release 0.1.0."""
    return int(decision[6:14], 16) if _OWN_ID.fullmatch(decision) else None


def route_in(decision: str) -> int | None:
    """The route that one of our own decision ids names. None for another system's id."""
    own = len(decision) == _ID_LENGTH and _OWN_ID.fullmatch(decision)
    return int(own[1], 16) if own else None


class Exploration(msgspec.Struct, array_like=True, gc=False):
    """A random change to a shelf: `slots` were swapped, or the one slot was filled from `choices` items."""

    slots: list[int]
    choices: int = 0


class Choice(msgspec.Struct, array_like=True, gc=False):
    """The pick of a seed or of a page's template, which earns 1 if the user acts on the shelf.

    features  packed float32, in `layout`
    cells     packed keys of the effects that it counts towards
    bias      of the shelf's place on the page, for a whole and for an itemised impression
    places    for a template: the page's length, the place it was meant for and the one it got
    """

    bandit: str
    layout: bytes
    features: bytes
    cells: bytes
    prediction: float
    bias: tuple[float, float] = (1.0, 1.0)
    places: tuple[int, int, int] | None = None


class Decision(msgspec.Struct, array_like=True, tag=0, gc=False):
    """
    keys         packed item keys, one for each slot
    features     packed float32 (learned slots, width of `layout`)
    predictions  packed float32, one for each learned slot, which leave out the item's own counts
    bias         packed float64 (slots, 2), fixed when served; 0 for a slot that is not learned from
    situation    packed keys of the context values that held
    comparable   whether it tells about position bias: it holds our own order from the first slot, but for a swap
    consistent   whether its seed was the one with the highest propensity
    where, barred, offset  what a request with `after` needs: the JSON filters, packed keys, and the items before these
    pairs        packed `Pairs` of the learned slots, if the template names a scorer
    pushed       whether it went out in an audience, and so is no sign that its user is active
    audits       packed, of its seed and of its slots, if they are in the sample
    trials       by the id of each experiment that counts it, the user's arm and segment
    seed_level   in the taxonomy, from 1; 0 for none
    shadow       packed float32: for another system's list, our own rank of each slot
    reasons      packed, for its receipt
    numbers      packed, of its situation
    own_effects  like `predictions`: what the item's own counts added
    """

    id: str
    user: str | None
    template: str
    time: float
    items: tuple[str, ...]
    keys: bytes
    layout: bytes
    features: bytes
    predictions: bytes
    bias: bytes
    situation: bytes
    pins: tuple[int, ...] = ()
    exploration: Exploration | None = None
    comparable: bool = False
    choices: tuple[Choice, ...] = ()
    seed: dict[str, str] = {}
    propensity: float | None = None
    consistent: bool = False
    page: str | None = None
    page_position: int | None = None
    where: bytes = b""
    barred: bytes = b""
    offset: int = 0
    pairs: bytes = b""
    pushed: bool = False
    audits: list[bytes] | None = None
    trials: dict[str, tuple[str, str]] | None = None
    seed_level: int = 0
    shadow: bytes = b""
    reasons: bytes = b""
    numbers: bytes = b""
    own_effects: bytes = b""
