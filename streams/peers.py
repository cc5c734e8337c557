"""Passes a request to the worker that owns its user: one hop, with a deadline."""

import aiohttp
from yarl import URL

from ..schemas.errors import InvalidInput

FORWARDED = "Shelfwise-Forwarded"
_DEADLINE = aiohttp.ClientTimeout(total=0.5)


class Peers:
    def __init__(self, token: str | None) -> None:
        headers = {FORWARDED: "1", "Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        self.owners: dict[int, str] = {}
        """The address of the worker that owns each shard, unless it is this one."""
        self._session = aiohttp.ClientSession(headers=headers, timeout=_DEADLINE)

    async def ask(self, shard: int, kind: str, request: bytes) -> bytes | None:
        """The owner's answer, or None if it is away."""
        if (owner := self.owners.get(shard)) is None:
            return None
        try:
            async with self._session.post(f"{owner}/v1/{kind}", data=request, allow_redirects=False) as response:
                if response.status == 400:
                    raise InvalidInput((await response.json())["error"])
                return await response.read() if response.status == 200 else None
        except (aiohttp.ClientError, TimeoutError):
            return None

    async def ask_as_admin(
        self, owner: str, path: str, body: bytes, token: str | None, deadline_s: float
    ) -> bytes | None:
        answer = await self.pass_on("POST", owner + path, body, token, deadline_s)
        return answer[1] if answer and answer[0] == 200 else None

    async def pass_on(
        self, method: str, url: str, body: bytes, token: str | None, deadline_s: float
    ) -> tuple[int, bytes] | None:
        """The status and the answer, or None if that worker is away. `url` is already encoded."""
        headers = {"Content-Type": "application/octet-stream"} | ({"Authorization": f"Bearer {token}"} if token else {})
        options = {"headers": headers, "timeout": aiohttp.ClientTimeout(total=deadline_s), "allow_redirects": False}
        try:
            async with self._session.request(method, URL(url, encoded=True), data=body, **options) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError):
            return None

    async def close(self) -> None:
        await self._session.close()
