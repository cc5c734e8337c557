"""Answers a rank or a page request with shelves, and with the decisions to learn from."""

import random

import msgspec
import numpy as np
from msgspec import UNSET

from ...schemas import limits
from ...schemas.answers import Shelf, ShelfItem
from ...schemas.config import Template
from ...schemas.errors import InvalidInput, shown, unknown
from ...schemas.requests import PageRequest, Pin, RankRequest, Request
from ...schemas.values import parse_id, parse_ids
from ..bandits.position import ITEMISED, WHOLE_SHELF
from ..decision import ID_RANDOM_BITS, Decision, decision_id, route_of
from ..experiments.assignment import segment_of
from ..model import Model
from ..visit import UserState
from .brief import Brief, Briefs
from .content import Content, Draft
from .layout import Layout
from .offers import Offers
from .seed import NO_SEED, Seeds

Served = tuple[Shelf, Decision]


def asker(request: Request) -> str | None:
    return None if request.user is None else parse_id(request.user, "user")


def no_such_shelf(decision: str) -> InvalidInput:
    return InvalidInput(
        f"`after` is {shown(decision)}, which names no shelf whose reward window is open; ask again without it"
    )


class Ranker:
    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model = model
        self._chance = random.Random(rng.bytes(32))
        self._briefs = Briefs(model)
        self._seeds = Seeds(model)
        self._offers = Offers(model, self._seeds)
        self._content = Content(model, self._seeds, rng, self._chance)
        self._layout = Layout(model, self._briefs, self._seeds, self._offers, self._content, rng, self._chance)

    def rank(
        self, request: RankRequest, user: str | None, state: UserState, now: float, earlier: Decision | None = None
    ) -> Served:
        """`earlier` is the decision that the request names in `after`."""
        template = self._model.config.template(request.template)
        filters, offset = [request.where] if request.where else [], 0
        seeded = request.seed is not None or template.seed_parts
        fixed = self._seeds.named(request.template, template, request.seed) if seeded else []
        if earlier:
            fixed, offset = self._continued(request, user, earlier, fixed), earlier.offset + len(earlier.items)
            inherited = msgspec.json.decode(earlier.where or b"[]")
            filters = inherited + [where for where in filters if where not in inherited]
            if len(msgspec.json.encode(filters)) > limits.EVENT_BYTES:
                raise InvalidInput(f"the filters of this shelf take more than {limits.EVENT_BYTES} bytes")
        call = self._briefs.call(request, user, state, now, filters)
        self._briefs.enrol(call)
        template = self._briefs.template(call, request.template)
        if earlier:
            shown_before = np.frombuffer(earlier.barred + earlier.keys, np.uint64)
            call.excluded = np.union1d(call.excluded, shown_before)
            if len(call.excluded) > 2 * limits.CANDIDATES:
                raise InvalidInput(f"this shelf has shown or excluded more than {2 * limits.CANDIDATES} items")
        offered = _offered(request, template)
        size = (
            request.size
            or template.size
            or min(len(offered) + len(request.pins or ()) * bool(offered), limits.SHELF_ITEMS)
        )
        brief = self._briefs.brief(call, request.template, size)
        brief.offered = offered
        pins = [Pin(pin.item, pin.position - offset) for pin in request.pins or ()]
        draft = self._draft(brief, fixed, [pin for pin in pins if 0 < pin.position <= brief.size])
        return self._serve(draft, self._route(user), offset)

    def page(
        self, request: PageRequest, user: str | None, state: UserState, now: float, kept: list[Draft] | None = None
    ) -> list[Served]:
        """The shelves' drafts are added to `kept`."""
        pages = self._model.config.all_pages
        name = next(iter(pages)) if request.page is None else request.page
        if name not in pages:
            raise unknown("page", name, pages)
        call = self._briefs.call(request, user, state, now, [request.where] if request.where else [])
        self._briefs.enrol(call)
        drafts = self._layout.shelves(call, name, request.size)
        if kept is not None:
            kept += drafts
        # So that a shelf that is continued brings no item of the others.
        call.excluded = np.concatenate([call.excluded, *(draft.keys for draft in drafts)])[: 2 * limits.CANDIDATES]
        curve = self._model.positions.curve(self._model.page_choosers[name].name, pages[name].position_decay, now)
        route, served = self._route(user), []
        for position, (draft, bias) in enumerate(zip(drafts, curve[: len(drafts)].tolist(), strict=False), 1):
            for choice in draft.choices:
                choice.bias = (bias[WHOLE_SHELF], bias[ITEMISED])
            shelf, decision = self._serve(draft, route, shelf_bias=bias[WHOLE_SHELF])
            decision.page, decision.page_position = name, position
            served.append((shelf, decision))
        return served

    def _draft(self, brief: Brief, fixed: list[int], pins: list[Pin]) -> Draft:
        if all(fixed):
            seed = self._seeds.of(brief.template, fixed) if fixed else NO_SEED
            return self._content.with_seed(brief, seed, brief.barred, pins)
        offer = self._offers.offer(brief, fixed)
        for need in dict.fromkeys(map(brief.min_size, (False, True))):
            if draft := self._content.with_best_seed(brief, offer, brief.barred, need, [], pins):
                return draft
        return self._content.empty(brief, NO_SEED)

    def _continued(self, request: RankRequest, user: str | None, earlier: Decision, asked: list[int]) -> list[int]:
        """The seed of the shelf that the request continues."""
        if earlier.user not in (None, user):
            raise InvalidInput("`after` names a shelf that was served to another user; send the same `user`")
        if earlier.template != request.template:
            raise InvalidInput(f"`after` names a shelf of template {earlier.template!r}, not {request.template!r}")
        fixed = self._seeds.named(request.template, self._model.config.template(request.template), earlier.seed)
        if any(row and row != same for row, same in zip(asked, fixed, strict=True)):
            raise InvalidInput(f"`after` continues the seed {earlier.seed}; leave `seed` out")
        return fixed

    def _route(self, user: str | None) -> int:
        return self._chance.getrandbits(16) if user is None else route_of(user)

    def _serve(self, draft: Draft, route: int, offset: int = 0, shelf_bias: float = 1.0) -> Served:
        brief, call, items = draft.brief, draft.brief.call, self._items(draft)
        name = decision_id(route, call.visit.time, self._chance.getrandbits(ID_RANDOM_BITS))
        slots = [item.item for item in items], draft.keys.tobytes(), offset, shelf_bias, draft.pins
        decision = self._model.decision(name, call.user, brief.name, call.visit, *slots)
        self._model.complete(brief.name, (decision,), (call.visit,), draft.features)
        decision.exploration, decision.choices = draft.exploration, tuple(draft.choices)
        candidates = draft.pool_features if brief.template.policy == "bandit" else None
        decision.reasons = self._model.reasons.pack(decision, candidates, draft.seed_features)
        # Swapped and unswapped shelves must be alike, which those of an arm that swaps more or less often are not.
        is_usual = brief.template.explore == self._model.config.templates[brief.name].explore
        decision.comparable = is_usual and not (
            offset or draft.pins or (draft.exploration and draft.exploration.choices)
        )
        decision.audits = None if offset else draft.audits or None
        decision.seed = self._seeds.labels(brief.template, draft.seed)
        decision.propensity, decision.consistent = draft.propensity, draft.consistent
        decision.where = msgspec.json.encode(call.filters) if call.filters else b""
        decision.barred, decision.offset = call.excluded.tobytes(), offset
        title = self._seeds.title(brief.name, brief.template, draft.seed)
        shelf = Shelf(name, brief.name, title, decision.seed, items, propensity=draft.propensity or UNSET)
        if call.arms:
            self._count_in_experiments(draft, shelf, decision)
        return shelf, decision

    def _count_in_experiments(self, draft: Draft, shelf: Shelf, decision: Decision) -> None:
        """Each counts every shelf of a page, and a single shelf if it is one of its own templates."""
        call, config = draft.brief.call, self._model.config
        on_page = isinstance(call.request, PageRequest)
        arms = {
            name: arm
            for name, arm in call.arms.items()
            if on_page or shelf.template in config.experiments[name].templates
        }
        shelf.arms, decision.trials = arms or UNSET, {}
        for name, arm in arms.items():
            experiment = config.experiments[name]
            decision.trials[experiment.id] = (arm, segment_of(config, experiment, call.visit.profile, call.context))
        if draft.brief.template.seeds and draft.seed.rows:
            decision.seed_level = len(self._model.catalogue.taxonomy.lineage(draft.seed.rows[0]))

    def _items(self, draft: Draft) -> list[ShelfItem]:
        catalogue, fields = self._model.catalogue, draft.brief.call.request.fields
        cards = catalogue.cards.data.take(draft.rows).tolist()
        if None in cards:
            ids = {key: name for keys, names in draft.named for key, name in zip(keys.tolist(), names, strict=True)}
            cards = [card or (ids[key], None, None) for card, key in zip(cards, draft.keys.tolist(), strict=True)]
        scores = draft.scores.tolist()
        items = [ShelfItem(name, kind, title, score) for (name, kind, title), score in zip(cards, scores, strict=True)]
        if fields is not None:
            for item, row in zip(items, draft.rows, strict=True):
                record = catalogue.record(row)
                item.fields = {name: record and record.field(name) for name in fields}
        return items


def _offered(request: RankRequest, template: Template) -> list[str]:
    if request.candidates is None:
        if template.needs_candidates:
            raise InvalidInput(f"template {request.template!r} ranks the caller's items; send `candidates`")
        return []
    if "request" not in template.source_names:
        raise InvalidInput(
            f'template {request.template!r} takes no `candidates`; add "request" to its sources, or send none'
        )
    return parse_ids(request.candidates, "candidates", limits.CANDIDATES)
