"""The two scorers that are formulas over a user's history."""

from typing import Any

import numpy as np

from .behaviour import HISTORY_WEIGHT
from .inputs import Arrays, Encoder, Inputs


def columns_of(encoder: Encoder, measure: str, fields: list[str]) -> Any:
    return np.array([encoder.names.index(f"{measure}({field})") for field in fields], np.int32)


def historical_enhancement(arrays: Arrays, encoder: Encoder, inputs: Inputs) -> Any:
    """The logarithm of equation 4: Π over fields of the share of the user's history that has the item's value.

    `columns` are the logarithms of the fields' smoothed shares. An item that lacks a field gets its `typical` factor.
    """
    factors = inputs.numbers[:, arrays["columns"]]
    return np.where(np.isnan(factors), arrays["typical"], factors).sum(axis=1)


def item_neighbour(arrays: Arrays, encoder: Encoder, inputs: Inputs) -> Any:
    """Equation 5: Σ over the user's events of ω(action) · cosine. `columns` are the fields' parts of it."""
    weight = np.expm1(inputs.numbers[:, encoder.names.index(HISTORY_WEIGHT)])
    return np.nansum(inputs.numbers[:, arrays["columns"]], axis=1) * np.nan_to_num(weight)
