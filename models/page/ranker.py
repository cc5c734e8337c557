"""Answers a rank request: candidates, features, one Thompson draw, and the decision to learn from."""

import random
from typing import Any

import numpy as np

from ...schemas import limits
from ...schemas.answers import Shelf, ShelfItem
from ...schemas.config import DEFAULT_SHELF_SIZE, Template
from ...schemas.errors import InvalidInput
from ...schemas.requests import RankRequest, Request
from ...schemas.values import parse_id, parse_ids
from ..catalogue import HIDDEN
from ..context import parse_context
from ..decision import ID_RANDOM_BITS, Decision, Exploration, decision_id, route_of
from ..kernel import Keys
from ..keys import first_occurrences, keys_of
from ..model import Model, UserState
from .popular import Popular

_POPULAR_CANDIDATES = 200


def asker(request: Request) -> str | None:
    return None if request.user is None else parse_id(request.user, "user")


class Ranker:
    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model = model
        self._rng = rng
        self._random = random.Random(rng.bytes(32))
        self._popular = Popular(model)

    def rank(self, request: RankRequest, user: str | None, state: UserState, now: float) -> tuple[Shelf, Decision]:
        model, catalogue = self._model, self._model.catalogue
        template = model.config.template(request.template)
        visit = model.visit(state, parse_context(request.context, model.config), now)
        offered = self._offered(request, template)
        size = request.size or template.size or min(len(offered), limits.SHELF_ITEMS) or DEFAULT_SHELF_SIZE
        barred = model.hidden_from(user)
        if request.exclude:
            barred = np.concatenate([barred, keys_of(parse_ids(request.exclude, "exclude", limits.CANDIDATES))])

        keys = keys_of(offered)
        if "popular" in template.sources:
            popular = self._popular.top(max(_POPULAR_CANDIDATES, size) + len(barred), now)
            keys = np.concatenate([keys, catalogue.items.keys[popular]])
        places = _first_not_barred(keys, barred)
        rows = catalogue.items.find(keys[places])
        allowed = catalogue.status.data[rows] != HIDDEN
        places, rows = places[allowed], rows[allowed]
        keys = keys[places]

        features = model.features(visit, request.template, keys, rows)
        scores = features @ model.statistics.posterior(request.template).draw(self._rng).astype(np.float32)
        order = (-scores).argsort()
        exploration = self._explore(order, size) if self._random.random() < template.explore else None
        order = order[:size]

        cards = catalogue.cards.data[rows[order]]
        items = [
            ShelfItem(card[0], card[1], card[2], score) if card else ShelfItem(offered[place], None, None, score)
            for card, place, score in zip(cards, places[order].tolist(), scores[order].tolist(), strict=True)
        ]
        if request.fields is not None:
            for item, row in zip(items, rows[order], strict=True):
                record = catalogue.record(row)
                item.fields = {name: record and record.field(name) for name in request.fields}
        route = self._random.getrandbits(16) if user is None else route_of(user)
        name = decision_id(route, self._random.getrandbits(ID_RANDOM_BITS))
        ids = [item.item for item in items]
        decision = model.decision(name, user, request.template, visit, ids, keys[order], features[order])
        decision.exploration = exploration
        return Shelf(name, request.template, template.title or request.template, {}, items), decision

    def _offered(self, request: RankRequest, template: Template) -> list[str]:
        if request.candidates is None:
            if template.sources == ["request"]:
                raise InvalidInput(f"template {request.template!r} ranks the caller's items; send `candidates`")
            return []
        if "request" not in template.sources:
            raise InvalidInput(
                f'template {request.template!r} takes no `candidates`; add "request" to its sources, or send none'
            )
        return parse_ids(request.candidates, "candidates", limits.CANDIDATES)

    def _explore(self, order: Any, size: int) -> Exploration | None:
        """Swaps two slots, or fills one from the candidates that missed the shelf."""
        shown = min(size, len(order))
        if len(order) > shown and (shown < 2 or self._random.random() < 0.5):
            one, other = self._random.randrange(shown), self._random.randrange(shown, len(order))
            exploration = Exploration([one], choices=len(order) - shown)
        elif shown >= 2:
            one, other = self._random.sample(range(shown), 2)
            exploration = Exploration([one, other])
        else:
            return None
        order[one], order[other] = order[other], order[one]
        return exploration


def _first_not_barred(keys: Keys, barred: Keys) -> Any:
    places = first_occurrences(np.concatenate([barred, keys])) - len(barred)
    return places[places >= 0]
