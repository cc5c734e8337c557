"""What each column of a catalogue holds, judged from all its cells."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..schemas import limits
from ..schemas.errors import InvalidInput
from ..schemas.values import FieldType
from .formats.cells import Ambiguous, Cells

_COUNTED_VALUES = 20_000
_SPARSE = 0.05
_SHORTEST_VECTOR = 8
_LONGEST_LABEL = 80
_NAMES_A_CODE = re.compile(
    r"(^|_)(id|ids|code|zip|postcode|sku|ean|isbn|upc|gtin|phone)$|_(number|no)$|[a-z]{4}(?<!val)(?<!pa)id$"
)
_NAMES_A_DATE = re.compile(r"year|date|_at$|(^|_)(created|released?|published|posted|added|updated|timestamp)(_|$)")
NAMES_A_GROUP = re.compile(
    r"(genre|category|categorie|topic|department|type|style|brand|artist|author|(?<![a-z])(hash)?tag|cuisine|industry"
    r"|industrie|discipline)s?(_?(name|id|code|top|all)s?|_?\d)?$"
)
_NAMES_PROSE = re.compile(r"description|summary|synopsis|about|overview|abstract|keywords|position|requirements")
_LINK = re.compile(r"(https?:)?//|/\S+\.\w+$|\S+\.(jpe?g|png|webp|gif)$", re.IGNORECASE)
_CODE = re.compile(r"0\d+|\d{16,}")


@dataclass
class Survey:
    """`flags` are those that an import will ask for, by the type that it gets."""

    name: str
    cells: Cells
    rows: int = 0
    filled: int = 0
    entries: int = 0
    values: Counter[str] = field(default_factory=Counter)
    shapes: Counter[str] = field(default_factory=Counter)
    lengths: set[int] = field(default_factory=set)
    flags: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _words: int = 0
    _longest: int = 0

    def see(self, cell: Any) -> None:
        self.rows += 1
        if (cell := self.cells.present(cell)) is None:
            return
        try:
            entries = self.cells.entries(cell)
        except InvalidInput:
            entries = [""]
            self.shapes["nested"] += 1
        if not entries:
            return
        self.filled, self.entries = self.filled + 1, self.entries + len(entries)
        self.lengths.add(len(entries))
        for entry in entries:
            if len(self.values) < _COUNTED_VALUES or entry in self.values:
                self.values[entry[: _LONGEST_LABEL + 1]] += 1
        first = entries[0]
        self._words, self._longest = self._words + first.count(" ") + 1, max(self._longest, *map(len, entries))
        self.shapes.update(
            ["link"] * bool(_LINK.match(first)) + ["code"] * bool(_CODE.fullmatch(first)) + ["comma"] * ("," in first)
        )
        for shape, read in (("number", self.cells.number), ("date", self.cells.date)):
            if self.filled - self.shapes[shape] <= 10 + self.filled // 1000:  # after that, it cannot be one
                self.shapes[shape] += self._reads(read, first, shape)

    def _reads(self, read: Any, text: str, shape: str) -> bool:
        try:
            read(text)
        except Ambiguous:
            self.flags[shape].add("--decimal" if shape == "number" else "--date-order")
        except InvalidInput:
            return False
        return True

    @property
    def is_numeric(self) -> bool:
        return self.shapes["number"] == self.filled

    @property
    def repeats(self) -> bool:
        return sum(self.values.values()) >= 2 * len(self.values) or bool(NAMES_A_GROUP.search(self.name))

    def verdict(self) -> tuple[FieldType, str]:
        """A type that every cell fits, and why."""
        if self.filled <= _SPARSE * self.rows:
            return "stored", f"only {self.filled} of {self.rows} rows have it"
        if self.shapes["nested"] or 2 * self.shapes["link"] > self.filled or max(self.lengths) > limits.VECTOR_LENGTH:
            return "stored", "nested" if self.shapes["nested"] else "links"
        if len(self.values) == 1 and self.filled == self.rows > 1:
            return "stored", "the same in every row"
        is_code, is_list = self.shapes["code"] or _NAMES_A_CODE.search(self.name), max(self.lengths) > 1
        if self.is_numeric and len(self.lengths) == 1 and max(self.lengths) >= _SHORTEST_VECTOR:
            return "vector", f"{max(self.lengths)} numbers each"
        if not is_list and self.shapes["date"] == self.filled and (not self.is_numeric or self._holds_years_or_times()):
            return "date", self._examples()
        if self.is_numeric and not (is_list or is_code or self._numbers_groups()):
            return "number", self._examples()
        for shape in ("number", "date") if not self.is_numeric and not is_list else ():
            if self.shapes[shape] >= 0.9 * self.filled:
                return "stored", f"{self.filled - self.shapes[shape]} cells are no {shape}; name them with --missing"
        is_prose = self._words >= 3 * self.filled or _NAMES_PROSE.search(self.name)
        is_label = self._longest <= (limits.ID_BYTES // 4 if _NAMES_PROSE.search(self.name) else 2 * _LONGEST_LABEL)
        if self.repeats and is_label and max(self.lengths) <= limits.VALUES_PER_FIELD:
            count = f"{len(self.values)}{'+' * (len(self.values) >= _COUNTED_VALUES)} values"
            return "category", f"{count}{', in lists' * is_list}: {self._examples()}"
        return ("text", "its words count") if is_prose else ("stored", "nearly every row has its own")

    def _numbers_groups(self) -> bool:
        return bool(NAMES_A_GROUP.search(self.name)) and all(one.removesuffix(".0").isdecimal() for one in self.values)

    def _holds_years_or_times(self) -> bool:
        is_plausible = all(re.fullmatch(r"([12]\d{3}|\d{8,13})(\.0)?", value) for value in self.values)
        return is_plausible and bool(_NAMES_A_DATE.search(self.name))

    def _examples(self) -> str:
        return ", ".join(value[:24] for value, _ in self.values.most_common(3))
