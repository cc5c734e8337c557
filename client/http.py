"""Calls a running service over HTTP, and tries again while it is away."""

from collections.abc import AsyncIterator, Sequence
from types import TracebackType
from typing import Self, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
import yarl

from ..schemas.answers import (
    Audience,
    AudienceList,
    Declared,
    Done,
    ImportMark,
    Receipt,
    Scorers,
    Shelf,
    Shelves,
    Stats,
)
from ..schemas.operations import Controls, Overview, Undone, UndoRequest
from ..schemas.reports import LiveReport
from ..schemas.requests import AudienceRequest, PageRequest, RankRequest, SendRequest
from .errors import Refused, ServiceError, Unreachable
from .retries import patiently

T = TypeVar("T")

_WHILE_IT_FLOWS = aiohttp.ClientTimeout(sock_connect=30, sock_read=3600)


class _Refusal(msgspec.Struct):
    error: str


class HttpClient:
    """`patience_s` is how long to keep trying. Give events ids, so that sending one twice is harmless."""

    def __init__(self, url: str, token: str | None = None, patience_s: float = 30.0) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._patience_s = patience_s
        self._session = aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"} if token else None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def publish(self, events: Sequence[bytes], wait: bool = False, imported: bool = False) -> Receipt:
        """Each of `events` is JSON on one line. `imported` says that one with no `time` may be of any age."""
        path = f"/v1/events?wait={wait}&imported={imported}".lower()
        return await self._call("POST", path, Receipt, b"\n".join(events), "application/x-ndjson")

    async def rank(self, request: RankRequest) -> Shelf:
        return await self._call("POST", "/v1/rank", Shelf, msgspec.json.encode(request))

    async def page(self, request: PageRequest) -> list[Shelf]:
        return (await self._call("POST", "/v1/page", Shelves, msgspec.json.encode(request))).shelves

    async def stats(self) -> Stats:
        return await self._call("GET", "/v1/stats", Stats)

    async def audience(self, request: AudienceRequest) -> Audience:
        return await self._call("POST", "/v1/audience", Audience, msgspec.json.encode(request))

    async def erase(self, user: str) -> None:
        await self._call("DELETE", f"/v1/users/{quote(user, safe='').replace('.', '%2E')}", Done)

    async def report(self, shadow_days: int) -> LiveReport:
        return await self._call("GET", f"/v1/report?days={shadow_days}", LiveReport)

    async def status(self) -> Overview:
        return await self._call("GET", "/v1/status", Overview)

    async def pause(self) -> Controls:
        return await self._call("POST", "/v1/pause", Controls)

    async def resume(self) -> Controls:
        return await self._call("POST", "/v1/resume", Controls)

    async def undo(self, request: UndoRequest) -> Undone:
        return await self._call("POST", "/v1/undo", Undone, msgspec.json.encode(request))

    async def declared(self) -> Declared:
        return await self._call("GET", "/v1/declared", Declared)

    async def import_mark(self, name: str, events: int | None = None) -> int:
        """Reads it or, with `events`, sets it."""
        method, body = ("GET", None) if events is None else ("PUT", msgspec.json.encode(ImportMark(events)))
        return (await self._call(method, f"/v1/imports/{name}", ImportMark, body)).events

    async def send(self, request: SendRequest) -> list[Audience]:
        """It is not repeated, since each call chooses further users."""
        answer = b"".join(
            [piece async for piece in self._once("POST", "/v1/audience/send", msgspec.json.encode(request))]
        )
        return msgspec.json.decode(answer, type=AudienceList).audiences

    def backup(self) -> AsyncIterator[bytes]:
        return self._once("GET", "/v1/backup")

    def outcomes(self, since: float = 0) -> AsyncIterator[bytes]:
        """Pieces of JSON Lines."""
        return self._once("GET", f"/v1/outcomes?since={since:f}")

    async def scorers(self) -> Scorers:
        return await self._call("GET", "/v1/scorers", Scorers)

    async def model(self) -> bytes:
        return b"".join([piece async for piece in self._once("GET", "/v1/scorers/model")])

    async def put_model(self, packed: bytes) -> Scorers:
        return await self._call("PUT", "/v1/scorers/model", Scorers, packed, "application/octet-stream")

    async def _once(self, method: str, path: str, body: bytes | None = None) -> AsyncIterator[bytes]:
        await self.stats()  # waits for a service that is starting
        try:
            async with self._session.request(method, self._url + path, data=body, timeout=_WHILE_IT_FLOWS) as response:
                if response.status != 200:
                    _decode(await response.read(), Done, response)
                async for piece in response.content.iter_any():
                    yield piece
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ServiceError(f"{self._url}{path} broke off, and the worker's log says why: {error}") from None

    async def restore(self, part: bytes, merge: bool) -> None:
        await self._call("POST", f"/v1/restore?merge={merge}".lower(), Done, part, "application/octet-stream")

    async def _call(
        self,
        method: str,
        path: str,
        shape: type[T],
        body: bytes | None = None,
        content_type: str = "application/json",
    ) -> T:
        async def attempt() -> T:
            try:
                headers = {"Content-Type": content_type}
                url = yarl.URL(self._url + path, encoded=True)  # or an id such as ".." would be a step in the path
                async with self._session.request(method, url, data=body, headers=headers) as response:
                    answer = await response.read()
            except (aiohttp.InvalidURL, ValueError):
                raise Refused(f"{self._url} is not an address such as http://127.0.0.1:8080") from None
            except (aiohttp.ClientError, TimeoutError) as error:
                raise Unreachable(f"no answer from {self._url}: {str(error) or type(error).__name__}") from None
            if response.status >= 500:
                raise Unreachable(f"no answer from {self._url}: {answer[:300].decode(errors='replace')}")
            return _decode(answer, shape, response)

        return await patiently(attempt, self._patience_s)


def _decode(answer: bytes, shape: type[T], response: aiohttp.ClientResponse) -> T:
    try:
        return msgspec.json.decode(answer, type=shape)
    except msgspec.DecodeError:
        try:
            reason = msgspec.json.decode(answer, type=_Refusal).error
        except msgspec.DecodeError:
            reason = f"{response.url} answered with status {response.status}, and not as Shelfwise would"
    raise Refused(reason)
