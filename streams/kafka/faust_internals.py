"""Every use of the private parts of Faust and aiokafka, which is why both are pinned exactly.

Faust keeps the group, assigns partitions and runs the agents. Its fetch loop is replaced by one that hands
each partition's fetch to an agent as a single event, and always reads from where a `Reading` says. A batch
that Faust drops in a rebalance, or that an agent fails to finish, is thus simply read again.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, Protocol

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from ..store import Batch
from ..worker import Worker
from .clients import FETCH_WAIT_MS, SESSION_TIMEOUT_S
from .topics import Topics

log = logging.getLogger(__name__)

_POLL_S = 0.2
_RECORDS_PER_ROUND = 2048  # their thread competes with answers while it unpacks them
_ROUND_S = 0.04  # the shortest: a round costs about 2 ms however little it brings


class Fetched(NamedTuple):
    """A partition's messages from `start` to `end`. At time `polled_at` it held none from offset `limit` on."""

    start: int
    end: int
    messages: list[Any]
    limit: int | None
    polled_at: float

    @property
    def has_more(self) -> bool:
        return self.limit is not None and self.end < self.limit


class Reading(Protocol):
    async def wanted(self, assigned: set[TP], generation: int) -> dict[TP, int | None]:
        """Where to read each partition; None for the group's committed offset. The rest are paused."""
        ...

    def batch(self, partition: TP, fetched: Fetched) -> Batch | None: ...

    def finished(self) -> dict[TP, int]:
        """The offsets that are safe to commit."""
        ...


class _Thread(driver.AIOKafkaConsumerThread):
    mundane_level = "debug"
    _assignment_read: Any = None
    _positions: dict[TP, int]

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        return consumer

    def _current_assignment(self) -> Any:
        state = self._ensure_consumer()._subscription
        return None if state.reassignment_in_progress or not state.subscription else state.subscription.assignment

    async def fetch(self, wanted: dict[TP, int | None], generation: int) -> dict[TP, Fetched]:
        consumer, assignment = self._ensure_consumer(), self._current_assignment()
        if assignment is None or consumer._coordinator.generation != generation:  # type: ignore[union-attr]
            await asyncio.sleep(_POLL_S / 4)
            return {}
        if assignment is not self._assignment_read:
            self._assignment_read, self._positions = assignment, {}
        partitions = {tp: TopicPartition(*tp) for tp in wanted if tp in assignment.tps}
        consumer.pause(*(assignment.tps - set(partitions.values())))
        consumer.resume(*(consumer.paused() & set(partitions.values())))
        starts, self._positions = self._positions, {}  # unknown, should this call fail
        for tp, partition in partitions.items():
            offset = wanted[tp]
            if offset is None:
                offset = await consumer.committed(partition)
            if offset is None:
                offset = (await consumer.beginning_offsets([partition]))[partition]
            if offset != starts.get(tp):
                consumer.seek(partition, offset)
                starts[tp] = offset
        with consumer._subscription.fetch_context():
            # `getmany` would wait out a rebalance, which in turn waits for this loop.
            records = await consumer._fetcher.fetched_records((), _POLL_S, _RECORDS_PER_ROUND)  # type: ignore[union-attr]
        ends = {tp: await consumer.position(partition) for tp, partition in partitions.items()}
        if self._current_assignment() is not assignment:
            return {}
        self._positions = ends
        return {
            tp: Fetched(
                starts[tp],
                ends[tp],
                records.get(partition, []),
                consumer.last_stable_offset(partition),
                (consumer.last_poll_timestamp(partition) or 0) / 1000,
            )
            for tp, partition in partitions.items()
        }

    async def commit_quietly(self, offsets: dict[TP, int]) -> None:
        """A commit that fails costs only some repeats, which shards drop. Faust would stop the worker."""
        consumer = self._ensure_consumer()
        assigned = {TopicPartition(*tp): offset for tp, offset in offsets.items() if tp in consumer.assignment()}
        if not assigned:
            return  # aiokafka refuses an empty commit
        with contextlib.suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(2):
                await consumer.commit(assigned)

    def request_rejoin(self) -> None:
        self._ensure_consumer()._coordinator.request_rejoin()  # type: ignore[union-attr]


