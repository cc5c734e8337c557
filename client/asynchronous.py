"""The client, for asyncio. The blocking one runs this on a thread."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack, cast

from ..schemas.answers import Audience, Receipt, Rejection, Shelf, Stats
from ..schemas.errors import InvalidInput, unknown
from ..schemas.requests import AudienceRequest, PageRequest, RankRequest
from ..schemas.values import Id, parse_id
from .errors import Refused, ServiceError, Unreachable
from .shapes import AnyEvent, PageOptions, RankOptions, batches, request_of, with_id

if TYPE_CHECKING:
    from .batching import Batcher
    from .http import HttpClient
    from .kafka import KafkaLink

T = TypeVar("T")


class Settings(TypedDict, total=False):
    """
    token        for HTTP; without it, SHELFWISE_TOKEN
    broker       HOST:PORT, or several with commas: use Kafka's topics, which start with `prefix`
    kafka        further options of aiokafka's clients
    timeout_s    how long a request may take, retries included
    patience_s   how long each batch of events is tried
    on_rejected  hears of each tracked event that the service rejects, and why; without it, that is logged
    """

    token: str | None
    broker: str
    prefix: str
    kafka: dict[str, Any]
    timeout_s: float
    patience_s: float
    on_rejected: Callable[[bytes, str], None]


def check_settings(url: str | None, settings: Mapping[str, Any]) -> None:
    for name in settings.keys() - Settings.__annotations__.keys():
        raise TypeError(str(unknown("setting", name, Settings.__annotations__)))
    if (url is None) == ("broker" not in settings):
        raise InvalidInput("give either a worker's URL or `broker`")


class AsyncClient:
    """It connects with its first call. Close it, or use `async with`, so that tracked events are sent."""

    def __init__(self, url: str | None = None, **settings: Unpack[Settings]) -> None:
        check_settings(url, settings)
        self._url, self._settings = url, settings
        self._timeout_s, self._patience_s = settings.get("timeout_s", 10.0), settings.get("patience_s", 30.0)
        self._parts: tuple[HttpClient | KafkaLink, Batcher] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def track(self, *events: AnyEvent) -> None:
        """Queues events and returns at once. They go out in batches within 50 ms, and are tried until stored."""
        self._opened()[1].add(list(map(with_id, events)))

    async def flush(self) -> None:
        """Returns once every tracked event is stored. If it raises, the rest stay in the queue."""
        await self._opened()[1].flush()

    async def publish(self, events: Iterable[AnyEvent], wait: bool = False) -> Receipt:
        """Returns once they are stored or, with `wait`, learned. If any is malformed, it raises and sends none."""
        raws, total = list(map(with_id, events)), Receipt(0, [])
        for batch in batches(raws):
            receipt, start = await self._store(batch, wait), total.accepted + len(total.rejected)
            total.accepted += receipt.accepted
            total.rejected += [Rejection(start + one.index, one.reason) for one in receipt.rejected]
        return total

    async def rank(self, template: str, **options: Unpack[RankOptions]) -> Shelf:
        request = request_of(RankRequest, {"template": template, **options})
        return await self._in_time(self._opened()[0].rank(request), self._timeout_s)

    async def page(self, **options: Unpack[PageOptions]) -> list[Shelf]:
        request = request_of(PageRequest, options)
        return await self._in_time(self._opened()[0].page(request), self._timeout_s)

    async def audience(self, item: Id, template: str | None = None, size: int | None = None) -> Audience:
        request = request_of(AudienceRequest, {"item": item, "template": template, "size": size})
        return await self._in_time(self._http().audience(request), self._patience_s)

    async def stats(self) -> Stats:
        return await self._in_time(self._http().stats(), self._timeout_s)

    async def erase(self, user: Id) -> None:
        """Tracked events go first, so that none of this user's comes after."""
        await self.flush()
        await self._in_time(self._http().erase(parse_id(user, "user")), self._patience_s)

    async def close(self) -> None:
        """If tracked events cannot be sent, it raises and says how many."""
        if self._parts is None:
            return
        link, batcher = self._parts
        try:
            await batcher.stop()
            await batcher.flush()
            await batcher.flush()  # what `on_rejected` tracked meanwhile
        except ServiceError as error:
            raise type(error)(f"{len(batcher.waiting)} tracked events were not sent: {error}") from None
        finally:
            self._parts = None
            await link.close()

    def _opened(self) -> "tuple[HttpClient | KafkaLink, Batcher]":
        if self._parts is None:
            from .batching import Batcher, log_rejection

            batcher = Batcher(self._store, self._settings.get("on_rejected", log_rejection))
            self._parts = self._link(), batcher
        return self._parts

    def _link(self) -> "HttpClient | KafkaLink":
        settings = self._settings
        if self._url is not None:
            from .http import HttpClient

            return HttpClient(self._url, settings.get("token") or os.environ.get("SHELFWISE_TOKEN"), self._patience_s)
        from .kafka import KafkaLink

        return KafkaLink(
            settings.get("broker", ""), settings.get("prefix", "shelfwise"), self._patience_s, settings.get("kafka", {})
        )

    def _http(self) -> "HttpClient":
        if self._url is None:
            raise Refused("Kafka's topics carry only events, ranks and pages; this call needs a client with a URL")
        return cast("HttpClient", self._opened()[0])

    async def _store(self, batch: Sequence[bytes], wait: bool = False) -> Receipt:
        # A last attempt may start just before the patience ends, and a silent server ends none.
        return await self._in_time(self._opened()[0].publish(batch, wait), self._patience_s + self._timeout_s)

    async def _in_time(self, call: Awaitable[T], seconds: float) -> T:
        import asyncio

        try:
            async with asyncio.timeout(seconds):
                return await call
        except TimeoutError:
            raise Unreachable(f"no answer from {self._url or self._settings.get('broker')} in {seconds:g} s") from None
