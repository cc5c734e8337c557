"""What one shard has to tell another. A letter is stored with its cause, and kept until its effect is stored."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from .checkpoint import OUTBOX, Changes, Progress
from .entries import Erase, Moved

Letter = Erase | Moved

decode_letter = msgspec.msgpack.Decoder(Letter).decode


class Address(NamedTuple):
    """Letters to one shard are numbered from 1, so that it can drop those that it gets twice."""

    shard: int
    number: int

    @classmethod
    def of(cls, name: str) -> "Address":
        return cls(*map(int, name.split("/")))

    @property
    def key(self) -> str:
        return f"{OUTBOX}{self.shard}/{self.number}"


def sender_name(shard: int) -> str:
    return f"shard-{shard}"


def has_applied(receiver: Progress, sender: int, number: int) -> bool:
    return receiver.sources.get(sender_name(sender), 0) >= number


class Outbox:
    def __init__(self, stored: dict[str, bytes], sent: dict[int, int]) -> None:
        self.letters: dict[Address, Letter] = {
            Address.of(name): decode_letter(stored[name]) for name in sorted(stored, key=Address.of)
        }
        self._sent = sent
        self._changes: Changes = {}

    def add(self, shard: int, letter: Letter) -> None:
        self._sent[shard] = self._sent.get(shard, 0) + 1
        address = Address(shard, self._sent[shard])
        self.letters[address] = letter
        self._changes[address.key] = msgspec.msgpack.encode(letter)

    def drop(self, arrived: Callable[[Address], bool]) -> bool:
        """Returns whether there were any."""
        gone = list(filter(arrived, self.letters))
        for address in gone:
            del self.letters[address]
            self._changes[address.key] = None
        return bool(gone)

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, {}
        return changes
