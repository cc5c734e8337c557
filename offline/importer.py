"""Loads events into a running service, so that a retry or a second run counts nothing twice."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from ..client.http import HttpClient
from ..schemas import events, limits
from ..schemas.answers import Declared, Rejection
from ..schemas.errors import InvalidInput
from ..schemas.values import parse_time
from .formats.lines import Line
from .formats.reader import Log, Problems
from .formats.text import opened

_BATCH_EVENTS = 2000
_BATCH_BYTES = 2 * 1024 * 1024
_EVENTS_PER_MARK = 50_000
_WITHIN_FILE = re.compile(r"(:\d+|\[\d+\])$")


class Report(msgspec.Struct):
    """Of those `accepted`, the `skipped` ones were not sent, as an earlier run had loaded them."""

    accepted: int
    skipped: int
    rejected: int
    problems: list[str]


async def import_lines(
    lines: Iterable[Line],
    client: HttpClient,
    problems: Problems,
    name: str | None = None,
) -> Report:
    """Each batch is learned before the next is sent, so an import cannot bury live events under a backlog.

    The service remembers only so many ids, so it is also told how far the import of this `name` has come.
    """
    marked = await client.import_mark(name) if name else 0
    accepted = skipped = through = 0
    for batch in batched(lines, problems, done=marked):
        if batch.lines:
            receipt = await client.publish([line.raw for line in batch.lines], wait=True, imported=True)
            accepted += batch.settle(receipt.rejected, problems)
        skipped, through = skipped + batch.skipped, through + batch.skipped + len(batch.lines)
        if name and through >= marked + _EVENTS_PER_MARK:
            marked = await client.import_mark(name, through)
    return Report(accepted + skipped, skipped, problems.count, problems.first)


@dataclass
class Batch:
    lines: list[Line] = field(default_factory=list)
    skipped: int = 0
    size_bytes: int = 0
    has_items: bool = False

    def settle(self, rejections: list[Rejection], problems: Problems) -> int:
        """Returns how many were accepted."""
        for rejection in rejections:
            problems.add(self.lines[rejection.index].place, rejection.reason)
        return len(self.lines) - len(rejections)


def batched(lines: Iterable[Line], problems: Problems, done: int = 0) -> Iterator[Batch]:
    """Feedback among the first `done` is skipped. A list follows no item, as its features need it in the catalogue."""
    batch = Batch()
    for number, (line, event) in enumerate(_identified(lines, problems)):
        is_full = len(batch.lines) + batch.skipped >= _BATCH_EVENTS or batch.size_bytes >= _BATCH_BYTES
        if is_full or (batch.has_items and isinstance(event, events.Impression) and event.ranked is not None):
            yield batch
            batch = Batch()
        if number < done and isinstance(event, events.Impression | events.Interaction):
            batch.skipped += 1
        else:
            batch.lines.append(line)
            batch.size_bytes += len(line.raw)
            batch.has_items |= isinstance(event, events.Item)
    yield batch


def name_of(log: Log, declared: Declared) -> str | None:
    """The same for the same files, read in the same way for the same service. A pipe has none."""
    digest = hashlib.sha256(msgspec.json.encode([log.reading, declared]))
    for path in log.paths:
        if not path.is_file():
            return None
        with opened(path, lambda _: None) as file:
            digest.update(log.format_of(path).encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def _identified(lines: Iterable[Line], problems: Problems) -> Iterator[tuple[Line, events.Event | None]]:
    """Feedback with no id gets one from what it says, so that it has the same in an export that overlaps.

    The same feedback on a decision is a repeat. The same play without one is another play: it is numbered among
    those of its file and moment or, with no time, named by all that came before.
    """
    so_far, moment, plays = hashlib.blake2b(digest_size=12), None, Counter[int]()
    for place, raw in lines:
        try:
            event = events.decode_event(raw)
            if event.id is None and isinstance(event, events.Impression | events.Interaction):
                event.time = None if event.time is None else parse_time(event.time)
                so_far.update(content := msgspec.json.encode(event))
                own, is_play = hashlib.blake2b(content, digest_size=12).hexdigest(), event.decision is None
                if is_play and event.time is None:
                    own = so_far.hexdigest()
                elif is_play:
                    moment, plays = event.time, plays if event.time == moment else Counter[int]()
                    plays[same := hash((own, _WITHIN_FILE.sub("", place)))] += 1
                    own += f"-{plays[same]}"
                event.id = own
            yield Line(place, msgspec.json.encode(event)), event
        except InvalidInput as error:
            if len(raw) > limits.EVENT_BYTES:
                problems.add(place, str(error))
            else:
                yield Line(place, b" ".join(raw.splitlines())), None  # the service rejects it, and keeps a dead letter
