"""The request and response topics. They have their own consumer, so no backlog of events delays an answer."""

import asyncio
import logging
import time
from typing import Any

import msgspec
from aiokafka.errors import KafkaError

from ...schemas.errors import DECODE_ERRORS, InvalidInput, explain, unknown
from ...schemas.requests import REQUEST_TYPES
from ...schemas.values import Id, parse_id
from ..checkpoint import StoreError
from ..store import Batch, Message
from ..worker import Unavailable, Worker
from .clients import SESSION_TIMEOUT_S, Sender, consumer, discard
from .topics import MESSAGE_BYTES, Topics

log = logging.getLogger(__name__)

_STALE_AFTER_S = 300
_REQUESTS_PER_BATCH = 128


class _Envelope(msgspec.Struct):
    id: Id
    type: Any = None


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


class Requests:
    def __init__(self, topics: Topics, worker: Worker) -> None:
        self._topics = topics
        self._worker = worker
        self._sender = Sender(topics)

    async def feed(self, channel: Any) -> None:
        """Puts batches of requests on the ranking agent's channel, from the time that this worker is ready."""
        while self._worker.unready():  # noqa: ASYNC110 - readiness has no single event
            await asyncio.sleep(0.05)
        topics = self._topics
        reader = consumer(
            topics,
            topics["requests"],
            group_id=topics["ranking"],
            session_timeout_ms=SESSION_TIMEOUT_S * 1000,
            heartbeat_interval_ms=1000,
            auto_commit_interval_ms=1000,
        )
        try:
            await reader.start()
            while True:
                try:
                    fetched = await reader.getmany(timeout_ms=10_000, max_records=_REQUESTS_PER_BATCH)
                except KafkaError as error:
                    log.warning("cannot read requests: %r", error)
                    await asyncio.sleep(1)
                    continue
                if messages := [message for messages in fetched.values() for message in messages]:
                    batch = Batch(topics["requests"], 0, 0, len(messages), messages)
                    await channel.put(batch)
                    await batch.done
        finally:
            await discard(reader)
            await self._sender.close()

    async def respond(self, batch: Batch) -> None:
        with self._worker.pace:
            await self._send(await asyncio.gather(*map(self._response, batch.messages)))
        batch.finish(True)

    async def _send(self, responses: list[tuple[bytes | None, bytes]]) -> None:
        try:
            async with self._sender.producer() as producer:
                topic = self._topics["responses"]
                await asyncio.gather(*[await producer.send(topic, body, key) for key, body in responses])
        except StoreError as error:
            log.warning("%d responses may be lost: %s", len(responses), error)

    async def _response(self, message: Message) -> tuple[bytes | None, bytes]:
        key = request_id = None
        try:
            envelope = _envelope(message.value or b"")
            key, request_id = parse_id(envelope.id, "id").encode(), envelope.id
            if not isinstance(envelope.type, str) or envelope.type not in REQUEST_TYPES:
                raise unknown("request type", str(envelope.type), REQUEST_TYPES)
            if 0 < message.timestamp / 1000 < time.time() - _STALE_AFTER_S:
                raise Unavailable(f"the request waited for more than {_STALE_AFTER_S} seconds; send it again")
            answer = await self._worker.answer(envelope.type, message.value or b"")
            if len(answer) > MESSAGE_BYTES - 4096:
                raise InvalidInput(f"the answer takes {len(answer)} bytes; ask for fewer items or `fields`")
        except (InvalidInput, Unavailable) as error:
            answer = msgspec.json.encode({"error": str(error)})
        return key, b'{"id":%b,%b' % (msgspec.json.encode(request_id), answer[1:])


def _envelope(raw: bytes) -> _Envelope:
    try:
        return _decode_envelope(raw)
    except DECODE_ERRORS as error:
        raise explain(error, ()) from None
