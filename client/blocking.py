"""The client, for programs without asyncio. Threads may share one, and a forked process gets its own connection."""

import os
import threading
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Self, TypeVar, Unpack

from ..schemas.answers import Audience, Receipt, Shelf, Stats
from ..schemas.values import Id
from .asynchronous import AsyncClient, Settings, check_settings
from .shapes import AnyEvent, PageOptions, RankOptions

T = TypeVar("T")


class _Running:
    """An `AsyncClient` on a thread of its own."""

    def __init__(self, client: AsyncClient, at_exit: Callable[[], None]) -> None:
        import asyncio
        from multiprocessing.util import Finalize

        self.client, self.process = client, os.getpid()
        self._loop, self._submit = asyncio.new_event_loop(), asyncio.run_coroutine_threadsafe
        self.thread = threading.Thread(target=self._loop.run_forever, name="shelfwise-client", daemon=True)
        self.thread.start()
        self.run(client.flush())  # opens it there, after which `track` may be called from any thread
        self._at_exit = Finalize(None, at_exit, exitpriority=10)  # unlike `atexit`, also in a child `Process`

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        if threading.current_thread() is self.thread:
            call.close()
            raise RuntimeError("`on_rejected` runs on the client's own thread, so it may only call `track`")
        return self._submit(call, self._loop).result()

    def close(self) -> None:
        self._at_exit.cancel()
        try:
            self.run(self.client.close())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self.thread.join()
            self._loop.close()


class Client:
    """It has the methods of `AsyncClient`. Tracked events are also sent when the program ends."""

    def __init__(self, url: str | None = None, **settings: Unpack[Settings]) -> None:
        check_settings(url, settings)
        self._new: Callable[[], AsyncClient] = lambda: AsyncClient(url, **settings)
        self._running: list[_Running] = []  # a parent's stays, since closing it would close the parent's sockets
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def track(self, *events: AnyEvent) -> None:
        self._own().client.track(*events)

    def flush(self) -> None:
        self._call(AsyncClient.flush)

    def publish(self, events: Iterable[AnyEvent], wait: bool = False) -> Receipt:
        listed = list(events)  # here, as it may read a cursor that belongs to this thread
        return self._call(lambda client: client.publish(listed, wait))

    def rank(self, template: str, **options: Unpack[RankOptions]) -> Shelf:
        return self._call(lambda client: client.rank(template, **options))

    def page(self, **options: Unpack[PageOptions]) -> list[Shelf]:
        return self._call(lambda client: client.page(**options))

    def audience(self, item: Id, template: str | None = None, size: int | None = None) -> Audience:
        return self._call(lambda client: client.audience(item, template, size))

    def stats(self) -> Stats:
        return self._call(AsyncClient.stats)

    def erase(self, user: Id) -> None:
        self._call(lambda client: client.erase(user))

    def close(self) -> None:
        with self._lock:
            if self._is_open():
                try:
                    self._running[-1].close()
                finally:
                    self._running.pop()

    def _is_open(self) -> bool:
        return bool(self._running) and self._running[-1].process == os.getpid()

    def _own(self) -> _Running:
        for running in self._running[-1:]:
            if threading.current_thread() is running.thread:  # in `on_rejected`, while `close` may hold the lock
                return running
        with self._lock:
            if not self._is_open():
                self._running.append(_Running(self._new(), self.close))
            return self._running[-1]

    def _call(self, method: Callable[[AsyncClient], Coroutine[Any, Any, T]]) -> T:
        running = self._own()
        return running.run(method(running.client))
