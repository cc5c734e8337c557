"""Decisions for the lists that other systems ranked. Their features are worked out for many at once."""

from collections import defaultdict

import numpy as np

from ..models.decision import Decision
from ..models.features.base import Query
from ..models.keys import unpacked
from ..models.model import Model
from ..models.visit import UserState, Visit
from .entries import Acted, Listed
from .waiting import Feedback


def known_until(event: Listed, early: list[Feedback]) -> float:
    """Features are as they stood when the list was shown, and before any of its own clicks."""
    return min([event.time, *(own.time - 1 for own in early if isinstance(own, Acted))]) if early else event.time


class Reported:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._templates = model.config.templates
        self._incomplete: dict[str, list[tuple[Decision, Visit]]] = defaultdict(list)

    def decision(self, event: Listed, keys: bytes, user: UserState, early: list[Feedback]) -> Decision:
        """It lacks its features until `complete`."""
        # In a rolling restart, the worker that took it in may know a template that this one does not.
        known = event.template if event.template in self._templates else next(iter(self._templates))
        visit = self._model.visit(user, event.context, event.time, known_until(event, early))
        decision = self._model.decision(event.decision, event.user, known, visit, event.ranked, keys)
        decision.template = event.template
        self._incomplete[known].append((decision, visit))
        return decision

    def complete(self) -> None:
        model = self._model
        for template, waiting in self._incomplete.items():
            decisions, visits = zip(*waiting, strict=True)
            keys = unpacked([one.keys for one in decisions])
            counts = [len(one.items) for one in decisions]
            query = Query(template, visits, counts, keys, model.catalogue.items.find(keys))
            model.complete(template, decisions, visits, features := model.describe(query))
            if self._templates[template].shadow:
                scores = features @ model.statistics.posterior(template).mean
                for decision, (_, part) in zip(decisions, query.parts(), strict=True):
                    order = np.lexsort((keys[part], -scores[part]))  # a tie must not fall back on the logged order
                    decision.shadow = order.argsort().astype(np.float32).tobytes()
        self._incomplete.clear()
