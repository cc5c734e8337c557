"""All families of features together, as one matrix."""

from itertools import accumulate
from typing import Any

import numpy as np

from ...schemas.config import Config
from ...schemas.errors import InvalidInput
from ..catalogue import COUNT, START, Catalogue, prefetch_values
from ..kernel import (
    DetailArrays,
    FeatureMatrix,
    Floats,
    FloatTable,
    IntTable,
    ItemArrays,
    Key,
    Keys,
    OutFloats,
    Rows,
    Signals,
    Slots,
    kernel,
    prefetch,
)
from ..keys import key_of, unpacked
from ..scorers.ensemble import Ballots, Ensemble
from ..scorers.pairs import Pairs
from ..statistics import ITEMS, Statistics
from ..taste import recall, subjects_of, taste_for
from ..visit import date_column
from .affinity import affinity_features, fill_affinity
from .base import Feature, Query, prior_of
from .crosses import RAREST_SHARE, Crosses, fill_crosses
from .numbers import Vectors, fill_numbers, fill_situation, number_features, situation_features
from .origin import Origin
from .popularity import CLICK_RATE, OWN_EFFECT, POPULAR, POPULARITY_FEATURES, TRENDING, fill_popularity
from .profile import LEANING_FEATURES, Matches, fill_leanings

# The families after popularity, in the order of their columns; and the columns of a visit's facts.
_AFFINITY, _NUMBERS, _VECTORS, _MATCHES, _LEANINGS, _ORIGIN, _SITUATION, _CROSSES = range(8)
_TIME, _UNTIL, _HISTORY_BYTES, _SITUATION_BYTES, _CANDIDATES, _SITUATION_NUMBERS = range(6)


class Extractor:
    """Every template has the same features, and its own weights for them.

    The last columns are left for the trained scorers, which can then judge many users' pairs at once.
    """

    def __init__(self, config: Config) -> None:
        vectors, matches, origin, most = Vectors(config), Matches(config), Origin(config), config.learning.max_features
        families = [POPULARITY_FEATURES, affinity_features(config), number_features(config), vectors.features]
        families += [matches.features, LEANING_FEATURES, origin.features]
        room = most - len(config.scorer_names) - sum(map(len, families))
        families.append(situation_features(config))  # the same for all candidates, and outside the limit
        firsts = list(accumulate(map(len, families)))
        self.crosses = Crosses(config, room)
        features = [feature for family in (*families, self.crosses.features) for feature in family]
        self._score_columns = {name: column for column, name in enumerate(config.scorer_names, len(features))}
        features += [Feature(f"score({name})", 0.7) for name in config.scorer_names]
        self.prior = prior_of(features, config.smallest_reward)
        self.names = self.prior.names
        if (count := len(self.names) - len(families[-1])) > most:
            raise InvalidInput(
                f"the declared fields make {count} features, and [learning] max_features is {most}; "
                'raise it, or declare fields that do not bear on taste as "stored"'
            )
        in_numpy = (vectors, firsts[_VECTORS]), (matches, firsts[_MATCHES]), (origin, firsts[_ORIGIN])
        self._in_numpy = [(family.fill, first) for family, first in in_numpy if family.features]
        is_date = [config.item_fields[name] == "date" for name in config.item_fields_of("number", "date")]
        self._layout = (
            np.array(firsts, np.int32),
            self.crosses.columns,
            np.array(is_date, np.int32),
            date_column(config),
        )
        self._template_keys = {name: key_of(name) for name in config.templates}
        self._cosines = [column for column, name in enumerate(self.names) if name.startswith("cosine(")]
        self._affinities = [column for column, name in enumerate(self.names) if name.startswith("affinity_long(field")]

    def extract(self, catalogue: Catalogue, statistics: Statistics, query: Query) -> FeatureMatrix:
        """(candidates, len(names))"""
        facts, histories, situations, facets = [], [], [], []
        for visit, count in zip(query.visits, query.counts, strict=True):
            situation = visit.situation
            facts.append((visit.time, visit.until, len(visit.history), len(situation.keys), count, *situation.numbers))
            histories.append(visit.history)
            situations.append(situation.keys)
            facets.append(situation.facets)
        counts, cells, posterior = statistics.counts[ITEMS], statistics.cells, statistics.posterior(query.template)
        out = np.zeros((len(query.rows), len(self.names)), np.float32)
        candidates = out, *self._layout, query.keys, query.rows
        visits = np.array(facts, np.float64), unpacked(histories), unpacked(situations), unpacked(facets, np.int32)
        items = catalogue.arrays(), catalogue.details(), catalogue.size * RAREST_SHARE
        counted = counts.sums.data, counts.totals, catalogue.items.size, *statistics.overall_rate()
        celled = self._template_keys[query.template], cells.table.slots, cells.current.data, *posterior.rate
        learned = statistics.situation_scale, posterior.mean, *query.luck
        arguments: Any = candidates + visits + items + counted + celled + learned
        _fill(*arguments)
        for fill, first in self._in_numpy:
            fill(out, first, catalogue, query)
        return out

    def add_scores(self, x: FeatureMatrix, ensemble: Ensemble, names: list[str], pairs: Pairs) -> Ballots:
        """Fills the columns of these scorers and votes, from -1 to 1."""
        ballots = ensemble.ballots(pairs, names)
        for name in names:
            x[:, self._score_columns[name]] = 2 * ensemble.standing(name, ballots) - 1
        return ballots

    def affinity_scores(self, x: FeatureMatrix) -> Any:
        """A fixed rule: the cosine with the user's taste, or with no vectors, their lasting affinity to the fields."""
        cosines = x[:, self._cosines].sum(axis=1)
        return cosines if cosines.any() else x[:, self._affinities].sum(axis=1)


