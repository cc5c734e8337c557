"""The time buckets of statistics. They widen with age: ten minutes, an hour after three, and one after three days."""

import math
from collections.abc import Sequence

from ..schemas.errors import InvalidInput
from ..schemas.operations import TimeRange

BUCKET_S, _HOUR_S = 600, 3600
_HOURLY_AFTER_S, _BASE_AFTER_S = 3 * _HOUR_S, 72 * _HOUR_S
_BASE = 0


def bucket_of(time: float) -> int:
    return int(time // BUCKET_S) * BUCKET_S


def home_of(bucket: int, now: int, undone: Sequence[TimeRange]) -> int:
    """The wider bucket that it belongs to by now. None reaches across the edge of a range that is undone."""
    age = now - bucket
    home = _BASE if age > _BASE_AFTER_S else bucket - bucket % _HOUR_S if age > _HOURLY_AFTER_S else bucket
    return max([home, *(edge for one in undone for edge in (one.start, one.end) if edge <= bucket)])


def covering(start: float, end: float, now: float) -> TimeRange:
    """The narrowest range of whole buckets, with room for a shard whose clock is a little ahead."""

    def width(time: float) -> int:
        return _HOUR_S if now - time > _HOURLY_AFTER_S - 2 * BUCKET_S else BUCKET_S

    if not start < (end := min(end, now)):
        raise InvalidInput("`from` must lie before `to`, and in the past")
    if now - start > _BASE_AFTER_S - 2 * _HOUR_S:
        raise InvalidInput("only the last 70 hours can be undone, as older evidence has been merged; restore a backup")
    return TimeRange(math.floor(start / width(start)) * width(start), math.ceil(end / width(end)) * width(end))
