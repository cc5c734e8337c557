"""What a user's profile and an item's fields say, alone and against each other."""

from typing import Any

import numpy as np

from ...schemas.config import Config
from ...schemas.values import FieldType
from ..catalogue import COUNT, START, Catalogue
from ..kernel import FeatureMatrix, ItemArrays, Keys, OutTokens, Rows, kernel
from ..keys import qualified
from ..levels import YEAR_S
from ..matching import SHARED, Matched, Wants
from ..records import Record
from ..taxonomy import FIELD, HOLDERS, folded
from ..visit import Visit
from .pairs import ITEM_WORDS, USER_WORDS, Bag, Column, Side, slots_of, tokens_of

_VALUES_PER_FIELD = 3
_ITEM_WORDS, _USER_WORDS = 32, 16
_DAY_S, _HUGE = 86_400.0, 1e300


class Attributes:
    """A number is its signed logarithm, and a date that of its age in days.

    equal          whether the two fields share a value; then how many, and their share of all that either holds
    gap, distance  the item's number less the user's, and its size; for dates, in years
    """

    def __init__(self, config: Config) -> None:
        matched = self._matched = Matched(config)
        self._label_fields = config.label_fields
        self._matched_columns = [config.label_fields.index(item) for item, _, _ in matched.labels]
        item_numbers = [(name, config.item_types[name]) for name in config.item_fields_of("number", "date")]
        of_user = config.user_fields.items()
        self._user_numbers: list[tuple[str, FieldType]] = [one for one in of_user if one[1] in ("number", "date")]
        self._is_date = np.array([declared == "date" for _, declared in item_numbers + self._user_numbers], bool)
        self._user_categories = [name for name, declared in of_user if declared == "category"]
        compared = {user for _, user, _ in matched.labels}
        self._user_texts = [name for name, declared in of_user if declared == "text" and name not in compared]
        self._categories = len(item_categories := config.item_fields_of("category"))

        sides: dict[Side, Any] = {"item": item_numbers, "user": self._user_numbers}
        measures = (
            (matched.labels, ("equal", "match_count", "jaccard")),
            (matched.numbers, ("gap", "distance")),
            (matched.vectors, ("cosine",)),
        )
        self.columns = [Column(f"item.values({name})", "item", "attribute") for name in self._label_fields]
        self.columns += [
            Column(f"{side}.{'age' if declared == 'date' else 'level'}({name})", side, "attribute")
            for side, fields in sides.items()
            for name, declared in fields
        ]
        self.columns += [
            Column(f"{name}({item}, {user})", "pair", "attribute")
            for pairs, names in measures
            for name in names
            for item, user, _ in pairs
        ]
        self.bags = [Bag(Column(f"item.{name}", "item", "attribute"), _VALUES_PER_FIELD) for name in item_categories]
        self.bags.append(Bag(Column(ITEM_WORDS, "item", "attribute"), _ITEM_WORDS))
        self.bags += [
            Bag(Column(f"user.{one}", "user", "attribute"), _VALUES_PER_FIELD) for one in self._user_categories
        ]
        self.bags.append(Bag(Column(USER_WORDS, "user", "attribute"), _USER_WORDS))
        self._slots = slots_of(self.bags)

    def fill(self, numbers: FeatureMatrix, tokens: OutTokens, catalogue: Catalogue, visit: Visit, rows: Rows) -> None:
        """Its columns and bags come first."""
        _fill_labels(numbers, tokens, rows, self._categories, catalogue.arrays(), catalogue.taxonomy.values.keys)
        profile, of_items = visit.profile, catalogue.numbers.data[rows]
        given = np.empty((len(rows), len(self._is_date)))
        given[:, : of_items.shape[1]] = of_items
        given[:, of_items.shape[1] :] = [profile and profile.parsed(*field) for field in self._user_numbers]
        start, end = len(self._label_fields), len(self._label_fields) + len(self._is_date)
        numbers[:, start:end] = _signed_log(np.where(self._is_date, (visit.time - given) / _DAY_S, given))
        numbers[:, end : len(self.columns)] = np.nan
        if profile:
            self._fill_tokens(tokens, catalogue, profile, visit.wants)
            self._fill_matches(numbers[:, end:], numbers[:, self._matched_columns], catalogue, visit.wants, rows)

    def _fill_tokens(self, tokens: OutTokens, catalogue: Catalogue, profile: Record, wants: Wants) -> None:
        places, names = [], []
        for field in self._user_categories:
            labels, name = (profile.parsed(field, "category") or [])[:_VALUES_PER_FIELD], f"user.{field}"
            places += range(self._slots[name].start, self._slots[name].start + len(labels))
            names += [qualified(name, folded(label)) for label in labels]
        # A word that is matched with an item's field is that field's word, so that both have one vector.
        wanted, first = wants.values[:_USER_WORDS], self._slots[USER_WORDS].start
        tokens[:, first : first + len(wanted)] = catalogue.taxonomy.values.keys[wanted]
        own = [qualified(f"user.{one}", word) for one in self._user_texts for word in profile.parsed(one, "text") or ()]
        names += own[: _USER_WORDS - len(wanted)]
        places += range(first + len(wanted), first + min(_USER_WORDS, len(wanted) + len(own)))
        if names:
            tokens[:, places] = tokens_of(names)

    def _fill_matches(self, out: Any, held: Any, catalogue: Catalogue, wants: Wants, rows: Rows) -> None:
        matched = self._matched
        labels, numbers = 3 * len(matched.labels), 2 * len(matched.numbers)
        if labels:
            shared = np.where(wants.named > 0, matched.overlaps(catalogue, wants, rows)[..., SHARED], np.nan)
            either = np.maximum(held + wants.named - shared, shared)  # an item also holds the values above its own
            out[:, :labels] = np.concatenate([np.minimum(shared, 1), shared, shared / either], axis=1)
        if numbers:
            of_items = catalogue.numbers.data[rows][:, matched.number_columns]
            gaps = of_items.clip(-_HUGE, _HUGE) - wants.numbers.clip(-_HUGE, _HUGE)
            gaps = _signed_log(np.where(matched.is_date, gaps / YEAR_S, gaps))
            out[:, labels : labels + numbers] = np.concatenate([gaps, np.abs(gaps)], axis=1)
        for column, (item, user, _) in enumerate(matched.vectors, labels + numbers):
            if (item, user) in wants.vectors:
                out[:, column] = catalogue.vectors[item].data[rows] @ wants.vectors[item, user]


