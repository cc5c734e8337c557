"""Aliases and erasure. The ids of one person may live on different shards, which then write to each other."""

import math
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
_MOVED = (HISTORY, PROFILE, HABITS)
_COPIED = (HIDES, SERVED)  # what these keep off a shelf stays off it under the old id too


class Links(msgspec.Struct, array_like=True):
    """Since an alias at time `since`, all that this id does goes `into` that user. `visitors` went into this one."""

    into: str | None = None
    since: float = 0.0
    visitors: list[str] = []


decode_links = msgspec.msgpack.Decoder(Links).decode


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
            if links.into not in (None, user):  # the device has gone to someone else
                self._users.remove(was, _COPIED)
            links.into, links.since = user, time
            self._store(was, links)
            self._hand_over(was, [])

    def hand_over_news(self) -> None:
        """Feedback under an old id is joined as usual, and what it leaves is then moved."""
        for was in self._links.keys() & self._users.active:
            state = self._users.state(was)
            if not history.is_empty(state.history) or state.profile or state.habits:
                self._hand_over(was, [])

    def receive(self, letter: Letter) -> None:
        if isinstance(letter, Erase):
            self._erase(letter)
        elif self._tombstones.blocks(letter.user, letter.time):
            self._send(Erase(letter.trail[-1], self._tombstones.erased_at(letter.user), letter.user))
        else:
            self._take_in(letter)

    def restore(self, user: str, stored: bytes) -> None:
        ours, theirs = self._links_of(user), decode_links(stored)
        if self._tombstones.blocks(user, 0):
            for visitor in theirs.visitors:
                self._send(Erase(visitor, self._tombstones.erased_at(user), user))
            return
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
            self._send(Erase(forgotten, moved.time, moved.user))

    def _hand_over(self, was: str, trail: list[str]) -> None:
        links = self._links_of(was)
        if links.into is None:
            return
        records, tables = self._users.remove(was, _MOVED), self._users.tables
        self._users.put(HISTORY, was, b"")
        records |= {table: tables[table][was] for table in _COPIED if was in tables[table]}
        self._send(Moved(links.into, links.since, records, [*trail, was]))

    def _erase(self, erase: Erase) -> None:
        links = self._links_of(erase.user)
        if erase.owner and links.into not in (None, erase.owner):  # the device has gone to someone else
            self._tombstones.add(erase.user, min(erase.time, links.since))
            self._join.erase(erase.user, until=links.since)
            return
        self._tombstones.add(erase.user, erase.time)
        self._users.remove(erase.user)
        self._join.erase(erase.user, until=math.inf)
        for visitor in links.visitors:
            self._send(Erase(visitor, erase.time, erase.user))
        if links.into and not erase.owner:
            self._send(Erase(links.into, erase.time))

    def _send(self, letter: Letter) -> None:
        if not self._post(route_of(letter.user), letter):
            self.receive(letter)

    def _links_of(self, user: str) -> Links:
        return decode_links(self._links[user]) if user in self._links else Links()

    def _store(self, user: str, links: Links) -> None:
        self._users.put(LINKS, user, msgspec.msgpack.encode(links))
