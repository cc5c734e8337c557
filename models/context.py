"""The situation of a request: the clock, the caller's context fields and the user's profile."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..schemas import limits
from ..schemas.config import CLOCK_FIELDS, Config
from ..schemas.errors import InvalidInput, shown
from ..schemas.values import PARSERS, FieldType, parse_number, parse_weekday
from .keys import keys_of, qualified
from .levels import GIVEN
from .records import Record

HOURS_PER_PART = 4
_CACHED_SITUATIONS = 4096
_CROSSED: tuple[FieldType, ...] = ("category", "number")


class Situation(NamedTuple):
    """Packed `keys` of the values that hold, and each one's index among the `facets`.

    `numbers` has NaN for those that are missing, and `given` packs the others.
    """

    keys: bytes
    facets: bytes
    numbers: tuple[float, ...]
    given: bytes


def facets(config: Config, *types: FieldType) -> list[str]:
    """The names of the context and user fields of these types."""
    return [name for name, declared in config.context_fields.items() if declared in types] + [
        f"user.{name}" for name, declared in config.user_fields.items() if declared in types
    ]


def crossed_facets(config: Config) -> list[str]:
    return [*facets(config, *_CROSSED), *CLOCK_FIELDS]


class DistinctValues:
    """Each value of a situation gets counts of its own, so a worker takes in only so many for each field."""

    def __init__(self) -> None:
        self._known: dict[str, set[str]] = defaultdict(set)

    def admit(self, field: str, label: str) -> bool:
        known = self._known[field]
        if len(known) < limits.DISTINCT_CONTEXT_VALUES:
            known.add(label)
        return label in known


def parse_context(context: Mapping[str, Any] | None, config: Config, distinct: DistinctValues) -> dict[str, Any]:
    """The declared fields of a caller's context, and its own `hour` and `weekday` if it gives them."""
    if not context:
        return {}
    parsed = {}
    for name, value in context.items():
        if (declared := config.context_fields.get(name)) is None or value is None or value == "":
            continue
        value = PARSERS[declared](value, name)
        if declared in _CROSSED:
            parsed[name] = value
        for label in value[: limits.CONTEXT_VALUES_PER_FIELD] if declared == "category" else ():
            if not distinct.admit(name, label):
                raise InvalidInput(
                    f"`context.{name}` has had {limits.DISTINCT_CONTEXT_VALUES} distinct values, which is the limit, "
                    f'and {shown(label)} is another; send a coarser value, or declare the field "stored"'
                )
    if context.get("hour") is not None:
        hour = parse_number(context["hour"], "hour")
        if not 0 <= hour < 24:
            raise InvalidInput(f"`hour` is {shown(context['hour'])}; expected 0 to 23")
        parsed["hour"] = int(hour)
    if context.get("weekday") is not None:
        parsed["weekday"] = parse_weekday(context["weekday"])
    return parsed


def clock(context: Mapping[str, Any], time: float) -> tuple[int, int]:
    """The hour and the weekday: in UTC, unless the context gives its own."""
    hours = int(time // 3600)
    return context.get("hour", hours % 24), context.get("weekday", (hours // 24 + 3) % 7)  # 1970 began on a Thursday


class SituationReader:
    def __init__(self, config: Config) -> None:
        self._crossed = crossed_facets(config)
        self._distinct = DistinctValues()
        self._numeric = dict(zip(names := facets(config, "number"), keys_of(names).tolist(), strict=True))
        self._context_fields = [name for name, kind in config.context_fields.items() if kind in _CROSSED]
        self._situation = lru_cache(_CACHED_SITUATIONS)(self._work_out)
        self._user_fields: dict[str, FieldType] = {
            name: kind for name, kind in config.user_fields.items() if kind in _CROSSED
        }

    def read(self, context: Mapping[str, Any], profile: Record | None, time: float) -> Situation:
        """`context` comes from `parse_context`."""
        hour, weekday = clock(context, time)
        values = [hour // HOURS_PER_PART, weekday, *map(context.get, self._context_fields)]
        for name, kind in self._user_fields.items():
            values.append(profile and profile.parsed(name, kind))
        for index, value in enumerate(values):
            if type(value) is list:
                values[index] = tuple(value[: limits.CONTEXT_VALUES_PER_FIELD])
        return self._situation(*values)

    def _work_out(self, part_of_day: int, weekday: int, *values: Any) -> Situation:
        known = dict(zip(self._crossed, (*values, (str(part_of_day),), (str(weekday),)), strict=True))
        names, indices = [], []
        for index, (facet, value) in enumerate(known.items()):
            labels = [_band(value)] if isinstance(value, float) else value or ()
            labels = [label for label in labels if self._distinct.admit(facet, label)]
            names += [qualified(facet, label) for label in labels]
            indices += [index] * len(labels)
        numbers = tuple(one if isinstance(one, float) else math.nan for one in map(known.get, self._numeric))
        given = [pair for pair in zip(self._numeric.values(), numbers, strict=True) if not math.isnan(pair[1])]
        packed = keys_of(names).tobytes(), np.array(indices, np.int32).tobytes()
        return Situation(*packed, numbers, np.array(given, GIVEN).tobytes())


def _band(number: float) -> str:
    return str(round(3 * math.copysign(math.log1p(abs(number)), number)))
