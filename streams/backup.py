"""The backup format: a shard's stored records in parts, and their way to the shards of another service.

A file is MAGIC and then frames. A frame is a 4-byte length and a `Part`, as MessagePack under zlib.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import BinaryIO

import msgspec
import numpy as np

from ..models.decision import route_of
from ..models.habits import habits_in
from ..models.records import decode_record
from ..schemas.errors import InvalidInput
from .checkpoint import (
    COUNTS,
    DECISION,
    FORMAT,
    HABITS,
    HIDES,
    HISTORY,
    IDS,
    ITEM,
    LINKS,
    MOMENTS,
    OUTBOX,
    PARKED,
    PROFILE,
    PROGRESS,
    REJECTS,
    SCORERS,
    SERVED,
    SLOTS,
    SUMS,
    TOMBSTONE,
    TRIALS,
    UNSENT,
    VALUE,
    WAITING,
    Progress,
    Records,
    check_format,
)
from .decisions import decode_open
from .identities import decode_links
from .intake import route_of_decision
from .model_parts import HOME_SHARD, siblings
from .outbox import decode_letter
from .remembered import routes_in
from .tally import check_record
from .tombstones import route_of_tombstone
from .trials import decode_sums, decode_trials
from .waiting import decode_early

MAGIC = b"shelfwise backup\n"

_LENGTH = struct.Struct(">I")
_PART_BYTES, _RECORD_OVERHEAD_BYTES = 1024 * 1024, 64
_LARGEST_PART_BYTES = 8 * _PART_BYTES
_STATISTICS = (MOMENTS, COUNTS, PARKED)

Keyed = list[tuple[str, bytes]]


class Part(msgspec.Struct):
    """`backup` names the whole. `shard` is where the records came from."""

    backup: str
    number: int
    shard: int
    records: Keyed
    last: bool = False
    format: int = FORMAT


class _Versioned(msgspec.Struct):
    format: int


def grouped(stored: Records) -> Iterator[Keyed]:
    """All of a shard's records that a restore needs, but for its letters. A decision and its slots become one."""
    slots, group, size = stored.get(SLOTS, {}), Keyed(), 0
    # Tombstones come last, or they would block what a user has done since their erasure.
    for table in sorted(
        stored.keys() - {SLOTS, REJECTS, OUTBOX, UNSENT}, key=lambda table: (table == TOMBSTONE, table)
    ):
        for name, value in stored[table].items():
            group.append((table + name, msgspec.msgpack.encode((value, slots[name])) if table == DECISION else value))
            size += len(name) + len(value) + _RECORD_OVERHEAD_BYTES
            if size > _PART_BYTES:
                yield group
                group, size = [], 0
    yield group


def frame(part: Part) -> bytes:
    packed = zlib.compress(msgspec.msgpack.encode(part), 1)
    return _LENGTH.pack(len(packed)) + packed


def unpack(packed: bytes) -> Part:
    try:
        stream = zlib.decompressobj()
        plain = stream.decompress(packed, _LARGEST_PART_BYTES)
        if not stream.eof:
            raise InvalidInput("the backup is cut short")
        check_format(msgspec.msgpack.decode(plain, type=_Versioned).format, "the backup")
        return msgspec.msgpack.decode(plain, type=Part)
    except (zlib.error, msgspec.DecodeError):
        raise InvalidInput("the backup is damaged") from None


def read_parts(file: BinaryIO) -> Iterator[tuple[Part, bytes]]:
    """Each with its packed form. It raises if the file ends before the last."""
    if file.read(len(MAGIC)) != MAGIC:
        raise InvalidInput("it is not a file that `shelfwise backup` wrote")
    last = False
    while not last:
        (length,) = _LENGTH.unpack(file.read(_LENGTH.size).ljust(_LENGTH.size, b"\0"))
        packed = file.read(min(length, _LARGEST_PART_BYTES))
        part = unpack(packed)
        last = part.last
        yield part, packed


_READERS: dict[str, Callable[[bytes], object]] = {
    **dict.fromkeys((ITEM, VALUE, PROFILE), decode_record),
    **dict.fromkeys((HISTORY, HIDES, SERVED, IDS), lambda words: memoryview(words).cast("Q")),
    HABITS: habits_in,
    SCORERS: len,
    SUMS: decode_sums,
    TRIALS: decode_trials,
    LINKS: decode_links,
    TOMBSTONE: struct.Struct("d").unpack,
    DECISION: lambda both: decode_open(*msgspec.msgpack.decode(both)),
    WAITING: decode_early,
    OUTBOX: decode_letter,
    PROGRESS: msgspec.json.Decoder(Progress).decode,
}


def by_shard(part: Part, partitions: int) -> dict[int, Keyed]:
    """It reads every record first: one that a shard could not read would stop it at each start."""
    try:
        return _by_shard(part, partitions)
    except (ValueError, TypeError, LookupError, struct.error, msgspec.DecodeError):
        raise InvalidInput("the backup is damaged: it holds a record that cannot be read") from None


def _by_shard(part: Part, partitions: int) -> dict[int, Keyed]:
    shards: dict[int, Keyed] = defaultdict(list)
    for key, value in part.records:
        check_record(key, value) if key[0] in _STATISTICS else _READERS[key[0]](value)
        if key[0] == IDS:
            hashes = np.frombuffer(value, np.uint64)
            homes = routes_in(hashes) % partitions
            for home in np.unique(homes).tolist():
                shards[home].append((key, hashes[homes == home].tobytes()))
        else:
            shards[_route(key[0], key[1:], value, part.shard) % partitions].append((key, value))
    return shards


def _route(table: str, name: str, value: bytes, origin: int) -> int:
    if table in (*_STATISTICS, SUMS, PROGRESS):
        return origin  # they are summed over the shards, so any will do
    if table == SCORERS:
        siblings(name)  # raises for a name that the shard could not read
        return HOME_SHARD
    if table in (DECISION, WAITING):
        return route_of_decision(name)
    if table == OUTBOX:
        return route_of(decode_letter(value).user)
    return route_of_tombstone(name) if table == TOMBSTONE else route_of(name)