@kernel
def _fill_labels(
    numbers: FeatureMatrix, tokens: OutTokens, rows: Rows, categories: int, items: ItemArrays, value_keys: Keys
) -> None:
    """Counts each field's own values. An item's words are those of its texts, and then its values: its tags."""
    _, _, spans, arena, inherited, value_of, _ = items
    first_word = categories * _VALUES_PER_FIELD
    for index, row in enumerate(rows):
        start, end, words = spans[row, START], spans[row, START] + spans[row, COUNT], 0
        for place in range(start, end):
            field = value_of[arena[place], FIELD]
            if not inherited[place]:
                if field < categories and numbers[index, field] < _VALUES_PER_FIELD:
                    tokens[index, field * _VALUES_PER_FIELD + int(numbers[index, field])] = value_keys[arena[place]]
                numbers[index, field] += 1
        for is_text, room in ((True, _ITEM_WORDS // 2), (False, _ITEM_WORDS)):
            for place in range(start + 1, end):
                value = arena[place]
                if (value_of[value, FIELD] >= categories) == is_text and value_of[value, HOLDERS] > 1 and words < room:
                    tokens[index, first_word + words] = value_keys[value]
                    words += 1


def _signed_log(numbers: Any) -> Any:
    return np.sign(numbers) * np.log1p(np.abs(numbers))