@kernel
def predicted(x: Signals, weights: Floats) -> Signals:
    """(2, items): the reward that each would earn if nothing were known of its own record, and what its rewards add."""
    others, rewards = weights.copy(), np.zeros((2, len(x)), np.float32)
    others[CLICK_RATE] = others[POPULAR] = others[TRENDING] = others[OWN_EFFECT] = 0
    for index in range(len(x)):
        reward = 0.0
        for column in range(len(others)):
            reward += x[index, column] * others[column]
        rewards[0, index] = reward
        rewards[1, index] = x[index, CLICK_RATE] * weights[CLICK_RATE] + x[index, OWN_EFFECT] * weights[OWN_EFFECT]
    return rewards


@kernel
def _fill(
    matrix: FeatureMatrix,
    firsts: Rows,
    cross_columns: IntTable,
    is_date: Rows,
    dates: int,
    all_keys: Keys,
    all_rows: Rows,
    visits: FloatTable,
    histories: Keys,
    situations: Keys,
    all_facets: Rows,
    items: ItemArrays,
    details: DetailArrays,
    fewest_holders: float,
    sums: FloatTable,
    totals: Floats,
    counted_items: int,
    overall_mean: float,
    overall_spread: float,
    overall_strength: float,
    template: Key,
    cell_slots: Slots,
    cell_sums: FloatTable,
    mean: float,
    spread: float,
    strength: float,
    situation_scale: FloatTable,
    weights: Floats,
    seed: Key,
    all_luck: OutFloats,
) -> None:
    """The compiled families, for one visit after another."""
    _, _, spans, arena, _, value_of, numbers = items
    _, created, levels, _, value_keys = details
    counted = sums, totals, counted_items, overall_mean, overall_spread, overall_strength
    celled, labels = (template, cell_slots, cell_sums, mean, spread, strength), (items, value_keys, fewest_holders)
    mine = words = held = slice(0, 0)
    for visit in visits:
        mine = slice(mine.stop, mine.stop + int(visit[_CANDIDATES]))
        words = slice(words.stop, words.stop + int(visit[_HISTORY_BYTES]) // 8)
        held = slice(held.stop, held.stop + int(visit[_SITUATION_BYTES]) // 8)
        out, keys, rows, luck, now = matrix[mine], all_keys[mine], all_rows[mine], all_luck[mine], visit[_TIME]
        prefetch_values(rows, spans, arena)
        for row in rows:
            prefetch(sums, row)
            prefetch(sums, row + 1)
            prefetch(created, row)
            prefetch(levels, row)
            prefetch(numbers, row)
            for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
                prefetch(value_of, arena[place])
        past_keys, past_rows, signals, familiar, new = recall(
            histories[words], now, visit[_UNTIL], items, details, dates
        )
        slots, own, values, subjects = subjects_of(keys, rows, spans, arena)
        fill_popularity(out, keys, rows, counted, created, now, weights, seed, luck)
        scores = fill_situation(out, firsts[_SITUATION], visit[_SITUATION_NUMBERS:], situation_scale)
        fill_numbers(out, firsts[_NUMBERS], rows, details, is_date, past_rows, signals, scores, now)
        situation, facets, first = situations[held], all_facets[held], firsts[_CROSSES]
        fill_crosses(
            out, first, cross_columns, rows, values, subjects, situation, facets, celled, labels, weights, seed, luck
        )
        if len(past_rows) and len(rows):
            taste = taste_for(slots, subjects, past_keys, past_rows, signals, spans, arena)
            fill_affinity(out, firsts[_AFFINITY], rows, own, values, taste, items)
            fill_leanings(out, firsts[_LEANINGS], rows, own, taste, (familiar, new), (numbers, created, dates, now))
