"""Reads the shared part of every shard's checkpoints into this worker's tables."""

from aiokafka import TopicPartition

from ..checkpoint import PROGRESS, Changes
from ..worker import Worker
from .clients import consumer, discard
from .topics import Topics


async def follow_tables(topics: Topics, worker: Worker) -> None:
    partitions = [TopicPartition(topics["tables"], shard) for shard in range(topics.settings.partitions)]
    reader = consumer(topics)
    try:
        await reader.start()
        reader.assign(partitions)
        unread = await reader.end_offsets(partitions)
        pending: dict[int, Changes] = {partition.partition: {} for partition in partitions}
        while True:
            if not worker.tables_loaded.is_set():
                unread = {part: end for part, end in unread.items() if await reader.position(part) < end}
                if not unread:
                    worker.tables_loaded.set()
            fetched = await reader.getmany(timeout_ms=50 if unread else 10_000, max_records=4096)
            for (_, shard), records in fetched.items():
                # A checkpoint ends with its progress. Of several, only the latest value of each key matters.
                whole: Changes = {}
                for record in records:
                    key = (record.key or b"").decode()
                    pending[shard][key] = record.value
                    if key == PROGRESS:
                        whole |= pending[shard]
                        pending[shard] = {}
                if whole:
                    await worker.follow(shard, whole)
    finally:
        await discard(reader)
