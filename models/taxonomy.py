"""The values of category and text fields: their rows, names and parents."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from ..schemas import limits
from .kernel import Rows
from .keys import UNKNOWN, KeyTable, keys_of, qualified, unqualified
from .records import Record

FIELD, HOLDERS = 0, 1
_CACHED_NAMES = 32_768

_Names = dict[tuple[int, str], tuple[int, ...]]  # (field, folded name) -> values


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


class Taxonomy:
    """
    values    key of a category value or a word -> row
    value_of  (values, 2)  its FIELD, an index into `fields`, and how many items hold it or a value below it
    """

    def __init__(self, fields: list[str]) -> None:
        self.fields = fields
        self.values = KeyTable()
        self.value_of = self.values.column(np.int32, 2)
        self.parents = self.values.column(np.int32)
        self.labels = self.values.column(object, blank="")
        self.has_parents = False
        self._titles: dict[int, str] = {}
        self._aliases: dict[int, list[str]] = {}
        self._by_label: _Names = defaultdict(tuple)
        self._by_title: _Names = defaultdict(tuple)
        self._by_alias: _Names = defaultdict(tuple)
        self._lineages: dict[int, tuple[int, ...]] = {}
        self._meaning = lru_cache(_CACHED_NAMES)(self._look_up)

    def intern(self, fields: Sequence[int], labels: Sequence[str]) -> Rows:
        known = self.values.size
        names = [qualified(self.fields[field], label) for field, label in zip(fields, labels, strict=True)]
        rows = self.values.intern(keys_of(names))
        if self.values.size > known:
            self._meaning.cache_clear()
        for index in np.flatnonzero(rows >= known).tolist():
            row, label = int(rows[index]), labels[index]
            if not self.labels.data[row]:
                self.labels.data[row], self.value_of.data[row, FIELD] = label, fields[index]
                if folded(label) != label:
                    self._by_label[fields[index], folded(label)] += (row,)
        return rows

    def describe(self, record: Record) -> int:
        """Takes in a value's record. Returns its row if its parent changed."""
        name, label = unqualified(record.id)
        if name not in self.fields:
            return UNKNOWN
        field, parent = self.fields.index(name), record.attribute("parent")
        row, above = self.intern([field, field], [label, parent or label]).tolist()
        title, aliases = record.attribute("title") or "", record.attribute("aliases") or []
        _rename(self._by_title, field, row, [self._titles.get(row, "")], [title])
        _rename(self._by_alias, field, row, self._aliases.get(row, []), aliases)
        self._titles[row], self._aliases[row] = title, aliases
        self._meaning.cache_clear()
        above = UNKNOWN if above == row else above
        if above == self.parents.data[row]:
            return UNKNOWN
        self.parents.data[row], self.has_parents = above, True
        self._lineages.clear()
        return row

    def title(self, value: int) -> str:
        return self._titles.get(value) or self.labels.data[value]

    def lineage(self, value: int) -> tuple[int, ...]:
        """The value, its parent, and so on up. A loop of parents ends where it closes."""
        if not self.parents.data[value]:
            return (value,)
        if value not in self._lineages:
            line = [value]
            while (above := int(self.parents.data[line[-1]])) and above not in line:
                line.append(above)
                if len(line) == limits.TAXONOMY_DEPTH:
                    break
            self._lineages[value] = tuple(line)
        return self._lineages[value]

    def find(self, field: str, labels: Sequence[str]) -> list[tuple[int, ...]]:
        """What each name means: that very value, or else those with such a label, title or alias in any case."""
        return [self._meaning(field, label) for label in labels]

    def _look_up(self, field: str, label: str) -> tuple[int, ...]:
        name = (self.fields.index(field), folded(label))
        exact, lower = self.values.find(keys_of([qualified(field, label), qualified(field, name[1])])).tolist()
        by_label = (exact,) if exact else (lower,) * bool(lower) + self._by_label.get(name, ())
        return by_label or self._by_title.get(name) or self._by_alias.get(name, ())

    def names(self, field: str, most: int) -> list[str]:
        """Titles, aliases and labels of up to `most` of a field's values."""
        in_field = self.value_of.data[1 : self.values.size, FIELD] == self.fields.index(field)
        rows = 1 + np.flatnonzero(in_field)[:most]
        described = sorted(self._titles.keys() & rows.tolist()) if self._titles else []
        return [name for row in described for name in self.spellings(row)] + self.labels.data[rows].tolist()

    def spellings(self, value: int) -> tuple[str, ...]:
        return self.title(value), *self._aliases.get(value, ()), str(self.labels.data[value])


def _rename(names: _Names, field: int, row: int, old: Iterable[str], new: Iterable[str]) -> None:
    for name in set(map(folded, old)) - {""}:
        names[field, name] = tuple(other for other in names[field, name] if other != row)
    for name in set(map(folded, new)) - {""}:
        names[field, name] += (row,)
