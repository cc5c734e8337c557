"""Lays out a page: which templates suit the visit, in what order, with no item twice and no twin or thin shelves."""

import random
from bisect import bisect_left
from collections import Counter
from functools import lru_cache

import numpy as np

from ...schemas.config import Page
from ..bandits.choice import Options
from ..features.shelves import describe_shelves
from ..habits import habits_in
from ..kernel import IntTable, Slots
from ..keys import NO_KEYS, joined, keys_of, qualified
from ..model import Model
from .brief import Brief, Briefs, Call
from .content import Content, Draft, two_slots
from .offers import Offer, Offers
from .seed import NO_SEED, Part, Seeds

_DEFAULT_PAGE_SIZE = 5
_CACHED_PAGES = 64
_COUNTED_REPEATS = 3  # later shelves of a template share the effects of its third

Arm = tuple[str, int]
"""A template, and how many of its shelves come before this one."""


class Layout:
    def __init__(
        self,
        model: Model,
        briefs: Briefs,
        seeds: Seeds,
        offers: Offers,
        content: Content,
        rng: np.random.Generator,
        chance: random.Random,
    ) -> None:
        self._model = model
        self._briefs = briefs
        self._seeds = seeds
        self._offers = offers
        self._content = content
        self._rng = rng
        self._chance = chance

    def shelves(self, call: Call, name: str, size: int | None) -> list[Draft]:
        config = self._model.config
        page = call.pages.get(name) or config.all_pages[name]
        templates = config.templates_of(page)
        size = size or page.size or max(_DEFAULT_PAGE_SIZE, len(templates))
        briefs = {one: self._briefs.brief(call, one) for one in templates if self._briefs.suits(call, one)}
        if not briefs:
            return []
        offers = {one: self._offers.offer(brief) for one, brief in briefs.items() if brief.template.seed_parts}
        arms = [
            (one, nth)
            for one, brief in briefs.items()
            for nth in range(brief.template.per_page or (size if one in offers else 1))
        ]
        options = self._weigh(call, name, arms, offers)
        turns = self._turns(page, briefs, arms, options, size)
        placed = self._fill(briefs, offers, turns, size, False) or self._fill(briefs, offers, turns, size, True)

        fixed = sum(template in page.fixed and nth == 0 for (template, nth), _ in placed)
        shown = list(range(len(placed)))
        if len(placed) - fixed >= 2 and self._chance.random() < page.explore:
            one, other = (fixed + slot for slot in two_slots(len(placed) - fixed, self._chance))
            shown[one], shown[other] = other, one
        for meant, (arm, draft) in enumerate(placed[fixed:], fixed):
            draft.choices.append(self._model.page_choosers[name].choice(options, arms.index(arm)))
            draft.choices[-1].places = (len(placed), meant, shown[meant])
        return [placed[meant][1] for meant in shown]

    def _weigh(self, call: Call, page: str, arms: list[Arm], offers: dict[str, Offer]) -> Options:
        promises = {name: offer.promise() for name, offer in offers.items()}
        x = describe_shelves(habits_in(call.state.habits), promises, arms)
        return self._model.page_choosers[page].weigh(self._model.statistics, call.visit, x, *_subjects(tuple(arms)))

    def _turns(self, page: Page, briefs: dict[str, Brief], arms: list[Arm], options: Options, size: int) -> list[str]:
        """Templates in the order to try them. One with no `per_page` comes again only to fill a short page."""

        def standing(arm: Arm, score: float) -> tuple[int, float, str]:
            name, nth = arm
            if name in page.fixed and nth == 0:
                return -1, page.fixed.index(name), name
            return 0 if briefs[name].template.per_page else nth, -score, name

        tiers, _, turns = map(list, zip(*sorted(map(standing, arms, options.draw(self._rng).tolist())), strict=True))
        fixed, contenders = bisect_left(tiers, 0), bisect_left(tiers, 1)
        if fixed < size < contenders and self._chance.random() < page.explore:
            turns.insert(size - 1, turns.pop(self._chance.randrange(size, contenders)))
        return turns

    def _fill(
        self, briefs: dict[str, Brief], offers: dict[str, Offer], turns: list[str], size: int, relaxed: bool
    ) -> list[tuple[Arm, Draft]]:
        placed: list[tuple[Arm, Draft]] = []
        taken: list[list[Part]] = []
        shown, counts, spent = NO_KEYS, Counter[str](), set()
        for name in turns:
            if name in spent or len(placed) == size:
                continue
            brief = briefs[name]
            barred, need = joined(brief.barred, shown), brief.min_size(relaxed)
            if name in offers:
                draft = self._content.with_best_seed(brief, offers[name], barred, need, taken)
            else:
                draft = self._content.with_seed(brief, NO_SEED, barred)
            if draft is None or len(draft.keys) < need:
                spent.add(name)
                continue
            placed.append(((name, counts[name]), draft))
            counts[name] += 1
            shown = joined(shown, draft.keys)
            taken.append(self._seeds.parts(brief.template, draft.seed.rows))
        return placed


@lru_cache(_CACHED_PAGES)
def _subjects(arms: tuple[Arm, ...]) -> tuple[Slots, IntTable]:
    """The key of each arm's effects, all of which are crossed with the situation."""
    keys = keys_of([qualified(name, str(min(nth, _COUNTED_REPEATS - 1))) for name, nth in arms])[:, None]
    return keys, np.ones(keys.shape, np.int32)
