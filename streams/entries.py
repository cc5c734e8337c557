"""What the journal holds: events after validation, served decisions, and ticks of the clock.

These shapes are stored. Fields may be added at the end, with a default.
"""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from ..models.decision import Decision
from ..schemas.operations import TimeRange
from .checkpoint import FORMAT, check_format

IMPORT = "import"
"""The source of events from a file, which may be older than they say."""

ENTRY_EVENTS = 256
ENTRY_BYTES = 512 * 1024


class Accepted(msgspec.Struct, array_like=True, gc=False):
    """`identity` is the event's own id with whatever scopes it; events that share one are duplicates."""

    route: int
    identity: str | None
    time: float


class Seen(Accepted, tag=1):
    """`decision` is our own id, or another system's prefixed by its user."""

    decision: str
    seen: list[str] | None


class Listed(Seen, tag=2):
    """An impression that brings another system's list with it."""

    user: str | None
    template: str
    ranked: tuple[str, ...]
    context: dict[str, Any]


class Acted(Accepted, tag=3):
    """When an interaction's user and decision live on different shards, the user's shard gets an `echo`."""

    decision: str | None
    user: str | None
    item: str
    action: str
    reward: float
    weight: float
    hide: bool
    echo: bool = False
    echoed: bool = False
    follow: bool | None = None


class Update(Accepted, tag=4):
    """Changes the record under `key`. `changes` is JSON: [attributes, fields]."""

    key: str
    name: str
    changes: bytes
    if_known: bool = False


class Aliased(Accepted, tag=7):
    user: str
    was: str


class Erase(msgspec.Struct, array_like=True, tag=8, gc=False):
    """With an `owner`, it is for an alias of that user, who was erased."""

    user: str
    time: float
    owner: str | None = None


class Moved(msgspec.Struct, array_like=True, tag=9, gc=False):
    """A visitor's records, by table, on their way to `user` through the ids in `trail`. `time` is the alias's."""

    user: str
    time: float
    records: dict[str, bytes]
    trail: list[str]


class Restored(msgspec.Struct, array_like=True, tag=10, gc=False):
    """This shard's share of one part of a backup."""

    backup: str
    part: int
    records: list[tuple[str, bytes]]


class Trained(msgspec.Struct, array_like=True, tag=11, gc=False):
    """One part of a model file, under its key in the table SCORERS."""

    name: str
    part: bytes


class Sent(msgspec.Struct, array_like=True, tag=12, gc=False):
    """An item's audience, as JSON for the audiences topic. Unless it was `asked` for, it counts only once."""

    template: str
    item: str
    audience: bytes | None
    asked: bool = False


class Marked(msgspec.Struct, array_like=True, tag=13, gc=False):
    """An import of this name has come so far."""

    name: str
    events: int


class Control(msgspec.Struct, array_like=True, tag=14, gc=False):
    """An operator's order, which goes to every shard."""

    order: Literal["pause", "resume", "undo", "take back"]
    ranges: list[TimeRange] = []


class Rejected(msgspec.Struct, array_like=True, tag=5, gc=False):
    reason: str
    raw: bytes


class Tick(msgspec.Struct, array_like=True, tag=6, gc=False):
    """For each source, the time up to which all its events are in the journal."""

    through: dict[str, float]


Event = Seen | Listed | Acted | Update | Aliased | Rejected
Fact = Event | Decision | Tick | Erase | Moved | Restored | Trained | Sent | Marked | Control


class Entry(msgspec.Struct, array_like=True, gc=False):
    """Facts that reached the journal together, at time `at`.

    Those from a Kafka partition carry their `offsets` in it, so that a shard can drop what intake appended twice.
    An `urgent` entry has a caller waiting for its checkpoint.
    """

    at: float
    facts: list[Fact]
    source: str = "http"
    offsets: list[int] = []
    urgent: bool = False


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


def encode_entry(entry: Entry) -> list[bytes]:
    """One or more entries, each small enough to be applied in one short slice."""
    count = len(entry.facts)
    if count <= ENTRY_EVENTS and (len(encoded := _encode(entry)) <= ENTRY_BYTES or count == 1):
        return [encoded]
    return [
        encoded for part in split_entry(entry, min(ENTRY_EVENTS, (count + 1) // 2)) for encoded in encode_entry(part)
    ]


def split_entry(entry: Entry, most: int) -> list[Entry]:
    return [
        msgspec.structs.replace(entry, facts=entry.facts[at : at + most], offsets=entry.offsets[at : at + most])
        for at in range(0, len(entry.facts), most)
    ] or [entry]


def encode_message(entries: list[bytes]) -> bytes:
    return bytes([FORMAT]) + _encode([msgspec.Raw(entry) for entry in entries])


def decode_message(message: bytes) -> Iterator[Entry]:
    check_format(message[0], "the journal")
    return map(_decode, _split(memoryview(message)[1:]))
