"""Aliases and erasure. The ids of one person may live on different shards, which then write to each other."""

from collections.abc import Callable

import msgspec

from ..models import history
from ..models.decision import route_of
from .checkpoint import HABITS, HIDES, HISTORY, LINKS, PROFILE, SERVED
from .entries import Erase, Moved
from .join import Join
from .outbox import Letter
from .tombstones import Tombstones
from .users import Users

_MOST_VISITORS = 1000
_LONGEST_CHAIN = 16


class Links(msgspec.Struct, array_like=True):
    """Since an alias at time `since`, all that this id does goes `into` that user. `visitors` went into this one."""

    into: str | None = None
    since: float = 0.0
    visitors: list[str] = []


_decode = msgspec.msgpack.Decoder(Links).decode


class Identities:
    """`post` takes a route and a letter, and returns False if the route is this shard's own."""

    def __init__(self, users: Users, join: Join, tombstones: Tombstones, post: Callable[[int, Letter], bool]) -> None:
        self._users = users
        self._join = join
        self._tombstones = tombstones
        self._post = post
        self._links = users.tables[LINKS]

    def alias(self, was: str, user: str, time: float) -> None:
        links = self._links_of(was)
        if time >= links.since:
            links.into, links.since = user, time
            self._store(was, links)
            self._hand_over(was, [])

    def hand_over_news(self) -> None:
        """Feedback under an old id is joined as usual, and what it leaves is then moved."""
        for was in self._links.keys() & self._users.active:
            state = self._users.state(was)
            if not history.is_empty(state.history) or state.profile or state.habits or state.served:
                self._hand_over(was, [])

    def receive(self, letter: Letter) -> None:
        if isinstance(letter, Erase):
            self._erase(letter)
        elif self._tombstones.blocks(letter.user, letter.time):
            self._send(Erase(letter.trail[-1], self._tombstones.erased_at(letter.user), of_visitor=True))
        else:
            self._take_in(letter)

    def restore(self, user: str, stored: bytes) -> None:
        ours, theirs = self._links_of(user), _decode(stored)
        later = max(theirs, ours, key=lambda links: links.since)
        self._store(user, Links(later.into, later.since, list(dict.fromkeys(theirs.visitors + ours.visitors))))

    def _take_in(self, moved: Moved) -> None:
        for table, record in moved.records.items():
            self._users.merge(table, moved.user, record)
        links = self._links_of(moved.user)
        links.visitors = [*(visitor for visitor in links.visitors if visitor != moved.trail[-1]), moved.trail[-1]]
        if links.into in moved.trail or len(moved.trail) >= _LONGEST_CHAIN:
            links.into = None  # a loop of aliases ends here
        forgotten = links.visitors.pop(0) if len(links.visitors) > _MOST_VISITORS else None
        self._store(moved.user, links)
        self._hand_over(moved.user, moved.trail)
        if forgotten:  # erasing this user could no longer reach it
            self._send(Erase(forgotten, moved.time, of_visitor=True))

    def _hand_over(self, was: str, trail: list[str]) -> None:
        links = self._links_of(was)
        if links.into is None:
            return
        records = self._users.remove(was, (HISTORY, PROFILE, HABITS, SERVED))
        self._users.put(HISTORY, was, b"")
        if hidden := self._users.tables[HIDES].get(was):
            records[HIDES] = hidden  # a copy, so that they stay hidden under the old id too
        self._send(Moved(links.into, links.since, records, [*trail, was]))

    def _erase(self, erase: Erase) -> None:
        links = self._links_of(erase.user)
        self._tombstones.add(erase.user, erase.time)
        self._users.remove(erase.user)
        self._join.erase(erase.user)
        for visitor in links.visitors:
            self._send(Erase(visitor, erase.time, of_visitor=True))
        # A device may since have gone to someone else, so erasure never climbs back up from a visitor.
        if links.into and not erase.of_visitor:
            self._send(Erase(links.into, erase.time))

    def _send(self, letter: Letter) -> None:
        if not self._post(route_of(letter.user), letter):
            self.receive(letter)

    def _links_of(self, user: str) -> Links:
        return _decode(self._links[user]) if user in self._links else Links()

    def _store(self, user: str, links: Links) -> None:
        self._users.put(LINKS, user, msgspec.msgpack.encode(links))
