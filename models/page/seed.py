"""A seed: how it is named, what it narrows a shelf to, and when two are too alike for one page."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz, process, utils

from ...schemas.config import ITEM_SEED, TITLE_PLACEHOLDER, Template
from ...schemas.errors import InvalidInput, shown, unknown
from ...schemas.values import Id, parse_id
from ..catalogue import AVAILABLE
from ..kernel import Floats, FloatTable, IntTable, Rows
from ..keys import UNKNOWN
from ..model import Model
from ..retrieval.selection import FIRST_TRAIT, MUST, NOT_ITEM, NOT_VALUE, TRAITS, UNNARROWED
from ..retrieval.traits import add_traits
from ..taxonomy import HOLDERS

_NAMES_COMPARED = 50_000

Part = tuple[str, int]
"""A role, which is a field or "like" and a field, and a row of the taxonomy or of the catalogue."""


class Seed(NamedTuple):
    """`rows` has one for each of the template's parts. `shares` are those of the traits in `narrowing`."""

    rows: list[int]
    narrowing: Rows
    shares: Floats


NO_SEED = Seed([], UNNARROWED, np.zeros(TRAITS))


class Seeds:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._catalogue = model.catalogue
        self._taxonomy = model.catalogue.taxonomy

    def narrowings(self, template: Template, seeds: IntTable) -> tuple[IntTable, FloatTable]:
        """For (seeds, parts), a narrowing each, and the shares of its traits."""
        narrowings = np.zeros((len(seeds), FIRST_TRAIT + TRAITS), np.int32)
        narrowings[:, MUST : MUST + len(template.seeds)] = seeds[:, : len(template.seeds)]
        if template.like is None:
            return narrowings, np.zeros((len(seeds), TRAITS))
        narrowings[:, NOT_ITEM if template.like == ITEM_SEED else NOT_VALUE] = seeds[:, -1]
        heaps = self._model.index.popular.arrays()
        return narrowings, add_traits(narrowings, self._catalogue.size, heaps, self._catalogue.arrays())

    def of(self, template: Template, rows: list[int]) -> Seed:
        narrowings, shares = self.narrowings(template, np.array([rows], np.int32))
        return Seed(rows, narrowings[0], shares[0])

    def named(self, name: str, template: Template, given: Mapping[str, Id] | Id | None) -> list[int]:
        """The row of each part that a request names, and UNKNOWN for the rest."""
        parts = template.seed_parts
        if not isinstance(given, Mapping | None):
            if len(parts) > 1:
                raise InvalidInput(f"template {name!r} has the seeds {parts}; send `seed` as an object that names them")
            given = {parts[0] if parts else "": given}
        for part in (given or {}).keys() - set(parts):
            raise unknown("seed field", part, parts) if parts else InvalidInput(f"template {name!r} takes no `seed`")
        return [self._find(template, part, given[part]) if given and part in given else UNKNOWN for part in parts]

    def _find(self, template: Template, part: str, given: Id) -> int:
        name, catalogue = parse_id(given, f"seed.{part}"), self._catalogue
        if _is_item(template, part):
            if row := catalogue.find(name):
                return row
            rows = np.flatnonzero(catalogue.status.data == AVAILABLE)[:_NAMES_COMPARED]
            known = [spelling for card in catalogue.cards.data[rows] for spelling in (card[0], card[2])]
        else:
            if found := self._taxonomy.find(part, [name])[0]:
                return max(found, key=lambda value: self._taxonomy.value_of.data[value, HOLDERS])
            known = self._taxonomy.names(part, _NAMES_COMPARED)
        nearest = process.extractOne(name, known, scorer=fuzz.ratio, processor=utils.default_process)
        hint = f"the nearest is {shown(nearest[0])}" if nearest else "the catalogue has none yet"
        raise InvalidInput(f"`seed`: unknown {part} {shown(name)}; {hint}")

    def labels(self, template: Template, seed: Seed) -> dict[str, str]:
        return {
            part: self._catalogue.cards.data[row][0] if _is_item(template, part) else self._taxonomy.labels.data[row]
            for part, row in zip(template.seed_parts, seed.rows, strict=False)
        }

    def title(self, name: str, template: Template, seed: Seed) -> str:
        """With no seed, which is a shelf that none could fill, a title that needs one is empty."""
        if template.title is None or not template.seed_parts:
            return template.title or name
        titles = {
            part: self._catalogue.title(row) if _is_item(template, part) else self._taxonomy.title(row)
            for part, row in zip(template.seed_parts, seed.rows, strict=False)
        }
        return TITLE_PLACEHOLDER.sub(lambda found: titles[found[1]], template.title) if titles else ""

    def parts(self, template: Template, rows: list[int]) -> list[Part]:
        return list(zip(_roles(template), rows, strict=False))

    def twins(self, template: Template, seeds: IntTable, taken: list[list[Part]]) -> set[int]:
        """The positions of the seeds that are too like one that is taken."""
        roles = _roles(template)
        rivals = [other for other in taken if any(role in roles for role, _ in other)]
        parts = (self.parts(template, rows) for rows in seeds.tolist() if rivals)
        return {index for index, own in enumerate(parts) for other in rivals if self._are_twins(own, other)}

    def _are_twins(self, one: list[Part], other: list[Part]) -> bool:
        """Whether each part of the simpler seed is in the other, or lies above or below a part of it."""
        one, other = (one, other) if len(one) <= len(other) else (other, one)
        return len({part for part in one for peer in other if self._related(part, peer)}) == len(one)

    def _related(self, one: Part, other: Part) -> bool:
        if one[0] != other[0] or one[0] == f"like {ITEM_SEED}":
            return one == other
        return one[1] in self._taxonomy.lineage(other[1]) or other[1] in self._taxonomy.lineage(one[1])


def _roles(template: Template) -> list[str]:
    return [*template.seeds, f"like {template.like}"] if template.like else template.seeds


def _is_item(template: Template, part: str) -> bool:
    return part == template.like == ITEM_SEED
