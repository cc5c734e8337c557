"""What an administrator asks of the whole service, through any one worker."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import count

from ..models.decision import route_of
from ..schemas.errors import InvalidInput
from ..schemas.operations import Controls, Undone, UndoRequest
from ..schemas.values import parse_time
from .backup import MAGIC, Keyed, Part, by_shard, frame, grouped, unpack
from .buckets import covering
from .checkpoint import OUTBOX, IncompatibleStore, StoreError
from .entries import Control, Entry, Erase, Fact, Marked, Restored
from .model_parts import HOME_SHARD, in_parts
from .outbox import Address, has_applied
from .store import OutputLog
from .worker import Unavailable, Worker

_MOST_UNDOS = 50


async def erase(worker: Worker, user: str) -> None:
    """Returns once the user and their aliases are gone from every shard."""
    await _commit(worker, {route_of(user) % worker.store.partitions: [Erase(user, time.time())]})
    await worker.until_letters_arrive()


async def backup(worker: Worker) -> AsyncGenerator[bytes, None]:
    """Holds every event that was acknowledged before the call. The service goes on meanwhile."""
    await _commit(worker, {shard: [] for shard in range(worker.store.partitions)})
    cut, name, numbers = list(worker.tables.progress), uuid.uuid4().hex, count()
    yield MAGIC
    for shard, progress in enumerate(cut):
        try:
            stored = await worker.store.snapshot(shard, progress.number)
        except StoreError as error:
            raise Unavailable(f"cannot read shard {shard}: {error}") from None
        letters: Keyed = [
            (OUTBOX + key, letter)
            for key, letter in stored.get(OUTBOX, {}).items()
            if not has_applied(cut[Address.of(key).shard], shard, Address.of(key).number)
        ]
        for records in (*grouped(stored), *([letter] for letter in letters)):
            yield await asyncio.to_thread(frame, Part(name, next(numbers), shard, records))
    yield frame(Part(name, next(numbers), 0, [], last=True))


async def restore(worker: Worker, packed: bytes, merge: bool) -> None:
    """Takes one part of a backup. Parts come in order, and any may come again."""
    try:
        part = unpack(packed)
    except IncompatibleStore as error:
        raise InvalidInput(str(error)) from None
    partitions, progress = worker.store.partitions, worker.tables.progress
    shards = by_shard(part, partitions)
    if not any(part.backup in one.restored for one in progress):
        await _commit(worker, {shard: [] for shard in range(partitions)})  # so that `progress` is up to date
    if not any(part.backup in one.restored for one in progress):
        if part.number:
            raise InvalidInput(f"this is part {part.number} of a backup whose first part has not been restored")
        if not merge and any(one.ledger.received or one.restored for one in progress):
            raise InvalidInput(
                "this service already holds data, and a restore would count twice what the backup also holds; "
                "restore into a new service, or give --merge if the two have no event in common"
            )
    if shards or part.number == 0:
        targets = range(partitions) if part.number == 0 else shards
        await _commit(worker, {one: [Restored(part.backup, part.number, shards.get(one, []))] for one in targets})


async def records(worker: Worker, log: OutputLog, since: float) -> AsyncGenerator[bytes, None]:
    """As JSON Lines."""
    try:
        async with aclosing(worker.store.records(log, since)) as batches:
            async for batch in batches:
                yield b"".join(record + b"\n" for record in batch)
    except StoreError as error:
        raise Unavailable(f"cannot read the {log}: {error}") from None


async def publish_model(worker: Worker, packed: bytes) -> None:
    """Returns once this worker serves it. The others follow within a second."""
    version = worker.model.scoring.check(packed).version
    await _commit(worker, {HOME_SHARD: [*in_parts(packed)]})
    if worker.model.scoring.status().version != version:
        raise InvalidInput("another model was published at the same time, and is the one being served")


async def control(worker: Worker, order: Control) -> Controls:
    """Returns once every shard obeys it."""
    await _commit(worker, {shard: [order] for shard in range(worker.store.partitions)})
    return worker.tables.total().controls


async def undo(worker: Worker, request: UndoRequest) -> Undone:
    worker.require_tables()
    start, end, controls = (
        parse_time(request.start, "from"),
        parse_time(request.end, "to"),
        worker.tables.total().controls,
    )
    if request.take_back:
        if not (ranges := [one for one in controls.undone if one.start < end and start < one.end]):
            raise InvalidInput("no undo touches that range; `shelfwise status` lists them")
    elif (ranges := [covering(start, end, time.time())])[0] not in controls.undone and len(
        controls.undone
    ) >= _MOST_UNDOS:
        raise InvalidInput(f"{_MOST_UNDOS} ranges are undone, which is the limit; take some back, and undo one wider")
    if not request.dry_run:
        controls = await control(worker, Control("take back" if request.take_back else "undo", ranges))
    return Undone(ranges, controls)


async def mark_import(worker: Worker, name: str, events: int) -> None:
    await _commit(worker, {HOME_SHARD: [Marked(name, events)]})


def import_mark(worker: Worker, name: str) -> int:
    worker.require_tables()
    return max(progress.imports.get(name, 0) for progress in worker.tables.progress)


async def _commit(worker: Worker, facts: dict[int, list[Fact]]) -> None:
    worker.require_tables()
    await worker.append({shard: Entry(time.time(), some, urgent=True) for shard, some in facts.items()}, wait=True)
