"""What an operator asks of a running service, and sees of it."""

from typing import Literal

import msgspec

from .answers import Scorers, Stats
from .values import Time

AlarmName = Literal["reward_drop", "clicks_without_impressions", "rising_rejects", "stale_model", "lag"]


class TimeRange(msgspec.Struct, frozen=True, order=True):
    """From `start` up to `end`, in Unix seconds."""

    start: int
    end: int


class UndoRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """With `take_back`, every undo that touches the range is lifted."""

    start: Time = msgspec.field(name="from")
    end: Time = msgspec.field(name="to")
    dry_run: bool = False
    take_back: bool = False


class Controls(msgspec.Struct):
    """`undone` are the ranges whose evidence is masked."""

    paused_since: float | None = None
    undone: list[TimeRange] = []


class Undone(msgspec.Struct):
    """`covers` is exactly what the call masks or lifts, and `controls` what holds after it."""

    covers: list[TimeRange]
    controls: Controls


class Alarm(msgspec.Struct):
    alarm: AlarmName
    template: str | None
    since: float
    message: str


class Lag(msgspec.Struct):
    """How long the oldest event that has not been learned has waited, as far as this worker knows."""

    source: str
    seconds: float


class WorkerShards(msgspec.Struct):
    """`address` is null for the one that answers."""

    address: str | None
    shards: list[int]


class Overview(msgspec.Struct):
    """The rates are over the last five minutes. `join_rate` is the share of successes that have their impression."""

    status: str
    alarms: list[Alarm]
    controls: Controls
    events_per_second: float
    join_rate: float | None
    lags: list[Lag]
    workers: list[WorkerShards]
    stats: Stats
    scorers: Scorers
    pages: list[str]


class Timeline(msgspec.Struct):
    """What happened in each step up to one of `times`. For each template: its seen items, and their reward."""

    times: list[float]
    events_per_second: list[float]
    impressions: dict[str, list[float]]
    rewards: dict[str, list[float]]
