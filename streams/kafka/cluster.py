"""A worker on Kafka: one member of a group that shares out the shards and the input partitions."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from faust.types import TP

from ...models.model import Model
from ...schemas.errors import InvalidInput
from ..agents import add_intake_agent, add_learning_agent, add_ranking_agent
from ..worker import Worker
from .faust_internals import KafkaApp, running
from .follower import follow_tables
from .reading import Positions
from .requests import Requests
from .store import KafkaStore
from .topics import ADMIN_ERRORS, INPUTS, Topics

log = logging.getLogger(__name__)

_PROBE_S = 2.0  # so that an idle worker's readiness notices a lost broker


class _Membership:
    """Hands the journal partitions that Faust assigns to the learner, outside the rebalance."""

    def __init__(self, app: KafkaApp, journal: str) -> None:
        self._app = app
        self._journal = journal
        self._shards: set[int] = set()
        self._assigned = asyncio.Event()
        self._adopted = asyncio.Event()
        self._rejoining = False
        app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]

    async def _on_assigned(self, _: Any, assigned: set[TP], **__: Any) -> None:
        self._shards = {tp.partition for tp in assigned if tp.topic == self._journal}
        self._assigned.set()

    async def run(self, worker: Worker) -> None:
        await worker.tables_loaded.wait()  # a logged list's features need the catalogue
        while True:
            await self._assigned.wait()
            self._assigned.clear()
            log.info("this worker owns the shards %s", sorted(self._shards))
            worker.peers.owners = self._app.other_owners(self._journal)
            worker.learner.assign(self._shards)
            worker.joined, self._rejoining = True, False
            self._adopted.set()
            self._adopted.clear()

    async def rejoin(self) -> None:
        if not self._rejoining:
            self._rejoining = True
            await self._app.request_rejoin()
        await self._adopted.wait()


@asynccontextmanager
async def kafka_worker(model: Model, broker: str, url: str, token: str | None) -> AsyncIterator[Worker]:
    topics = Topics(broker, model.config)
    try:
        await asyncio.to_thread(topics.ensure)
        sources = await asyncio.to_thread(topics.sources)
    except ADMIN_ERRORS as error:
        raise InvalidInput(f"cannot use Kafka at {broker}: {error}") from None
    app = KafkaApp(topics, url)
    membership = _Membership(app, topics["journal"])
    store = KafkaStore(topics, list(sources.values()), membership.rejoin)
    worker = Worker(model, store, token, store.append_express)
    positions = app.reading = Positions(topics, worker.learner)
    requests, request_channel = Requests(topics, worker), app.channel()

    add_intake_agent(app, app.batches_of(*(topics[name] for name in INPUTS)), worker)
    add_learning_agent(app, app.batches_of(topics["journal"]), worker)
    add_ranking_agent(app, request_channel, requests.respond, worker)
    worker.spawn(follow_tables(topics, worker))
    worker.spawn(membership.run(worker))
    worker.spawn(requests.feed(request_channel))
    worker.intake_through = lambda: positions.through
    worker.spawn(worker.tick(_PROBE_S))
    try:
        async with running(app, worker):
            yield worker
    finally:
        await store.close()
