"""What the service needs from SQLite or from Kafka."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from .checkpoint import Checkpoint, Records

OutputLog = Literal["outcomes", "audiences"]


class Message(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def timestamp(self) -> int: ...


@dataclass
class Batch:
    """What one partition of `source` holds from offset `start` up to `end`: an agent's unit of work.

    `done` says whether the agent has finished with it. If it has not, the same messages come again.
    """

    source: str
    partition: int
    start: int
    end: int
    messages: Sequence[Message]
    done: asyncio.Future[bool] = field(default_factory=asyncio.Future)

    def finish(self, succeeded: bool) -> None:
        if not self.done.done():
            self.done.set_result(succeeded)


class Lease(Protocol):
    """The sole right to write one shard's checkpoints."""

    stored: Records
    journal_end: int

    async def commit(self, checkpoint: Checkpoint) -> None: ...

    async def release(self) -> None: ...


class Store(Protocol):
    """A method that fails raises `StoreError`."""

    partitions: int
    sources: list[str]
    """Those whose progress the clock follows."""

    async def append(self, messages: dict[int, bytes]) -> dict[int, int]:
        """Writes a message to each of these journal partitions, durably, and returns their offsets."""
        ...

    async def lease(self, shard: int) -> Lease:
        """Shuts out any earlier holder, and reads what its checkpoints left."""
        ...

    async def snapshot(self, shard: int, checkpoint: int) -> Records:
        """What the shard had stored as of this checkpoint or a later one. It does not disturb the holder."""
        ...

    def records(self, log: OutputLog, since: float, shard: int | None = None) -> AsyncGenerator[list[bytes], None]:
        """What was written from that time up to now, in batches of JSON: at least all that `shard` wrote."""
        ...

    async def recover(self) -> None:
        """Returns when a worker that lost a lease may try again."""
