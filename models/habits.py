"""What a user's shard remembers for each template: how they take to its shelves, and which items it served them."""

import msgspec
import numpy as np

from .decision import Decision
from .kernel import Keys
from .keys import key_of

_KEPT_PER_SIGHT = 0.98
MOST_SERVED = 20_000
_SERVED = np.dtype([("template", "<u8"), ("item", "<u8"), ("time", "<u4"), ("until", "<u4")])
SERVED_ROW_BYTES = _SERVED.itemsize

_decode = msgspec.msgpack.Decoder(dict[str, tuple[float, float]]).decode


def habits_in(packed: bytes) -> dict[str, tuple[float, float]]:
    """For each template, how many of its shelves the user saw on a page, and how many they acted on."""
    return _decode(packed) if packed else {}


def with_shelf(packed: bytes, template: str, seen: bool, acted: bool) -> bytes:
    habits = habits_in(packed)
    sights, actions = habits.get(template, (0.0, 0.0))
    kept = _KEPT_PER_SIGHT if seen else 1.0
    return msgspec.msgpack.encode(habits | {template: (kept * sights + seen, kept * actions + acted)})


def with_served(packed: bytes, decision: Decision, away_s: float) -> bytes:
    earlier, new = np.frombuffer(packed, _SERVED), np.zeros(len(decision.items), _SERVED)
    new["template"], new["item"] = key_of(decision.template), np.frombuffer(decision.keys, np.uint64)
    new["time"], new["until"] = int(decision.time) + 1, int(min(decision.time + away_s + 1, 0xFFFFFFFF))
    return (earlier[earlier["until"] > decision.time].tobytes() + new.tobytes())[-MOST_SERVED * SERVED_ROW_BYTES :]


def served_since(packed: bytes, template: str, time: float) -> Keys:
    served = np.frombuffer(packed, _SERVED)
    return served["item"][(served["template"] == key_of(template)) & (served["time"] > time)]


def latest_servings(packed: bytes, template: str) -> list[int]:
    """The times at which it served an item, the latest first."""
    served = np.frombuffer(packed, _SERVED)
    servings = set(
        served[served["template"] == key_of(template)].tolist()
    )  # one on its way to the shard is there twice
    return sorted((time for _, _, time, _ in servings), reverse=True)


def merged_habits(ours: bytes, theirs: bytes) -> bytes:
    habits = habits_in(ours)
    for template, (sights, actions) in habits_in(theirs).items():
        known = habits.get(template, (0.0, 0.0))
        habits[template] = (known[0] + sights, known[1] + actions)
    return msgspec.msgpack.encode(habits)
