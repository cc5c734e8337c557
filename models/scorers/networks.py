"""Logistic regression, the deep network and Wide & Deep: one forward pass, which JAX trains and numpy serves."""

from typing import Any

import numpy as np

from .inputs import Arrays, Encoder, Inputs

WIDTHS = (64, 32)


def logits(xp: Any, weights: Arrays, pooling: Any, scaled: Any, tokens: Any, crosses: Any) -> Any:
    """Equation 1 before the sigmoid, (pairs, 2): of a positive reaction, and of a delete with none.

    `xp` is numpy or jax.numpy. The `weights` that are there decide which parts the model has.
    Real-valued features enter both parts, and `pooling` (bags, slots) sums the embeddings of each bag.
    """
    total = weights["bias"]
    if "wide" in weights:
        total = total + scaled @ weights["wide"] + xp.einsum("ps,psk->pk", tokens > 0, weights["values"][tokens])
    if "crosses" in weights:
        total = total + xp.einsum("ps,psk->pk", crosses > 0, weights["crosses"][crosses])
    if "embeddings" in weights:
        bags = pooling @ (weights["embeddings"][tokens] * (tokens > 0)[..., None])
        joined = xp.concatenate([scaled, bags.reshape(len(tokens), bags.shape[1] * bags.shape[2])], axis=1)
        total = total + last_hidden(xp, weights, joined) @ weights["deep"]
    return total


def last_hidden(xp: Any, weights: Arrays, x: Any) -> Any:
    for layer in range(len(WIDTHS)):
        x = xp.maximum(x @ weights[f"layer{layer}"] + weights[f"bias{layer}"], 0)
    return x


def pooling_of(encoder: Encoder) -> Any:
    widths = [bag.width for bag in encoder.given]
    return (np.repeat(np.eye(len(widths)), widths, axis=1) / np.sqrt(widths)[:, None]).astype(np.float32)


def network(arrays: Arrays, encoder: Encoder, inputs: Inputs) -> Any:
    """The expected reward. `rewards` holds the usual one of a positive reaction, and of a delete."""
    odds = logits(np, arrays, arrays["pooling"], inputs.scaled, inputs.tokens, inputs.crosses).astype(np.float64)
    return 1 / (1 + np.exp(-odds.clip(-50, 50))) @ arrays["rewards"]
