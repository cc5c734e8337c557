"""Fills one shelf: chooses its seed among those that can fill it, ranks the candidates, and keeps variety."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...schemas.errors import InvalidInput
from ...schemas.requests import Pin
from ...schemas.values import parse_ids
from .. import audit
from ..bandits.order import best_first
from ..bandits.position import MEASURED_SLOTS
from ..decision import Choice, Exploration
from ..features.base import Luck, Query
from ..kernel import FeatureMatrix, Floats, Keys, Rows, Signals, kernel
from ..keys import NO_ROWS, keys_of
from ..model import Model
from ..retrieval.index import Search
from ..retrieval.selection import varied
from ..retrieval.walk import UNSURE, YES
from .brief import Brief
from .offers import Offer
from .seed import Part, Seed, Seeds
from .sources import Pool, Sources, without_traits

_LEAST_RANDOM_SHARE = 1e-3  # so that no seed's propensity is zero


@dataclass(slots=True)
class Draft:
    """A shelf that has no id and no place on a page yet. Its own arrays have an entry for each slot."""

    brief: Brief
    seed: Seed
    keys: Keys
    rows: Rows
    features: FeatureMatrix
    scores: Any
    named: list[tuple[Keys, list[str]]]
    pool: Pool
    pool_features: FeatureMatrix
    pool_scores: Any
    exploration: Exploration | None = None
    audits: list[bytes] = field(default_factory=list)
    pins: list[int] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    propensity: float | None = None
    consistent: bool = False
    seed_features: Any = None  # of those that its seed was weighed against


def two_slots(count: int, chance: random.Random) -> list[int]:
    """To swap. Half of all swaps take in the first slot, against which the others' position bias is measured."""
    if chance.random() < 0.5:
        return [0, chance.randrange(1, min(count, MEASURED_SLOTS))]
    return chance.sample(range(count), 2)


