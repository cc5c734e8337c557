"""A user's history, packed into one `bytes`: the same form in memory and in checkpoints.

It is a sequence of entries, each a header word and then item keys. A header holds, from the low bits,
the time in seconds (32), a signed weight in 256ths (16) and the number of keys (16).
An entry of weight 0 lists items that were seen. Any other is one interaction.
The first entry has no keys: its time is when the user was last active.
"""

import math
import struct
from typing import Any

import numpy as np

from .kernel import FloatTable, Keys, Rows, Signals, helper, kernel
from .keys import claim, empty_slots

SHORT, WEEK, LONG, DISLIKE, SEEN = range(5)
SIGNALS = 5
TIME, WEIGHT = range(2)

SHORT_HALF_LIFE_S = 3600.0
WEEK_HALF_LIFE_S = 7 * 86_400.0
LONG_HALF_LIFE_S = 60 * 86_400.0
LONG_FLOOR = 0.25  # an old taste fades but does not vanish, so an imported history still counts

WEIGHT_STEPS = 256
_LARGEST_STEP = 32_767
_TRIM_AT_BYTES = 12 * 1024
_KEPT_SEEN, _KEPT_RECENT, _KEPT_FOLDED = 256, 64, 256

_UNSTAMPED = bytes(8)
_pack_header = struct.Struct("<IhH").pack
_pack_interaction = struct.Struct("<IhHQ").pack


def action_weight(reward: float, smallest_reward: float) -> float:
    """How much an action says about taste: 1 for the least rewarded, and more slowly than reward above."""
    return math.copysign(math.sqrt(abs(reward) / smallest_reward), reward)


def with_interaction(history: bytes, item: int, time: float, weight: float) -> bytes:
    steps = max(-_LARGEST_STEP, min(_LARGEST_STEP, round(weight * WEIGHT_STEPS)))
    return _extended(history, _pack_interaction(int(time), steps, 1, item))