class _Consumer(driver.Consumer):
    app: "KafkaApp"  # type: ignore[assignment]
    _thread: _Thread  # type: ignore[assignment]
    mundane_level = "debug"
    _last_commit: dict[TP, int] | None = None

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        while not (self.should_stop or fetcher.should_stop):
            if not self.flow_active:
                await self.wait(self.can_resume_flow)  # type: ignore[arg-type]
                continue
            try:
                await self._round()
            except (KafkaError, IllegalStateError) as error:
                log.warning("cannot read from Kafka: %r", error)
                await asyncio.sleep(0.5)
            except asyncio.CancelledError:
                if not fetcher.should_stop:  # Faust would take a stop during a rebalance for a crash
                    raise

    async def _round(self) -> None:
        reading, generation = self.app.reading, self.app.consumer_generation_id
        wanted = await reading.wanted(self.assignment(), generation)
        fetched = await self._thread.call_thread(self._thread.fetch, wanted, generation)
        next_round = self.loop.time() + _ROUND_S
        batches = {tp: batch for tp, part in fetched.items() if (batch := reading.batch(tp, part))}
        for tp, batch in batches.items():
            if self._still_in(generation):
                await self.callback(_message(tp, batch, generation))
        pending = {batch.done for batch in batches.values()}
        while pending and self._still_in(generation):  # in a rebalance, Faust drops events without a word
            _, pending = await asyncio.wait(pending, timeout=_POLL_S)
        for batch in batches.values():
            batch.finish(False)
        if not all(batch.done.result() for batch in batches.values()):
            await asyncio.sleep(_POLL_S)
        elif batches and not any(part.has_more for part in fetched.values()):
            await asyncio.sleep(max(0.0, next_round - self.loop.time()))

    def _still_in(self, generation: int) -> bool:
        return self.flow_active and generation == self.app.consumer_generation_id

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        if (offsets := self.app.reading.finished()) and offsets != self._last_commit:
            self._last_commit = offsets
            await self._thread.call_thread(self._thread.commit_quietly, offsets)
        return True

    async def perform_seek(self) -> None:
        """Each fetch seeks for itself."""

    def track_message(self, message: Any) -> None:
        """Progress is the `Reading`'s, so there is nothing to acknowledge."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's watchdog goes by acknowledgements."""


def _message(tp: TP, batch: Any, generation: int) -> ConsumerMessage:
    return ConsumerMessage(*tp, batch.start, 0, 0, [], None, batch, None, 0, 0, tp, generation_id=generation)


class _Transport(driver.Transport):
    Consumer = _Consumer


class _PassThrough(faust.Schema):
    def loads_key(self, app: Any, message: Any, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class _App(faust.App):
    mundane_level = "debug"

    logger = logging.getLogger("faust.app")

    def _create_directories(self) -> None:
        """There are no Faust tables to keep."""


class LocalApp(_App):
    """Agents on channels, with no broker."""

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
        enable_kafka = False

    def __init__(self) -> None:
        super().__init__("shelfwise", web_enabled=False, loop=asyncio.get_running_loop())

    async def on_started(self) -> None:
        self.flow_control.resume()


class KafkaApp(_App):
    """`url` is where other workers reach this one. Faust's own web routes stay off."""

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
        enable_kafka_producer = False

    reading: Reading

    def __init__(self, topics: Topics, url: str) -> None:
        super().__init__(
            topics["workers"],
            broker=[f"kafka://{server}" for server in topics.servers],
            broker_client_id="shelfwise",
            broker_credentials=topics.security.faust_credentials(),
            broker_session_timeout=SESSION_TIMEOUT_S,
            broker_rebalance_timeout=SESSION_TIMEOUT_S,
            broker_request_timeout=2 * SESSION_TIMEOUT_S,
            broker_heartbeat_interval=1,
            broker_commit_interval=1,
            canonical_url=url,
            consumer_max_fetch_size=256 * 1024,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            loop=asyncio.get_running_loop(),
        )

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)  # type: ignore[arg-type]

    def batches_of(self, *names: str) -> Any:
        return self.topic(*names, schema=_PassThrough(), acks=False)

    def other_owners(self, topic: str) -> dict[int, str]:
        return {
            partition: url.rstrip("/")
            for url, assigned in self.assignor.external_topics_metadata().items()  # type: ignore[attr-defined]
            if url != str(self.conf.canonical_url)
            for partition in assigned.get(topic, ())
        }

    async def request_rejoin(self) -> None:
        thread: _Thread = self.consumer._thread  # type: ignore[attr-defined]
        thread.thread_loop.call_soon_threadsafe(thread.request_rejoin)


@contextlib.asynccontextmanager
async def running(app: faust.App, worker: Worker) -> AsyncIterator[None]:
    """Runs the app beside the worker. If Faust crashes, the worker fails."""

    async def run() -> None:
        await app.start()
        await app._crashed.wait()
        raise app.crash_reason or RuntimeError("Faust stopped")

    worker.spawn(run())
    try:
        yield
    finally:
        await worker.stop()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                await app.stop()
