"""Simulated visitors who each get the top 10 of 100 candidates, and click by a logistic model that no policy knows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

SHOWN, CANDIDATES, ITEMS, TRAITS, SEGMENTS, GENRES = 10, 100, 1000, 8, 4, 16
SLATES, SECONDS_PER_SLATE = 50_000, 20.0
_TASTE_MEMORY, _NEW_ITEM_EVERY = 25_000, 20  # in slates


@dataclass(frozen=True)
class Kind:
    """`hidden` is the spread of an appeal that no field shows. `delay` is a click's mean, in slates."""

    rate: float = 0.04
    categorical: bool = False
    skewed: bool = False
    hidden: float = 0.0
    drifting: bool = False
    delay: float = 0.0


KINDS = {
    "dense": Kind(),
    "one-hot": Kind(categorical=True),
    "low": Kind(rate=0.005),
    "messy": Kind(skewed=True, hidden=0.4),
    "drifting": Kind(categorical=True, hidden=0.3, drifting=True),
    "late": Kind(categorical=True, hidden=0.3, delay=180),
}


class World:
    """A visitor's and an item's traits meet in a matrix of tastes. Policies see them only as fields."""

    def __init__(self, name, seed):
        self.kind = kind = KINDS[name]
        self._rng = rng = np.random.default_rng([seed, list(KINDS).index(name)])
        self._clicks = rng.spawn(1)[0]
        self._spread = 0.6 if kind.categorical else 0.75 / TRAITS if kind.skewed else 0.85 / TRAITS
        self._tastes = rng.normal(0, self._spread, (SEGMENTS, GENRES) if kind.categorical else (TRAITS, TRAITS))
        self._units = 10 ** rng.uniform(-1, 3, (2, TRAITS))
        self.bias = 1 / np.arange(1.0, SHOWN + 1)
        if kind.delay:  # two rows of five, which nobody is told
            self.bias = np.outer([1, rng.uniform(0.3, 0.7)], np.arange(1, 6) ** -rng.uniform(0.3, 1.2)).ravel()
        self._traits, self._appeal = np.zeros((ITEMS, self._tastes.shape[1])), np.zeros(ITEMS)
        self.ids, self._made = [""] * ITEMS, 0

    def new_items(self, slate):
        """Their ids and fields. Each takes the place of the oldest."""
        count = ITEMS if slate == 0 else self.kind.drifting and slate % _NEW_ITEM_EVERY == 0
        items = {}
        for number in range(self._made, self._made + count):
            place = number % ITEMS
            self.ids[place], self._appeal[place] = f"item{number}", self._rng.normal(0, self.kind.hidden)
            self._traits[place], items[self.ids[place]] = self._drawn(1, "genre", "i")
        self._made += count
        return items

    def visit(self):
        """The visitor's fields, the candidates' places in `ids`, and each one's chance of a click if it is examined."""
        if self.kind.drifting:
            kept = np.exp(-1 / _TASTE_MEMORY)
            news = self._rng.normal(0, self._spread, self._tastes.shape)
            self._tastes = kept * self._tastes + np.sqrt(1 - kept**2) * news
        traits, fields = self._drawn(0, "segment", "u")
        places = self._rng.choice(ITEMS, CANDIDATES, replace=False)
        liking = self._traits[places] @ (traits @ self._tastes) + self._appeal[places]
        return fields, places, expit(logit(self.kind.rate) + liking)

    def clicks(self, chances):
        """Pairs of a slot, and the number of slates until its click arrives."""
        slots = np.flatnonzero(self._clicks.random(SHOWN) < self.bias * chances).tolist()
        return [(slot, int(self._clicks.exponential(self.kind.delay))) for slot in slots]

    def lost(self, all_chances, shown_chances):
        return float(np.sort(all_chances)[-SHOWN:] @ np.sort(self.bias) - shown_chances @ self.bias)

    def _drawn(self, side, category, prefix):
        size = self._tastes.shape[side]
        if self.kind.categorical:
            value = self._rng.integers(size)
            return np.arange(size) == value, {category: f"{category}{value}"}
        traits = self._rng.standard_normal(size)
        values = self._units[side] * np.exp(traits) if self.kind.skewed else traits
        return traits, {f"{prefix}{index}": value for index, value in enumerate(values.round(4).tolist())}


def regret(world, policy, slates, give_up=np.inf):
    """The expected clicks that `policy` loses against the best order of each slate."""
    lost, due = 0.0, {}
    for slate in range(slates):
        if items := world.new_items(slate):
            policy.add_items(slate, items)
        fields, places, chances = world.visit()
        candidates = [world.ids[place] for place in places.tolist()]
        shown = policy.rank(slate, fields, candidates)
        lost += world.lost(chances, chances[shown])
        for slot, delay in world.clicks(chances[shown]):
            due.setdefault(slate + delay, []).append((slate, slot))
        policy.learn(slate, due.pop(slate, []))
        if lost > give_up:
            break
    return lost
