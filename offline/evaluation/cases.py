"""Logged choices: the options of each, which were shown and with what chance, and what they earned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...models.bandits.moments import layout_width, shared_columns


class Case(NamedTuple):
    """
    features, turns                    for each option
    shown, chances, examined, rewards  for each slot: its option, the chance that that was shown, the position bias
    curve                              the position bias of each place that a policy fills, the best first
    slots                              how many slots its value is spread over
    """

    time: float
    user: str | None
    features: Any
    turns: Any
    shown: Any
    chances: Any
    examined: Any
    rewards: Any
    curve: Any
    slots: int
    weight: float = 1.0


@dataclass(frozen=True)
class Cases:
    """Many in time order, as flat arrays. `curve` has an entry for each rank of each case, and so for each option."""

    layout: bytes
    times: Any
    clusters: Any  # the cases of one user are not independent
    weights: Any
    slots: Any
    case_of_option: Any
    features: Any
    turns: Any
    curve: Any
    shown: Any
    chances: Any
    examined: Any
    rewards: Any

    @classmethod
    def of(cls, cases: Sequence[Case], layout: bytes) -> Self:
        cases, users = sorted(cases, key=lambda case: case.time), {}
        sizes = np.array([len(case.features) for case in cases])
        starts, curve = np.cumsum(sizes) - sizes, np.zeros(sizes.sum())
        for case, start in zip(cases, starts.tolist(), strict=True):
            curve[start : start + min(len(case.curve), len(case.features))] = case.curve[: len(case.features)]

        def joined(name: str) -> Any:
            return np.concatenate([getattr(case, name) for case in cases])

        return cls(
            layout,
            np.array([case.time for case in cases]),
            np.array([users.setdefault(case.user or number, len(users)) for number, case in enumerate(cases)]),
            np.array([case.weight for case in cases]),
            np.array([case.slots for case in cases]),
            np.repeat(np.arange(len(cases)), sizes),
            joined("features"),
            joined("turns"),
            curve,
            np.concatenate([np.asarray(case.shown, int) + start for case, start in zip(cases, starts, strict=True)]),
            *(joined(name).astype(float) for name in ("chances", "examined", "rewards")),
        )

    def __len__(self) -> int:
        return len(self.times)

    @property
    def case_of_slot(self) -> Any:
        return self.case_of_option[self.shown]

    def part(self, start: int, end: int) -> "Cases":
        first, last = self.case_of_option.searchsorted([start, end])
        slots = slice(*self.case_of_slot.searchsorted([start, end]))
        parts = {name: getattr(self, name)[start:end] for name in ("times", "clusters", "weights", "slots")}
        parts |= {name: getattr(self, name)[first:last] for name in ("features", "turns", "curve")}
        parts |= {name: getattr(self, name)[slots] for name in ("chances", "examined", "rewards")}
        return replace(
            self, case_of_option=self.case_of_option[first:last] - start, shown=self.shown[slots] - first, **parts
        )

    def in_layout(self, layout: bytes) -> "Cases":
        return replace(self, layout=layout, features=aligned(self.features, self.layout, layout))

    def exposure(self, scores: Any) -> Any:
        """The position bias that each option gets when each case is ordered by these scores."""
        exposure = np.empty(len(scores))
        exposure[np.lexsort((-scores, self.case_of_option))] = self.curve
        return exposure

    def by_case(self, values_of_slots: Any) -> Any:
        return np.bincount(self.case_of_slot, values_of_slots, len(self))


def aligned(features: Any, source: bytes, target: bytes) -> Any:
    """A feature that was not logged is 0."""
    if source == target:
        return features
    moved, (theirs, ours) = (
        np.zeros((len(features), layout_width(target)), features.dtype),
        shared_columns(source, target),
    )
    moved[:, ours] = features[:, theirs]
    return moved
