"""Checks for what a service would accept, and yet learn little or wrongly from."""

import time
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Protocol

from ..models.catalogue import ALS_RUN
from ..models.decision import route_in
from ..schemas import events
from ..schemas.answers import Ledger, Outcome
from ..schemas.config import ALS_FIELD, CLOCK_FIELDS, Config
from ..schemas.errors import shown
from ..schemas.values import parse_time
from .formats.lines import CANDIDATES, CHANCE, PLACE

_LOW_JOIN_RATE = 0.8
_NEARLY_ALL = 0.95
_FEWEST_LISTS = 10
_EXAMPLES = 3


class Check(Protocol):
    name: str

    def see(self, place: str, event: events.Event) -> None:
        """Events that the service would accept, with the catalogue first and the rest in time order."""

    def findings(self, ledger: Ledger) -> Iterator[str]:
        """`ledger` is that of the feedback which names a decision, once every window has closed."""
        ...


class JoinRate:
    name = "low_join_rate"

    def __init__(self) -> None:
        self._lists = self._named = self._bare = self._ours = 0

    def see(self, place: str, event: events.Event) -> None:
        if isinstance(event, events.Impression):
            self._lists += event.ranked is not None
            self._ours += route_in(str(event.decision)) is not None
        elif isinstance(event, events.Interaction):
            self._bare += event.decision is None
            self._named += event.decision is not None and route_in(str(event.decision)) is None

    def rate(self, ledger: Ledger) -> float | None:
        """Of the interactions, leaving out those on the service's own shelves, which no file holds."""
        total = self._named + self._bare * bool(self._lists)
        return max(0, self._named - ledger.orphan - ledger.late) / total if total else None

    def findings(self, ledger: Ledger) -> Iterator[str]:
        if (rate := self.rate(ledger)) is None and self._bare and not self._ours:
            yield (
                "there are interactions and no lists: they fill histories and popularity, but the bandits learn "
                "only from what was shown. If you logged that, add it with --as impression"
            )
        elif rate is not None and rate < _LOW_JOIN_RATE:
            yield (
                f"only {rate:.0%} of the interactions join a list: {ledger.orphan} name a list that is not here for "
                f"that user, or an item that it lacks, {ledger.late} come after its reward_window, and {self._bare} "
                "name no `decision`. Their lists count as having had no click"
            )


class UnclickedLists:
    name = "no_impressions_without_clicks"

    def __init__(self) -> None:
        self._lists = self._clicked = 0

    def add(self, outcome: Outcome) -> None:
        self._lists += 1
        self._clicked += any(slot.actions for slot in outcome.items)

    def see(self, place: str, event: events.Event) -> None:
        """The outcomes count them."""

    def findings(self, ledger: Ledger) -> Iterator[str]:
        if self._lists >= _FEWEST_LISTS and self._clicked >= _NEARLY_ALL * self._lists:
            yield (
                f"{self._clicked} of the {self._lists} lists have an interaction, so those with none seem to be "
                "missing. Without them, everything looks better than it is"
            )


class UnknownItems:
    name = "unknown_items"

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._unknown: dict[str, str] = {}
        self._named = self._missed = 0

    def see(self, place: str, event: events.Event) -> None:
        if isinstance(event, events.Item):
            self._known.add(str(event.item))
        named = [event.item] if isinstance(event, events.Interaction) else getattr(event, "ranked", None) or ()
        for item in map(str, named):
            self._named += 1
            if item not in self._known:
                self._missed += 1
                if len(self._unknown) < _EXAMPLES:
                    self._unknown.setdefault(item, place)

    def findings(self, ledger: Ledger) -> Iterator[str]:
        if self._missed and not self._known:
            yield "these files describe no item; name the catalogue's file too, to see whether the ids agree"
        elif self._missed:
            examples = ", ".join(f"{shown(item)} at {place}" for item, place in self._unknown.items())
            yield (
                f"{self._missed} of {self._named} mentions are of an item that the catalogue lacks, and so say "
                f"nothing of a taste: {examples}. Its ids look like {shown(min(self._known))}"
            )


class _Fields:
    def __init__(self, config: Config) -> None:
        self._declared = {"item": config.item_fields, "user": config.user_fields, "context": config.context_fields}
        self._filled: dict[str, Counter[str]] = {side: Counter() for side in self._declared}
        self._records = Counter[str]()

    def see(self, place: str, event: events.Event) -> None:
        if isinstance(event, events.Item):
            side, own = "item", {name: value for name in ("title", "kind") if (value := getattr(event, name))}
            fields = {name: value for name, value in own.items() if name in self._declared[side]} | (event.fields or {})
        elif isinstance(event, events.User):
            side, fields = "user", event.fields or {}
        elif isinstance(event, events.Impression) and event.ranked:
            side, fields = "context", event.context or {}
        else:
            return
        self._records[side] += 1
        self._filled[side].update(name for name, value in fields.items() if value not in (None, "", []))


class UndeclaredFields(_Fields):
    name = "undeclared_fields"

    def findings(self, ledger: Ledger) -> Iterator[str]:
        for side, declared in self._declared.items():
            own = {"item": {ALS_FIELD, ALS_RUN, "title"}, "context": {*CLOCK_FIELDS, CHANCE, CANDIDATES, PLACE}}.get(
                side, set()
            )
            if names := [name for name in self._filled[side] if name not in declared and name not in own]:
                yield (
                    f"[{side}_fields] lacks {', '.join(map(shown, names[:20]))}, so nothing is learned from "
                    f'{"it" if len(names) == 1 else "them"}. Declare a type, or "stored" if that is meant'
                )


class EmptyFields(_Fields):
    name = "empty_fields"

    def findings(self, ledger: Ledger) -> Iterator[str]:
        for side, declared in self._declared.items():
            spare = [name for name in self._filled[side] if name not in declared]
            for name in declared if self._records[side] else ():
                if not self._filled[side][name] and declared[name] != "stored":
                    hint = (
                        f" If {shown(near[0])} holds it, rename it or give --map."
                        if (near := get_close_matches(name, spare))
                        else ""
                    )
                    yield f"[{side}_fields] {name} is empty in all {self._records[side]} events.{hint}"


class TwoKinds:
    name = "one_id_for_two_kinds"

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, str]] = {}
        self._clashes: dict[str, str] = {}

    def see(self, place: str, event: events.Event) -> None:
        if isinstance(event, events.Item) and event.kind:
            kind, first = self._first.setdefault(item := str(event.item), (str(event.kind), place))
            if kind != str(event.kind):
                self._clashes.setdefault(
                    item, f"{shown(item)} is {shown(kind)} at {first} and {shown(event.kind)} at {place}"
                )

    def findings(self, ledger: Ledger) -> Iterator[str]:
        if self._clashes:
            yield (
                f"{len(self._clashes)} ids stand for items of two kinds, which would merge into one: "
                f"{'; '.join(list(self._clashes.values())[:_EXAMPLES])}. Give each kind its own --prefix"
            )


class Times:
    name = "times"

    def __init__(self) -> None:
        self._tomorrow = time.time() + 86_400
        self._first: dict[str, str] = {}
        self._counts = Counter[str]()

    def see(self, place: str, event: events.Event) -> None:
        if isinstance(event, events.Interaction) and (event.time is None or parse_time(event.time) > self._tomorrow):
            what = "have no time" if event.time is None else "lie in the future"
            self._counts[what] += 1
            self._first.setdefault(what, place)

    def findings(self, ledger: Ledger) -> Iterator[str]:
        for what, count in self._counts.items():
            yield f"{count} interactions {what}, the first at {self._first[what]}, so they count as happening now"
