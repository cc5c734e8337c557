"""Events and requests over Kafka's topics."""

import asyncio
import contextlib
import uuid
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from ..schemas import events
from ..schemas.answers import Receipt, Shelf, Shelves
from ..schemas.requests import PageRequest, RankRequest
from ..schemas.topics import EVENT_TOPICS
from .errors import Refused, Unreachable
from .retries import patiently

T = TypeVar("T")

_MESSAGE_BYTES = 4 * 1024 * 1024


class _Envelope(msgspec.Struct):
    error: str | None = None


class KafkaLink:
    """`options` go to aiokafka's producer and consumer alike, such as those for TLS and SASL."""

    def __init__(self, broker: str, prefix: str, patience_s: float, options: dict[str, Any]) -> None:
        self._broker, self._prefix, self._patience_s = broker, prefix, patience_s
        self._options: dict[str, Any] = {
            "bootstrap_servers": broker.split(","),
            "client_id": "shelfwise-client",
            **options,
        }
        self._producer: AIOKafkaProducer | None = None
        self._listener: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._asked: dict[bytes, asyncio.Future[bytes]] = {}

    async def publish(self, raws: Sequence[bytes], wait: bool = False) -> Receipt:
        """The service judges them later, and writes what it rejects to its dead letters."""
        if wait:
            raise Refused("over Kafka, nothing says when an event has been learned; `wait` needs HTTP")
        records = [(EVENT_TOPICS[type(events.decode_event(raw))], None, raw) for raw in raws]
        await patiently(lambda: self._send(records), self._patience_s)
        return Receipt(len(raws), [])

    async def rank(self, request: RankRequest) -> Shelf:
        return await self._ask(request, Shelf)

    async def page(self, request: PageRequest) -> list[Shelf]:
        return (await self._ask(request, Shelves)).shelves

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.gather(self._listener, return_exceptions=True)
        await self._discard(self._producer)

    async def _ask(self, request: RankRequest | PageRequest, shape: type[T]) -> T:
        request.id = uuid.uuid4().hex
        key, answer = request.id.encode(), asyncio.Future[bytes]()
        await patiently(self._listen, self._patience_s)
        self._asked[key] = answer
        try:
            await patiently(lambda: self._send([("requests", key, msgspec.json.encode(request))]), self._patience_s)
            if error := msgspec.json.decode(await answer, type=_Envelope).error:
                raise Refused(error)
            return msgspec.json.decode(answer.result(), type=shape)
        finally:
            del self._asked[key]

    async def _send(self, records: Sequence[tuple[str, bytes | None, bytes]]) -> None:
        producer = None
        try:
            async with self._starting:
                if (producer := self._producer) is None:
                    producer = AIOKafkaProducer(enable_idempotence=True, request_timeout_ms=10_000, **self._options)
                    await producer.start()
                    self._producer = producer
            sent = [await producer.send(f"{self._prefix}.{topic}", value, key) for topic, key, value in records]
            for failure in filter(
                lambda one: isinstance(one, Exception), await asyncio.gather(*sent, return_exceptions=True)
            ):
                raise failure
        except KafkaError as error:
            await self._discard(producer)  # its sequence numbers are in doubt
            raise self._explained(error) from None

    async def _listen(self) -> None:
        """From the end of the responses, and before the first request, so that no answer is missed."""
        topic = f"{self._prefix}.responses"
        async with self._starting:
            if self._listener and not self._listener.done():
                return
            reader = AIOKafkaConsumer(topic, max_partition_fetch_bytes=_MESSAGE_BYTES, **self._options)
            try:
                await reader.start()
                if not (numbers := reader.partitions_for_topic(topic)):
                    raise Unreachable(f"Kafka at {self._broker} has no topic {topic}; check the prefix")
                await asyncio.gather(*(reader.position(TopicPartition(topic, number)) for number in numbers))
            except BaseException as error:
                await reader.stop()
                raise self._explained(error) if isinstance(error, KafkaError) else error from None
            self._listener = asyncio.create_task(self._match(reader))

    async def _match(self, reader: AIOKafkaConsumer) -> None:
        try:
            async for record in reader:
                if (answer := self._asked.get(record.key or b"")) and not answer.done():  # it may come twice
                    answer.set_result(record.value or b"")
        finally:
            await reader.stop()

    async def _discard(self, producer: AIOKafkaProducer | None) -> None:
        self._producer = None if producer is self._producer else self._producer
        if producer:
            with contextlib.suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(producer.stop(), 2)

    def _explained(self, error: KafkaError) -> Exception:
        kind = Refused if isinstance(error, TopicAuthorizationFailedError) else Unreachable
        return kind(f"Kafka at {self._broker}: {error!r}")
