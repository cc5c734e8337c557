"""Table 1 of the cold-start paper: how each feature correlates with a positive reaction."""

import importlib.util
from typing import Any

import msgspec
import numpy as np

from ...models.scorers.describer import Describer
from ...models.scorers.inputs import word_columns
from ...models.scorers.pairs import WORD_BAGS, slots_of
from ...schemas.config import Config
from ...schemas.errors import InvalidInput
from ..formats.reader import Problems
from .encoding import fit_encoder
from .examples import Examples

_SHRINK = 20.0


class Correlation(msgspec.Struct):
    """`pearson` is over the pairs in which the feature is `present`."""

    feature: str
    side: str
    level: str
    pearson: float
    present: float


class Correlations(msgspec.Struct):
    """Features that never vary are left out."""

    pairs: int
    positive_ratio: float
    features: list[Correlation]
    problems: Problems


def correlations(config: Config, examples: Examples, problems: Problems, seed: int) -> Correlations:
    describer, label = Describer(config), examples.grades(config) > 0
    if label.all() or not label.any():
        raise InvalidInput(f"{len(examples)} pairs were seen, and {label.sum()} acted on; it takes some of each")
    columns, numbers = describer.columns, examples.pairs.numbers
    if importlib.util.find_spec("gensim"):
        encoder = fit_encoder(describer, examples.pairs, seed)
        columns = columns + [one for one in word_columns(encoder.arrays["vectors"].shape[1]) if one.side == "pair"]
        numbers = encoder.numbers(examples.pairs)
    named, slots = list(zip(columns, numbers.T, strict=False)), slots_of(describer.bags)
    for column in (bag.column for bag in describer.bags if bag.column.name not in WORD_BAGS):
        named.append((column, _earlier_rates(examples.pairs.tokens[:, slots[column.name].start], label)))
    found = []
    for column, values in named:
        present = ~np.isnan(values)
        if present.any() and np.ptp(values[present]) > 1e-9 and np.ptp(label[present].astype(int)):
            pearson = float(np.corrcoef(values[present], label[present])[0, 1])
            found.append(Correlation(column.name, column.side, column.level, pearson, float(present.mean())))
    found.sort(key=lambda one: (("user", "item", "pair").index(one.side), one.level, -abs(one.pearson)))
    return Correlations(len(examples), float(label.mean()), found, problems)


def _earlier_rates(tokens: Any, label: Any) -> Any:
    """A category is no number, so in the later half of the pairs it stands for its value's rate in the earlier."""
    half, values = len(tokens) // 2, np.unique(tokens, return_inverse=True)[1]
    excess, counts = (
        np.bincount(values[:half], one, values.max() + 1) for one in (label[:half] - label[:half].mean(), None)
    )
    return np.where((np.arange(len(tokens)) >= half) & (tokens != 0), (excess / (counts + _SHRINK))[values], np.nan)
