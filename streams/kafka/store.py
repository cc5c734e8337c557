"""The journal and the checkpoints on Kafka. A checkpoint is one transaction, with one id for each shard."""

import asyncio
import contextlib
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from ..checkpoint import PROGRESS, Checkpoint, Records, StoreError, decode_progress, fold
from ..store import OutputLog
from .clients import SESSION_TIMEOUT_S, Sender, consumer, discard, send_all, started_producer, storing
from .topics import Topics

_STEP_DEADLINE_S = 3 * SESSION_TIMEOUT_S


class KafkaStore:
    """`rejoin` makes this worker join its group again, and returns when it has."""

    def __init__(self, topics: Topics, sources: list[str], rejoin: Callable[[], Awaitable[None]]) -> None:
        self.partitions = topics.settings.partitions
        self.sources = sources
        self._topics = topics
        self._rejoin = rejoin
        self._journal, self._express = Sender(topics), Sender(topics)

    async def append(self, messages: dict[int, bytes]) -> dict[int, int]:
        return await self._append(self._journal, messages)

    async def append_express(self, messages: dict[int, bytes]) -> dict[int, int]:
        """On a connection of its own."""
        return await self._append(self._express, messages)

    async def _append(self, sender: Sender, messages: dict[int, bytes]) -> dict[int, int]:
        async with sender.producer() as producer:
            topic = self._topics["journal"]
            sent = [await producer.send(topic, message, partition=shard) for shard, message in messages.items()]
            return {record.partition: record.offset for record in await asyncio.gather(*sent)}

    async def lease(self, shard: int) -> "_KafkaLease":
        async with storing(_STEP_DEADLINE_S):
            producer = await started_producer(self._topics, self._topics[f"shard-{shard}"])
        try:
            return _KafkaLease(self._topics, shard, producer, *await self._restore(shard))
        except BaseException:
            await discard(producer)
            raise

    async def _restore(self, shard: int) -> tuple[Records, int]:
        stored = Records()
        async with self._reading(shard) as (reader, ends, journal_end):
            for log, end in ends.items():
                async for records in _up_to(reader, log, end):
                    for record in records:
                        fold(stored, record.key.decode(), record.value)
        return stored, journal_end

    async def snapshot(self, shard: int, checkpoint: int) -> Records:
        """Both topics are read to the same checkpoint, whose progress is its last record in each."""
        stored = Records()
        async with self._reading(shard) as (reader, ends, _):
            for log in ends if checkpoint else ():
                reached = 0
                async with contextlib.aclosing(_up_to(reader, log, math.inf)) as batches:
                    while reached < checkpoint:
                        for record in await anext(batches):
                            fold(stored, key := record.key.decode(), record.value)
                            reached = decode_progress(record.value, self.partitions).number if key == PROGRESS else 0
                            if reached >= checkpoint:
                                break
                if reached > checkpoint:
                    raise StoreError("compaction overtook the backup; try again")
        return stored

    @contextlib.asynccontextmanager
    async def _reading(self, shard: int) -> AsyncIterator[tuple[AIOKafkaConsumer, dict[TopicPartition, int], int]]:
        """A reader of the shard's checkpoints, where each of their topics ends, and where its journal does."""
        reader = consumer(self._topics, fetch_max_wait_ms=10)
        journal, *logs = (TopicPartition(self._topics[name], shard) for name in ("journal", "state", "tables"))
        try:
            async with storing(_STEP_DEADLINE_S):
                await reader.start()
                ends = await reader.end_offsets([journal, *logs])
                reader.assign(logs)
            yield reader, {log: ends[log] for log in logs}, ends[journal]
        finally:
            await discard(reader)

    async def records(
        self, log: OutputLog, since: float, shard: int | None = None
    ) -> AsyncGenerator[list[bytes], None]:
        """Partition after partition."""
        reader, topic = consumer(self._topics, fetch_max_wait_ms=10), self._topics[log]
        try:
            async with self._journal.producer() as producer:
                parts = [TopicPartition(topic, number) for number in sorted(await producer.partitions_for(topic))]
            parts = parts if shard is None else [parts[shard % len(parts)]]
            async with storing(_STEP_DEADLINE_S):
                await reader.start()
                ends = await reader.end_offsets(parts)
                starts = await reader.offsets_for_times(dict.fromkeys(parts, int(1000 * since)))
            for part in filter(starts.get, parts):
                reader.assign([part])
                reader.seek(part, starts[part].offset)  # type: ignore[union-attr]
                async for records in _up_to(reader, part, ends[part]):
                    yield [record.value for record in records if record.value]
        finally:
            await discard(reader)

    async def recover(self) -> None:
        """Fencing goes to the last caller, so a worker must not take a shard back unless the group still agrees."""
        await asyncio.sleep(0.5)
        await self._rejoin()

    async def close(self) -> None:
        await asyncio.gather(self._journal.close(), self._express.close())


async def _up_to(reader: AIOKafkaConsumer, log: TopicPartition, end: float) -> AsyncGenerator[list[Any], None]:
    """Goes by position, since compaction and transaction markers leave offsets that hold no record."""
    async with storing(_STEP_DEADLINE_S):
        position = await reader.position(log)
    while position < end:
        before, records = position, []
        async with storing(_STEP_DEADLINE_S):
            while position == before:
                records += (await reader.getmany(log, timeout_ms=20, max_records=4096)).get(log, ())
                position = await reader.position(log)
        yield records
        await asyncio.sleep(0)


class _KafkaLease:
    def __init__(
        self, topics: Topics, shard: int, producer: AIOKafkaProducer, stored: Records, journal_end: int
    ) -> None:
        self.stored = stored
        self.journal_end = journal_end
        self._topics = topics
        self._shard = shard
        self._producer = producer

    async def commit(self, checkpoint: Checkpoint) -> None:
        producer, sent = self._producer, []
        parts = {
            "state": checkpoint.private.items(),
            "tables": checkpoint.shared.items(),
            "outcomes": checkpoint.outcomes,
            "audiences": checkpoint.audiences,
            "dead-letters": [(None, letter) for letter in checkpoint.dead_letters],
        }
        async with storing(_STEP_DEADLINE_S):
            await producer.begin_transaction()
            for name, records in parts.items():
                if records:
                    topic = self._topics[name]
                    partition = self._shard % len(await producer.partitions_for(topic))
                    sent += await send_all(producer, topic, partition, records)
            await asyncio.gather(*sent)  # aiokafka would commit even after a failed send
            await producer.commit_transaction()

    async def release(self) -> None:
        await discard(self._producer)
