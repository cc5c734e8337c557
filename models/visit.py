"""One user at one moment: all that features and sources need to know about them, worked out once for a page."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..schemas.config import Config
from .catalogue import Catalogue, unit_vector
from .context import Situation, SituationReader
from .history import DISLIKE, LONG, SHORT, SIGNALS
from .kernel import Floats, Keys, Rows, Signals
from .keys import NO_ROWS
from .matching import Matched, Wants
from .records import Record, decode_record
from .taste import recall

_VECTOR_SHRINK = 0.5
_TASTE = np.zeros(SIGNALS)
_TASTE[[SHORT, LONG, DISLIKE]] = 1, 1, -1


class UserState(msgspec.Struct, frozen=True, gc=False):
    """What a user's own shard knows, packed. It is not `known` in a degraded answer."""

    history: bytes = b""
    profile: bytes | None = None
    habits: bytes = b""
    served: bytes = b""
    known: bool = True


class Past(NamedTuple):
    """
    keys, rows      the item of each event of the history
    signals         (events, SIGNALS) strengths
    likes_familiar  the share of the user's interactions that were repeats
    likes_new       how new the items of their interactions are, from 0 to 1
    """

    keys: Keys
    rows: Rows
    signals: Signals
    likes_familiar: float
    likes_new: float


class Visit(msgspec.Struct, dict=True):
    """`history` is packed, and only what it holds up to `until` counts. The rest is worked out when first read."""

    visits: "Visits"
    time: float
    situation: Situation
    profile: Record | None
    history: bytes
    until: float

    @cached_property
    def past(self) -> Past:
        catalogue, words = self.visits.catalogue, np.frombuffer(self.history, np.uint64)
        items = catalogue.arrays(), catalogue.details(), self.visits.date_column
        return Past(*recall(words, self.time, self.until, *items))

    @cached_property
    def interest(self) -> float:
        """The lasting strength of all their positive interactions."""
        return float(self.past.signals[:, LONG].sum())

    @cached_property
    def acted_on(self) -> tuple[Keys, Rows, Floats]:
        """The item of each interaction, and what it says of the user's taste now."""
        keys, rows, signals = self.past[:3]
        events = np.flatnonzero(signals[:, LONG] + signals[:, DISLIKE])
        return keys[events], rows[events], signals[events] @ _TASTE

    @cached_property
    def vectors(self) -> dict[str, Any]:
        """For each vector field, the sum of those that the user liked, shorter than 1."""
        vectors = {}
        for name, column in self.visits.catalogue.vectors.items():
            if column.data.shape[1] and (liked := self.past.signals[:, LONG] @ column.data[self.past.rows]).any():
                vectors[name] = liked / np.float32(np.linalg.norm(liked) + _VECTOR_SHRINK)
        return vectors

    @cached_property
    def wants(self) -> Wants:
        return self.visits.wants(self.profile)


class Visits:
    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        self._matched = matched = Matched(config)
        self._no_wants = Wants(
            NO_ROWS, NO_ROWS, np.zeros(len(matched.labels)), np.full(len(matched.numbers), np.nan), {}
        )
        self.catalogue = catalogue
        self.date_column = date_column(config)
        self._situations = SituationReader(config)

    def of(self, user: UserState, context: Mapping[str, Any], time: float, until: float = math.inf) -> Visit:
        """History after `until` is left out."""
        profile = None if user.profile is None else decode_record(user.profile)
        return Visit(self, time, self._situations.read(context, profile, time), profile, user.history, until)

    def wants(self, profile: Record | None) -> Wants:
        catalogue, matched = self.catalogue, self._matched
        if profile is None:
            return self._no_wants
        named = [profile.parsed(user, declared) or () for _, user, declared in matched.labels]
        found = [
            (row, pair)
            for pair, labels in enumerate(named)
            for rows in catalogue.taxonomy.find(matched.labels[pair][0], labels)
            for row in rows
        ]
        values, pairs = np.array(found, np.int32).reshape(-1, 2).T.copy()
        numbers = np.array([profile.parsed(user, declared) for _, user, declared in matched.numbers], np.float64)
        vectors = {
            (item, user): unit_vector(vector, catalogue.vectors[item].data.shape[1])
            for item, user, _ in matched.vectors
            if (vector := profile.parsed(user, "vector"))
        }
        return Wants(values, pairs, np.array(list(map(len, named))), numbers, vectors)


def date_column(config: Config) -> int:
    """Where the catalogue's numbers hold the first date field, or -1."""
    dates = config.item_fields_of("date")
    return config.item_fields_of("number", "date").index(dates[0]) if dates else -1