def with_seen(history: bytes, items: bytes, time: float) -> bytes:
    """`items` are packed keys."""
    items = items[: 8 * _KEPT_SEEN]
    return _extended(history, _pack_header(int(time), 0, len(items) // 8) + items)


def merged(ours: bytes, theirs: bytes) -> bytes:
    return _extended(ours, theirs[8:])


def stamped(history: bytes, time: float) -> bytes:
    return _pack_header(math.ceil(time), 0, 0) + history[8:]


def last_active(history: bytes) -> int:
    return int.from_bytes(history[:4], "little")


def is_empty(history: bytes) -> bool:
    return len(history) <= 8


def _extended(history: bytes, entries: bytes) -> bytes:
    history = (history or _UNSTAMPED) + entries
    if len(history) < _TRIM_AT_BYTES:
        return history
    return history[:8] + _trim(np.frombuffer(history, np.uint64, offset=8)).tobytes()


def events(history: bytes, until: float) -> tuple[Keys, FloatTable]:
    """The item of each event up to `until`, and its time and its weight, which is 0 for a sight."""
    return _events(np.frombuffer(history, np.uint64), until)


def latest_liked(histories: list[bytes], most: int) -> Any:
    """(histories, most) keys of items, with 0 for none."""
    ends = np.cumsum(np.fromiter(map(len, histories), np.int32, len(histories)) // 8, dtype=np.int32)
    return _latest_liked(np.frombuffer(b"".join(histories), np.uint64), ends, most)


@helper
def _header(word: Any) -> tuple[int, int, int]:
    bits = int(np.int64(word))
    return bits & 0xFFFFFFFF, (((bits >> 32) & 0xFFFF) ^ 0x8000) - 0x8000, (bits >> 48) & 0xFFFF


@helper
def _word(time: int, steps: int, count: int) -> Any:
    return np.uint64(time | (steps & 0xFFFF) << 32 | count << 48)


@helper
def _long_decay(age_s: float) -> float:
    return max(LONG_FLOOR, 2.0 ** (-age_s / LONG_HALF_LIFE_S))


@kernel
def _events(words: Keys, until: float) -> tuple[Keys, FloatTable]:
    items, facts = np.empty(len(words), np.uint64), np.empty((len(words), 2))
    at = found = 0
    while at < len(words):
        time, steps, count = _header(words[at])
        for index in range(at + 1, at + 1 + count * (time <= until)):
            items[found], facts[found, TIME], facts[found, WEIGHT] = words[index], time, steps / WEIGHT_STEPS
            found += 1
        at += 1 + count
    return items[:found], facts[:found]


@kernel
def signals_in(words: Keys, now: float, until: float) -> tuple[Keys, Signals]:
    """The item of each event up to `until`, and its SHORT, WEEK, LONG, DISLIKE and SEEN strength at `now`."""
    items, facts = _events(words, until)
    strengths = np.zeros((len(items), SIGNALS), np.float32)
    age = lasting = -1.0
    for event in range(len(items)):
        if max(0.0, now - facts[event, TIME]) != age:
            age = max(0.0, now - facts[event, TIME])
            lasting = _long_decay(age)
        weight = facts[event, WEIGHT]
        if weight > 0:
            strengths[event, SHORT] = weight * 2.0 ** -min(60.0, age / SHORT_HALF_LIFE_S)
            strengths[event, WEEK] = weight * 2.0 ** -min(60.0, age / WEEK_HALF_LIFE_S)
            strengths[event, LONG] = weight * lasting
        elif weight < 0:
            strengths[event, DISLIKE] = -weight * lasting
        else:
            strengths[event, SEEN] = lasting
    return items, strengths


@kernel
def _latest_liked(words: Keys, ends: Rows, most: int) -> Any:
    liked, at = np.zeros((len(ends), most), np.uint64), 0
    for user, end in enumerate(ends):
        found = 0
        while at < end:
            _, steps, count = _header(words[at])
            if steps > 0:
                liked[user, found % most] = words[at + 1]
                found += 1
            at += 1 + count
    return liked


@kernel
def _trim(words: Keys) -> Keys:
    """Keeps the latest sights and interactions, and of earlier interactions the strongest, one to an item."""
    starts, times = np.empty(len(words), np.int64), np.empty(len(words))
    at = entries = 0
    while at < len(words):
        time, _, count = _header(words[at])
        starts[entries], times[entries] = at, -(time + at / len(words))
        at, entries = at + 1 + count, entries + 1
    latest_first = np.argsort(times[:entries])

    kept = np.empty(len(words), np.uint64)
    free = len(kept)  # filled from the end, so that the result is in time order
    slots = empty_slots(entries)
    folded_at, folded_steps = np.zeros(entries + 1, np.int64), np.zeros(entries + 1)
    seen = recent = folded = 0
    for entry in latest_first:
        at = starts[entry]
        time, steps, count = _header(words[at])
        if steps == 0 and seen >= _KEPT_SEEN:
            continue
        if steps == 0 or recent < _KEPT_RECENT:
            seen, recent = seen + count * (steps == 0), recent + (steps != 0)
            free -= 1 + count
            for index in range(1 + count):
                kept[free + index] = words[at + index]
            continue
        row = claim(slots, words[at + 1] ^ np.uint64(steps < 0), folded + 1)
        if row > folded:
            folded, folded_at[row] = row, at
        folded_steps[row] += steps * _long_decay(_header(words[folded_at[row]])[0] - time)

    weakness = np.empty(folded)
    for row in range(1, folded + 1):
        age = -times[latest_first[0]] - _header(words[folded_at[row]])[0]
        weakness[row - 1] = -abs(folded_steps[row]) * 2.0 ** (-age / LONG_HALF_LIFE_S)
    for strong in np.argsort(weakness)[:_KEPT_FOLDED]:
        at = folded_at[strong + 1]
        steps = int(max(-_LARGEST_STEP, min(_LARGEST_STEP, folded_steps[strong + 1])))
        free -= 2
        kept[free], kept[free + 1] = _word(_header(words[at])[0], steps, 1), words[at + 1]
    return kept[free:]
