"""aiokafka's producers and consumers, set up so that nothing is lost or read before it is committed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import IllegalOperation, KafkaError

from ..checkpoint import StoreError
from .topics import MESSAGE_BYTES, Topics

SESSION_TIMEOUT_S = 10
FETCH_WAIT_MS = 100
_BATCH_BYTES = 512 * 1024


@contextlib.asynccontextmanager
async def storing(deadline_s: float | None) -> AsyncIterator[None]:
    """Turns any failure of Kafka, or its silence, into a `StoreError`."""
    try:
        async with asyncio.timeout(deadline_s):
            yield
    # aiokafka asserts when a partition is missing from its metadata, or a transaction is in an unexpected state.
    except (KafkaError, OSError, AssertionError, IllegalOperation) as error:
        raise StoreError(repr(error)) from error


async def started_producer(topics: Topics, transactional_id: str | None = None) -> AIOKafkaProducer:
    """Starting a transactional producer fences every earlier one with its id, and aborts what they left open."""
    producer = AIOKafkaProducer(
        bootstrap_servers=topics.servers,  # type: ignore[arg-type]
        client_id="shelfwise",
        enable_idempotence=True,
        transactional_id=transactional_id,
        transaction_timeout_ms=3 * SESSION_TIMEOUT_S * 1000,
        request_timeout_ms=SESSION_TIMEOUT_S * 1000,
        max_request_size=MESSAGE_BYTES - 1024,
        max_batch_size=_BATCH_BYTES,
        **topics.security.client_options(),
    )
    try:
        await producer.start()
    except BaseException:
        await discard(producer)
        raise
    return producer


async def discard(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """Stops a client without waiting long for a broker that may be gone."""
    with contextlib.suppress(StoreError):
        async with storing(2):
            await client.stop()


def consumer(topics: Topics, *subscribed: str, **options: Any) -> AIOKafkaConsumer:
    return AIOKafkaConsumer(
        *subscribed,
        bootstrap_servers=topics.servers,  # type: ignore[arg-type]
        client_id="shelfwise",
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        max_partition_fetch_bytes=MESSAGE_BYTES,
        **topics.security.client_options(),
        **options,
    )


async def send_all(
    producer: AIOKafkaProducer, topic: str, partition: int, records: Iterable[tuple[str | None, bytes | None]]
) -> list[asyncio.Future[Any]]:
    """Queues records in order, in whole batches, and returns a future for each batch."""
    sent, batch = [], producer.create_batch()
    for name, value in records:
        key = None if name is None else name.encode()
        if batch.append(timestamp=None, key=key, value=value) is None:
            sent.append(await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
            batch.append(timestamp=None, key=key, value=value)  # an empty batch takes a record of any size
    if batch.record_count():
        sent.append(await producer.send_batch(batch, topic, partition=partition))
    return sent


class Sender:
    """A producer that is replaced after any failure, since its sequence numbers are then in doubt."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._producer: AIOKafkaProducer | None = None

    @contextlib.asynccontextmanager
    async def producer(self) -> AsyncIterator[AIOKafkaProducer]:
        try:
            async with storing(SESSION_TIMEOUT_S):
                self._producer = self._producer or await started_producer(self._topics)
                yield self._producer
        except StoreError:
            await self.close()
            raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await discard(producer)
