"""`where` and `when`: conditions on fields, and their binding to one user, context and moment."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from . import limits
from .errors import InvalidInput, shown, unknown
from .values import PARSERS, FieldType, parse_date_span, parse_duration, parse_number, parse_words

_PLACEHOLDER = re.compile(r"\{((?:user|context)\..+)\}")
_FROM_NOW = re.compile(r"\s*(?:now|([+-])(.*[smhdw]))\s*", re.IGNORECASE)
_OPERATORS = ("min", "max", "not")

UNKNOWABLE = object()
"""The value of a user's field while their shard is away. No condition on it holds, not even `not`."""


class Placeholder(NamedTuple):
    name: str


class FromNow(NamedTuple):
    seconds: float


class Span(NamedTuple):
    low: float
    high: float


Term = str | Span | FromNow | Placeholder


class Clause(NamedTuple):
    """`operator` is "in", "not" or "range". A range has two terms, and None is an open end."""

    field: str
    type: FieldType
    operator: str
    terms: tuple[Term | None, ...]


class Condition(NamedTuple):
    """The field holds one of `labels` or lies in one of `spans`; if `negated`, it does not."""

    field: str
    negated: bool
    labels: list[str]
    spans: list[Span]

    def holds(self, value: Any) -> bool:
        """`value` is parsed: None, a number or a list of labels."""
        if isinstance(value, list):
            found = not {label.casefold() for label in self.labels}.isdisjoint(map(str.casefold, value))
        else:
            found = value is not None and any(low <= value <= high for low, high in self.spans)
        return found != self.negated


def parse_clauses(where: Mapping[str, Any], fields: Mapping[str, FieldType], placeholders: list[str]) -> list[Clause]:
    """
    >>> parse_clauses({"stock": {"min": 1}}, {"stock": "number"}, [])
    [Clause(field='stock', type='number', operator='range', terms=(Span(low=1.0, high=1.0), None))]
    """
    clauses: list[Clause] = []
    for field, condition in where.items():
        if field not in fields:
            raise unknown("field", field, fields)
        if fields[field] in ("stored", "vector"):
            raise InvalidInput(f"`{field}` is {fields[field]}; to filter on it, declare it a category, number or date")
        clauses += _clauses(field, fields[field], condition, placeholders)
    return clauses


def _clauses(field: str, declared: FieldType, condition: Any, placeholders: list[str]) -> Iterator[Clause]:
    def terms(value: Any) -> tuple[Term, ...]:
        values = value if isinstance(value, list) else [value]
        if len(values) > limits.VALUES_PER_FIELD:
            raise InvalidInput(f"`{field}` has {len(values)} values; the limit is {limits.VALUES_PER_FIELD}")
        if any(one is None or isinstance(one, list | dict) for one in values):
            raise InvalidInput(f"`{field}` is {shown(value)}; expected a value, a list of values, or min, max or not")
        if declared == "text" and any(len(_terms(one, field, declared, placeholders)) > 1 for one in values):
            raise InvalidInput(f"`{field}` is text: give one phrase, whose words must all be there, or single words")
        return tuple(term for one in values for term in _terms(one, field, declared, placeholders))

    if declared == "text" and isinstance(condition, str):
        words = _terms(condition, field, declared, placeholders)
        yield from [Clause(field, declared, "in", (word,)) for word in words] or [Clause(field, declared, "in", ())]
    elif not isinstance(condition, dict) or not condition:
        yield Clause(field, declared, "in", terms(condition))
    else:
        for operator in condition.keys() - set(_OPERATORS):
            raise InvalidInput(f"`{field}`: {unknown('key', operator, _OPERATORS)}")
        if "not" in condition:
            yield Clause(field, declared, "not", terms(condition["not"]))
        if "min" in condition or "max" in condition:
            if declared not in ("number", "date"):
                raise InvalidInput(f"`{field}` is {declared}; min and max are for a number or a date")
            ends = [terms([condition[end]])[0] if end in condition else None for end in ("min", "max")]
            yield Clause(field, declared, "range", tuple(ends))


def _terms(value: Any, field: str, declared: FieldType, placeholders: list[str]) -> list[Term]:
    if isinstance(value, str) and (found := _PLACEHOLDER.fullmatch(value.strip())):
        if found[1] not in placeholders:
            raise InvalidInput(f"`{field}`: {unknown('placeholder', found[1], placeholders)} (declare the field)")
        return [Placeholder(found[1])]
    return _literals(value, field, declared)


def _literals(value: Any, field: str, declared: FieldType) -> list[Term]:
    if declared == "number":
        return [Span(*[parse_number(value, field)] * 2)]
    if declared != "date":
        return list(parse_words(value, field) if declared == "text" else PARSERS[declared](value, field))
    if isinstance(value, str) and (found := _FROM_NOW.fullmatch(value)):
        return [FromNow(float(f"{found[1]}1") * parse_duration(found[2], field) if found[1] else 0.0)]
    return [Span(*parse_date_span(value, field))]


def bind(clause: Clause, lookup: Callable[[str], Any], now: float) -> Condition:
    """`lookup` gives a placeholder's value as it was sent. One that is missing or unreadable matches nothing."""
    groups: list[list[Any]] = []
    for term in clause.terms:
        if not isinstance(term, Placeholder):
            groups.append([term])
        elif (value := lookup(term.name)) is UNKNOWABLE:
            return Condition(clause.field, False, [], [])
        else:
            groups.append(_readable(value, clause))
    groups = [[_at(term.seconds, now) if isinstance(term, FromNow) else term for term in group] for group in groups]
    if clause.operator == "range":
        lows = [span.low if span else -math.inf for span in groups[0]]
        highs = [span.high if span else math.inf for span in groups[1]]
        return Condition(clause.field, False, [], [Span(min(lows), max(highs))] if lows and highs else [])
    found = [term for group in groups for term in group]
    is_label = clause.type in ("category", "text")
    return Condition(clause.field, clause.operator == "not", found if is_label else [], [] if is_label else found)


def _readable(value: Any, clause: Clause) -> list[Term]:
    values = [one for one in (value if isinstance(value, list) else [value]) if one is not None]
    try:
        return [term for one in values for term in _literals(one, clause.field, clause.type)]
    except InvalidInput:
        return []


def _at(seconds: float, now: float) -> Span:
    """Rounded inwards by up to a thousandth, so that requests close in time share one cached selection."""
    step = max(1.0, abs(seconds) / 1000)
    return Span(math.ceil((now + seconds) / step) * step, math.floor((now + seconds) / step) * step)
