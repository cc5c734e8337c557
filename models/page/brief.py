"""What one request asks of one template, worked out before any retrieval."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...schemas import limits
from ...schemas.config import DEFAULT_SHELF_SIZE, Page, Template
from ...schemas.filters import UNKNOWABLE, Clause, bind
from ...schemas.requests import Request
from ...schemas.values import parse_fields, parse_ids
from ..context import DistinctValues, clock, parse_context
from ..experiments.assignment import arm_of
from ..habits import served_since
from ..kernel import FilterArrays, Keys, Rows
from ..keys import NO_KEYS, joined, keys_of
from ..model import Model
from ..retrieval.selection import compile_conditions
from ..visit import UserState, Visit

_DEFAULT_MIN_SIZE = 4


@dataclass(slots=True)
class Call:
    """One request. `filters` and the keys in `excluded` are its own, and those of the shelf that it continues.

    `arms` are its user's by experiment, and `templates` and `pages` what those change.
    """

    request: Request
    user: str | None
    state: UserState
    context: dict[str, Any]
    visit: Visit
    filters: list[dict[str, Any]]
    clauses: list[Clause]
    excluded: Keys
    arms: dict[str, str] = field(default_factory=dict)
    templates: dict[str, Template] = field(default_factory=dict)
    pages: dict[str, Page] = field(default_factory=dict)
    seed_items: dict[Any, Any] = field(default_factory=dict)  # shared by the templates that have the same filters

    def placeholder(self, name: str) -> Any:
        scope, _, name = name.partition(".")
        if scope == "context":
            return (self.request.context or {}).get(name)
        return self.visit.profile and self.visit.profile.field(name) if self.state.known else UNKNOWABLE


@dataclass(slots=True)
class Brief:
    """`caps` is `max_per` by label field. `offered` are the caller's candidates."""

    call: Call
    name: str
    template: Template
    size: int
    where: FilterArrays
    barred: Keys
    caps: Rows
    offered: list[str] = field(default_factory=list)

    def min_size(self, relaxed: bool) -> int:
        """The default gives way when nothing else can be served."""
        return min(self.size, self.template.min_size or (1 if relaxed else _DEFAULT_MIN_SIZE))


class _Rules(NamedTuple):
    where: list[Clause]
    when: list[Clause]
    caps: Rows


class Briefs:
    def __init__(self, model: Model) -> None:
        self._model = model
        config = self._config = model.config
        self._rules = {
            id(template): _Rules(
                config.where_clauses(template.where),
                config.when_clauses(template.when),
                np.array([template.max_per.get(field, 0) for field in config.label_fields], np.int32),
            )
            for _, template in config.variants
        }
        self._distinct = DistinctValues()
        self._no_filter = compile_conditions([], model.catalogue)

    def call(self, request: Request, user: str | None, state: UserState, now: float, filters: list[Any]) -> Call:
        context = parse_context(request.context, self._config, self._distinct)
        excluded = keys_of(parse_ids(request.exclude, "exclude", limits.CANDIDATES)) if request.exclude else NO_KEYS
        clauses = [clause for where in filters for clause in self._config.where_clauses(where)]
        return Call(request, user, state, context, self._model.visit(state, context, now), filters, clauses, excluded)

    def enrol(self, call: Call) -> None:
        """A visitor with no id is in no experiment."""
        for name, experiment in self._config.experiments.items() if call.user else ():
            call.arms[name] = arm = arm_of(name, experiment, call.user or "")
            call.templates |= experiment.arms[arm].templates
            call.pages |= experiment.arms[arm].pages

    def template(self, call: Call, name: str) -> Template:
        return call.templates.get(name) or self._config.template(name)

    def _rules_of(self, call: Call, name: str) -> _Rules:
        return self._rules[id(self.template(call, name))]

    def brief(self, call: Call, name: str, size: int | None = None) -> Brief:
        template = self.template(call, name)
        barred = joined(call.excluded, self.barred(call.user, call.state, name, call.visit.time))
        size = size or template.size or DEFAULT_SHELF_SIZE
        return Brief(call, name, template, size, self.where(call, name), barred, self._rules_of(call, name).caps)

    def where(self, call: Call, name: str) -> FilterArrays:
        conditions = [
            bind(clause, call.placeholder, call.visit.time)
            for clause in (*self._rules_of(call, name).where, *call.clauses)
        ]
        return compile_conditions(conditions, self._model.catalogue) if conditions else self._no_filter

    def barred(self, user: str | None, state: UserState, name: str, now: float) -> Keys:
        """What the user hid, and what `repeat_after` keeps away."""
        hidden, away_s = self._model.hidden_from(user), self._config.templates[name].repeat_after_s
        return (
            np.concatenate([hidden, served_since(state.served, name, now - away_s)])
            if away_s and state.served
            else hidden
        )

    def suits(self, call: Call, name: str) -> bool:
        """Whether the template's `when` holds."""
        return all(self._holds(call, clause) for clause in self._rules_of(call, name).when)

    def suits_user(self, call: Call, name: str) -> bool:
        """The same where there is no visit, so that only the conditions on the user count."""
        return all(
            self._holds(call, clause) for clause in self._rules_of(call, name).when if clause.field.startswith("user.")
        )

    def _holds(self, call: Call, clause: Clause) -> bool:
        hour, weekday = clock(call.context, call.visit.time)
        if clause.field.startswith("user."):
            if not call.state.known:
                return False
            value = call.visit.profile and call.visit.profile.parsed(clause.field.removeprefix("user."), clause.type)
        elif clause.field in ("hour", "weekday"):
            value = hour if clause.field == "hour" else [str(weekday)]
        else:
            sent = {clause.field: (call.request.context or {}).get(clause.field)}
            value = parse_fields(sent, self._config.context_fields).get(clause.field)
        return bind(clause, call.placeholder, call.visit.time).holds(value)
