"""A worker with no broker: the learning agent reads the journal from SQLite, through a channel."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from ..models.model import Model
from .agents import add_learning_agent
from .kafka.faust_internals import LocalApp, running
from .sqlite import SqliteStore
from .worker import Worker


@asynccontextmanager
async def embedded_worker(model: Model, folder: Path) -> AsyncIterator[Worker]:
    with closing(SqliteStore(folder, model.config.retention.seconds("logs"))) as store:
        worker = Worker(model, store, token=None)
        store.on_commit = worker.follow
        app = LocalApp()
        journal = app.channel()
        add_learning_agent(app, journal, worker)
        worker.spawn(store.keep_tidy())
        worker.intake_through = lambda: {"http": time.time()}
        worker.spawn(worker.tick())
        async with running(app, worker):
            worker.spawn(_learn(store, journal, worker))
            yield worker


async def _learn(store: SqliteStore, journal: Any, worker: Worker) -> None:
    await worker.follow(0, await store.shared())
    worker.tables_loaded.set()
    worker.learner.assign({0})
    worker.joined = True
    while True:
        await store.appended.wait()
        store.appended.clear()
        while not worker.learner.positions():  # noqa: ASYNC110 - the shard is being restored
            await asyncio.sleep(0.02)
        while (position := worker.learner.positions().get(0)) is not None and position < store.end:
            batch = store.read(position)
            await journal.put(batch)
            await batch.done
