"""Loads files into a running service."""

import hashlib
from collections.abc import Iterator

import msgspec

from ..client.http import HttpClient
from ..schemas import events, limits
from ..schemas.errors import InvalidInput
from .formats.lines import Line
from .formats.reader import Problems

_BATCH_EVENTS = 4000
_BATCH_BYTES = 2 * 1024 * 1024


class Report(msgspec.Struct):
    accepted: int
    rejected: int
    problems: list[str]


async def import_lines(lines: Iterator[Line], client: HttpClient, problems: Problems) -> Report:
    """Each batch is learned before the next is sent, so an import cannot bury live events under a backlog."""
    accepted = 0
    for batch in _batches(lines, problems):
        receipt = await client.publish([line.raw for line in batch], wait=True, imported=True)
        accepted += receipt.accepted
        for rejection in receipt.rejected:
            problems.add(batch[rejection.index].place, rejection.reason)
    return Report(accepted, problems.count, problems.first)


def _batches(lines: Iterator[Line], problems: Problems) -> Iterator[list[Line]]:
    """Gives feedback an id if it has none, so that a retry or a second run counts nothing twice.

    A list starts a new batch if items came before it, since its features need them in the catalogue.
    """
    batch: list[Line] = []
    size, has_items, so_far = 0, False, hashlib.blake2b(digest_size=12)
    for place, raw in lines:
        so_far.update(raw)
        try:
            event = events.decode_event(raw)
            if event.id is None and isinstance(event, events.Impression | events.Interaction):
                # The same feedback on a decision is a repeat. The same play without one is another play.
                own = so_far if event.decision is None else hashlib.blake2b(raw, digest_size=12)
                event.id = own.hexdigest()
            raw = msgspec.json.encode(event)
        except InvalidInput as error:
            if len(raw) > limits.EVENT_BYTES:
                problems.add(place, str(error))
                continue
            event, raw = None, b" ".join(raw.splitlines())  # the service rejects it, and keeps a dead letter
        is_list = isinstance(event, events.Impression) and event.ranked is not None
        if len(batch) >= _BATCH_EVENTS or size > _BATCH_BYTES or (is_list and has_items):
            yield batch
            batch, size, has_items = [], 0, False
        batch.append(Line(place, raw))
        size, has_items = size + len(raw), has_items or isinstance(event, events.Item)
    if batch:
        yield batch
