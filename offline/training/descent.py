"""Gradient descent with JAX, for every network."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...models.scorers.inputs import Arrays
from ...models.scorers.networks import WIDTHS

Loss = Callable[[Any, Arrays, Any, list[Any]], Any]
"""Of an array namespace, the weights, what is not learned, and a batch."""

RATE = 3e-3
_STEPS_PER_CHECK, _AVERAGED_STEPS = 100, 100
_MOST_EPOCHS, _FEWEST_CHECKS, _PATIENCE = 10, 6, 4
_DECAY = {"values": 1e-3, "crosses": 1e-3, "embeddings": 1e-3, "wide": 1e-4, "layer0": 3e-4, "layer1": 1e-4}

_adam = optax.scale_by_adam()


def first_layers(inputs: int, rng: np.random.Generator) -> Arrays:
    weights = {}
    for layer, shape in enumerate(pairwise((inputs, *WIDTHS))):
        weights |= {f"layer{layer}": rng.normal(0, shape[0] ** -0.5, shape), f"bias{layer}": np.zeros(shape[1])}
    return weights


def descend(
    loss: Loss,
    weights: Arrays,
    fixed: Any,
    batch_of: Callable[[Any], list[Any]],
    rows: int,
    held_out: list[Any],
    rng: np.random.Generator,
    rate: float = RATE,
    batch: int = 256,
) -> Arrays:
    """Returns the running average of the weights, as it was when it did best on the data that is held out."""
    weights = {key: np.asarray(one, np.float32) for key, one in weights.items()}
    state, best, least, waited = (weights, weights, _adam.init(weights)), weights, loss(np, weights, fixed, held_out), 0
    for _ in range(max(_FEWEST_CHECKS, math.ceil(_MOST_EPOCHS * rows / batch / _STEPS_PER_CHECK))):
        state = _steps(loss, state, fixed, rate, batch_of(rng.integers(rows, size=(_STEPS_PER_CHECK, batch))))
        averaged = {key: np.asarray(one) for key, one in state[1].items()}
        found, waited = loss(np, averaged, fixed, held_out), waited + 1
        if found < least:
            best, least, waited = averaged, found, 0
        if waited == _PATIENCE:
            break
    return best


@partial(jax.jit, static_argnums=0)
def _steps(loss: Loss, state: Any, fixed: Any, rate: float, batches: list[Any]) -> Any:
    def objective(weights: Arrays, batch: list[Any]) -> Any:
        return loss(jnp, weights, fixed, batch) + sum(
            _DECAY.get(key, 0) * (one**2).sum() for key, one in weights.items()
        )

    def step(state: Any, batch: list[Any]) -> Any:
        weights, averaged, moments = state
        updates, moments = _adam.update(jax.grad(objective)(weights, batch), moments)
        weights = jax.tree.map(lambda one, update: one - rate * update, weights, updates)
        return (weights, optax.incremental_update(weights, averaged, 1 / _AVERAGED_STEPS), moments), None

    return jax.lax.scan(step, state, batches)[0]