class Content:
    def __init__(self, model: Model, seeds: Seeds, rng: np.random.Generator, chance: random.Random) -> None:
        self._model = model
        self._seeds = seeds
        self._rng = rng
        self._chance = chance
        self._sources = Sources(model, seeds, rng)

    def with_seed(self, brief: Brief, seed: Seed, barred: Keys, pins: Sequence[Pin] = ()) -> Draft:
        return self._arrange(brief, seed, self._sources.gather(brief, seed, barred), barred, pins)

    def empty(self, brief: Brief, seed: Seed) -> Draft:
        keys = keys_of([])
        return self._arrange(brief, seed, Pool(keys, NO_ROWS, [], [], None), keys, ())

    def with_best_seed(
        self, brief: Brief, offer: Offer, barred: Keys, need: int, taken: list[list[Part]], pins: Sequence[Pin] = ()
    ) -> Draft | None:
        """None if every seed is thinner than `need` or the twin of one that is `taken`."""
        template, seeds, pools = brief.template, self._seeds, {}
        verdicts = self._sources.can_fill(brief, offer.narrowings, barred, need)
        usable = verdicts == YES
        twins = seeds.twins(template, offer.seeds, taken)
        for index, verdict in enumerate(verdicts.tolist()):
            if index in twins:
                usable[index] = False
            elif verdict == UNSURE:
                pools[index] = self._sources.gather(brief, offer.seed(index), barred)
                usable[index] = len(self._varied(brief, pools[index].rows, need)) == need
        share = 1.0 if template.seed_policy == "random" else max(template.explore, _LEAST_RANDOM_SHARE)
        while np.count_nonzero(usable):
            chances = offer.options.propensities(usable, share, self._rng).tolist()
            (index,) = self._chance.choices(range(len(chances)), chances)
            seed = offer.seed(index)
            draft = self._arrange(
                brief, seed, pools.get(index) or self._sources.gather(brief, seed, barred), barred, pins
            )
            if len(draft.keys) >= need:
                chooser = self._model.seed_choosers[brief.name]
                draft.choices.append(chooser.choice(offer.options, index))
                if self._chance.random() * chances[index] < audit.SEED_SHARE:
                    draft.audits += audit.of_seed(
                        chooser.prior.layout, offer.options.features, np.array(chances), index
                    )
                draft.propensity, draft.consistent = chances[index], chances[index] == max(chances)
                draft.seed_features = offer.options.features if share < 1 else None
                return draft
            usable[index] = False  # in this order, items with several values used up `max_per` early
        return None

    def _arrange(self, brief: Brief, seed: Seed, pool: Pool, barred: Keys, pins: Sequence[Pin]) -> Draft:
        luck, visit = Luck(self._chance.getrandbits(63), np.zeros(len(pool.keys))), brief.call.visit
        query = Query(brief.name, (visit,), (len(pool.keys),), pool.keys, pool.rows, pool.sources, pool.likeness, luck)
        features = self._model.describe(query, brief.template)
        scores = self._scores(brief, pool, features, luck)
        pinned = self._pinned(brief, seed, barred, pins) if pins else None
        explores, ahead = self._chance.random() < brief.template.explore, NO_ROWS
        order = best_first(scores, len(scores) if pinned or explores or brief.template.max_per else brief.size)
        if pinned:
            order, ahead = order[~np.isin(pool.keys[order], pinned[1])], pinned[2]
        if brief.template.max_per:
            shown = order[self._varied(brief, pool.rows[order], brief.size, ahead)]
        else:
            shown = order[: brief.size - len(ahead)]
        exploration, audits = None, []
        if explores and len(shown):
            exploration, options = self._explore(brief, pool.rows, order, shown := shown.copy(), ahead)
            if not pinned:
                places = [options.index(one) for one in shown.tolist()]
                layout, turns = self._model.extractor.prior.layout, _turns(pool)[options]
                audits = audit.of_slots(layout, features[options], turns, places, len(shown))
        parts = _taken(shown, pool.keys, pool.rows, features, scores)
        draft = Draft(brief, seed, *parts, pool.named, pool, features, scores, exploration, audits)
        if pinned:
            _insert(draft, *pinned)
        return draft

    def _scores(self, brief: Brief, pool: Pool, features: FeatureMatrix, luck: Luck) -> Floats:
        model, policy = self._model, brief.template.policy
        if challenger := model.challengers.get(brief.name):
            return np.array(challenger(features, self._rng), np.float64)
        if policy == "bandit":
            return model.statistics.posterior(brief.name).scores(features, self._rng, luck.drawn)
        if policy == "affinity":
            return model.extractor.affinity_scores(features).astype(np.float64)
        return 1 / (1 + _turns(pool) + self._rng.random(len(features)))

    def _varied(self, brief: Brief, rows: Rows, size: int, ahead: Rows = NO_ROWS) -> Any:
        """Positions in `rows`. The items `ahead` count towards `size` and `max_per`."""
        kept = varied(np.concatenate([ahead, rows]), size, len(ahead), brief.caps, self._model.catalogue.arrays())
        return kept[len(ahead) :] - len(ahead)

    def _explore(
        self, brief: Brief, rows: Rows, order: Any, shown: Any, ahead: Rows
    ) -> tuple[Exploration | None, list[int]]:
        """Swaps two slots of `shown`, or fills one from the candidates that missed the shelf.

        It also returns the options: those that were to be shown, and then those that could have filled the slot.
        """
        slot, best, others = self._chance.randrange(len(shown)), shown.tolist(), order[~np.isin(order, shown)].tolist()
        if brief.template.max_per:
            rest = np.concatenate([ahead, rows[np.delete(shown, slot)]])
            others = [one for one in others if len(self._varied(brief, rows[one : one + 1], len(rest) + 1, rest))]
        if others and self._chance.random() < 0.5:
            shown[slot] = self._chance.choice(others)
            return Exploration([slot], choices=len(others)), best + others
        if len(shown) < 2:
            return None, best + others
        slots = two_slots(len(shown), self._chance)
        shown[slots] = shown[slots[::-1]]
        return Exploration(slots), best + others

    def _pinned(
        self, brief: Brief, seed: Seed, barred: Keys, pins: Sequence[Pin]
    ) -> tuple[list[int], Keys, Rows, list[str]] | None:
        """The slots, keys, rows and ids of the pins that pass every filter."""
        pins = sorted(pins, key=lambda pin: pin.position)
        ids = parse_ids([pin.item for pin in pins], "pins", len(pins))
        if len({pin.position for pin in pins}) < len(pins) or len(set(ids)) < len(ids):
            raise InvalidInput("`pins` names an item or a position twice")
        search = Search(brief.where, without_traits(seed.narrowing), barred, brief.caps)
        places, keys, rows = self._sources.admitted(keys_of(ids), search)
        return ([pins[at].position - 1 for at in places], keys, rows, [ids[at] for at in places]) if len(keys) else None


@kernel
def _taken(shown: Rows, keys: Keys, rows: Rows, features: Signals, scores: Floats) -> tuple[Keys, Rows, Any, Floats]:
    return keys[shown], rows[shown], features[shown], scores[shown]


def _turns(pool: Pool) -> Any:
    """Each candidate's best place in the order of a source."""
    turns = np.full(len(pool.keys), np.inf)
    for _, offered in pool.sources or [("", np.arange(len(turns)))]:
        turns[offered] = np.minimum(turns[offered], np.arange(len(offered)))
    return turns


def _insert(draft: Draft, slots: list[int], keys: Keys, rows: Rows, ids: list[str]) -> None:
    """A pin beyond the end of a short shelf comes last."""
    before = np.minimum(np.array(slots) - np.arange(len(slots)), len(draft.keys))
    draft.pins = (before + np.arange(len(slots))).tolist()
    if draft.exploration:
        draft.exploration.slots = [slot + int(np.count_nonzero(before <= slot)) for slot in draft.exploration.slots]
    draft.keys, draft.rows = np.insert(draft.keys, before, keys), np.insert(draft.rows, before, rows)
    draft.features, draft.scores = np.insert(draft.features, before, 0, axis=0), np.insert(draft.scores, before, 0)
    draft.named = [*draft.named, (keys, ids)]
