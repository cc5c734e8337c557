"""A worker behind its HTTP API."""

import asyncio
import gc
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from aiohttp import web
from threadpoolctl import threadpool_limits

from ..schemas.errors import InvalidInput
from ..streams.worker import Worker
from .access import Access
from .api import build_app

_COLLECTIONS = 3000, 3, 1000  # short ones, and seldom a full one, which walks every open decision
_THREAD_TURN_S = 0.0005  # an answer waits this long for Kafka's reading thread, after each system call


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise InvalidInput(f"cannot listen on {host}:{port}: {error}") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(
    starting: AbstractAsyncContextManager[Worker], listener: socket.socket, access: Access, is_demo: bool = False
) -> AsyncIterator[Worker]:
    """Yields as soon as it listens, which is before the worker is ready."""
    # The matrices are small, so BLAS threads only spin; and the collector need not walk start-up objects again.
    with threadpool_limits(1):
        async with starting as worker:
            gc.freeze()
            gc.set_threshold(*_COLLECTIONS)
            sys.setswitchinterval(_THREAD_TURN_S)
            runner = web.AppRunner(build_app(worker, access, is_demo), access_log=None, shutdown_timeout=5)
            await runner.setup()
            try:
                await web.SockSite(runner, listener, backlog=1024).start()
                yield worker
            finally:
                await runner.cleanup()


async def until_failure(worker: Worker, *work: asyncio.Task[Any]) -> None:
    """Waits for any of `work`, unless the worker fails first, in which case it raises what went wrong."""
    try:
        done, _ = await asyncio.wait([*work, worker.failure], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in work:
            task.cancel()
    for finished in done:
        finished.result()
