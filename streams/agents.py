"""The Faust agents. An event of theirs is a whole batch, which spares Faust's cost for each message."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

import faust

from .store import Batch
from .worker import Worker


def add_learning_agent(app: faust.App, journal: Any, worker: Worker) -> None:
    async def learn(batch: Batch) -> None:
        await worker.learner.learn(batch)
        batch.finish(True)

    _add_agent(app, "learning", journal, learn, worker)


def add_intake_agent(app: faust.App, inputs: Any, worker: Worker) -> None:
    _add_agent(app, "intake", inputs, worker.take_in, worker)


def add_ranking_agent(
    app: faust.App, requests: Any, respond: Callable[[Batch], Awaitable[None]], worker: Worker
) -> None:
    _add_agent(app, "ranking", requests, respond, worker)


def _add_agent(
    app: faust.App, name: str, channel: Any, handle: Callable[[Batch], Awaitable[None]], worker: Worker
) -> None:
    async def agent(batches: AsyncIterable[Batch]) -> None:
        async for batch in batches:
            try:
                await handle(batch)
            except Exception as error:
                worker.fail(error)  # Faust would skip the batch and go on
                await asyncio.Future()

    app.agent(channel, name=name)(agent)
