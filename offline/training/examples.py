"""Pairs that were shown, each with its features at that moment and what the user then did."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from ...models.scorers.describer import Describer
from ...models.scorers.pairs import Pairs
from ...schemas.config import Config
from ...schemas.errors import DECODE_ERRORS
from ..formats.lines import Line
from ..formats.reader import Problems
from ..outcomes import decoded

MOST_PAIRS = 1_000_000
"""Of a longer log, the latest are kept."""


@dataclass(frozen=True)
class Examples:
    """Beside `pairs`, arrays with an entry for each. Ids only group pairs: no scorer reads them."""

    pairs: Pairs
    users: Any
    items: Any
    times: Any
    actions: Any  # a frozenset each

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Any) -> "Examples":
        return Examples(self.pairs.take(rows), self.users[rows], self.items[rows], self.times[rows], self.actions[rows])

    def followed_by(self, other: "Examples") -> "Examples":
        """Of another data set, in which the same id may mean something else."""
        users, items = (
            np.concatenate([ours, "\0" + theirs])
            for ours, theirs in ((self.users, other.users), (self.items, other.items))
        )
        rest = np.concatenate([self.times, other.times]), np.concatenate([self.actions, other.actions])
        return Examples(Pairs.joined([self.pairs, other.pairs]), users, items, *rest)

    def rewards(self, config: Config) -> Any:
        """As a slot earns them: the largest, and a negative one overrides."""

        def reward(actions: frozenset[str]) -> float:
            earned = [config.actions[name].reward for name in actions]
            return min(earned) if min(earned, default=0) < 0 else max(earned, default=0)

        return self.mapped(reward)

    def grades(self, config: Config) -> Any:
        """XGBoost's targets: by default 1, 2 and so on for each higher reward, and -1 for a delete and nothing else."""
        levels = sorted({0.0, *(action.reward for action in config.actions.values() if action.reward > 0)})
        grades = {
            name: action.grade if action.grade is not None else -1 if action.reward < 0 else levels.index(action.reward)
            for name, action in config.actions.items()
        }

        def grade(actions: frozenset[str]) -> float:
            earned = [grades[name] for name in actions]
            return max(earned) if max(earned, default=0) > 0 else min(earned, default=0)

        return self.mapped(grade)

    def mapped(self, value_of: Any) -> Any:
        values = {actions: value_of(actions) for actions in set(self.actions)}
        return np.fromiter(map(values.__getitem__, self.actions), np.float64, len(self))


@dataclass(slots=True)
class Shown:
    """One list. `actions` has an entry for each item that was seen, by its slot."""

    pairs: Pairs
    user: str | None
    items: list[str]
    time: float
    actions: dict[int, frozenset[str]]


class Gathered:
    def __init__(self, config: Config) -> None:
        self._describer = Describer(config)
        self._lists: deque[Shown] = deque()
        self._size = 0

    def add(self, shown: Shown) -> None:
        self._lists.append(shown)
        self._size += len(shown.items)
        while self._size > MOST_PAIRS:
            self._size -= len(self._lists.popleft().items)

    def examples(self) -> Examples:
        """In time order. The lists are used up."""
        lists, layout = (
            sorted((one for one in self._lists if one.actions), key=lambda one: one.time),
            self._describer.layout,
        )
        self._lists.clear()
        blank = Pairs(
            layout,
            np.zeros((0, len(layout.numbers) // 4), np.float32),
            np.zeros((0, len(layout.tokens) // 4), np.uint32),
        )
        users, items, times, actions, parts = [], [], [], [], [blank]
        for number, one in enumerate(lists):
            slots = sorted(one.actions)
            parts.append((one.pairs if len(slots) == len(one.items) else one.pairs.take(slots)).aligned(layout))
            users += [one.user or f"\0{number}"] * len(slots)
            items += [one.items[slot] for slot in slots]
            times += [one.time] * len(slots)
            actions += [one.actions[slot] for slot in slots]
        named = (np.array(column, object) for column in (users, items))
        return Examples(Pairs.joined(parts), *named, np.array(times), np.array(actions, object))  # type: ignore[call-arg]


NO_ACTIONS = frozenset[str]()


def from_outcomes(lines: Iterable[Line], config: Config, problems: Problems) -> Examples:
    """Those of templates that name a scorer, which carry the features that were served."""
    gathered = Gathered(config)
    for outcome in decoded(lines, problems):
        if outcome.pairs is msgspec.UNSET:
            continue
        try:
            pairs = Pairs.unpack(outcome.pairs)
        except (*DECODE_ERRORS, ValueError, ZeroDivisionError) as error:
            problems.add(f"decision {outcome.decision}", f"its `pairs` are damaged: {error}")
            continue
        slots = outcome.items[: len(pairs.numbers)]
        known = {
            at: frozenset(config.actions.keys() & slot.actions) or NO_ACTIONS
            for at, slot in enumerate(slots)
            if slot.seen and slot.pinned is not True
        }
        gathered.add(
            Shown(pairs.take(slice(len(slots))), outcome.user, [slot.item for slot in slots], outcome.time, known)
        )
    return gathered.examples()
