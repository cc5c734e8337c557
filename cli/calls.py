"""Calls from a command to a running service."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..client.http import HttpClient
from ..web.access import ADMIN_TOKEN, TOKEN

T = TypeVar("T")


def call(url: str, work: Callable[[HttpClient], Awaitable[T]], admin: bool = False, **options: float) -> T:
    """The administrator's token also serves where the other would."""
    token = os.environ.get(ADMIN_TOKEN) if admin else os.environ.get(TOKEN) or os.environ.get(ADMIN_TOKEN)

    async def run() -> T:
        async with HttpClient(url, token, **options) as client:
            return await work(client)

    return asyncio.run(run())
