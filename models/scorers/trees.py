"""XGBoost's trees, read from arrays."""

from typing import Any

import numpy as np

from ..kernel import IntTable, Rows, Signals, kernel
from .inputs import Arrays, Encoder, Inputs

FEATURE, LEFT, RIGHT, IF_MISSING = range(4)
ONE_HOT = 128
"""How many of the most frequent tokens the trees may ask for."""


def tree_features(inputs: Inputs) -> Any:
    held = np.zeros((len(inputs.tokens), ONE_HOT + 2), np.float32)
    np.put_along_axis(held, np.minimum(inputs.tokens, ONE_HOT + 1), 1, axis=1)
    return np.hstack([inputs.numbers, held[:, 1:-1]])


def margins(arrays: Arrays, features: Any) -> Any:
    """`nodes` is (n, 4), and a leaf's LEFT is -1. `values` holds each node's split, or a leaf's value."""
    return arrays["base"] + _walk(features, arrays["roots"], arrays["nodes"], arrays["values"][:, None])


def xgboost(arrays: Arrays, encoder: Encoder, inputs: Inputs) -> Any:
    """The expected grade. Below the `threshold`, it abstains."""
    grades = margins(arrays, tree_features(inputs))
    return np.where(grades < arrays["threshold"], -np.inf, grades)


def check_trees(arrays: Arrays, encoder: Encoder) -> None:
    """The kernel checks no bounds, and a child before its parent could make it loop."""
    nodes, roots = arrays["nodes"], arrays["roots"]
    inner = np.flatnonzero(nodes[:, LEFT] >= 0)
    children, features = nodes[inner, LEFT : IF_MISSING + 1], nodes[inner, FEATURE]
    sound = (
        nodes.shape == (len(arrays["values"]), 4)
        and ((children > inner[:, None]) & (children < len(nodes))).all()
        and ((features >= 0) & (features < len(encoder.names) + ONE_HOT)).all()
        and ((roots >= 0) & (roots < len(nodes))).all()
    )
    if not sound:
        raise ValueError("its trees point outside themselves")


@kernel
def _walk(features: Signals, roots: Rows, nodes: IntTable, values: Signals) -> Any:
    sums = np.zeros(len(features))
    for root in roots:
        for index in range(len(features)):
            node = root
            while nodes[node, LEFT] >= 0:
                x = features[index, nodes[node, FEATURE]]
                node = nodes[node, IF_MISSING if x != x else LEFT + (x >= values[node, 0])]
            sums[index] += values[node, 0]
    return sums
