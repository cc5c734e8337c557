"""Trains logistic regression, the deep network and Wide & Deep, with JAX."""

import math
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...models.scorers.inputs import Arrays
from ...models.scorers.networks import LAYERS, logits, pooling_of
from ...schemas.config import ScorerName
from .task import Labelled, Task

_EMBEDDING, _WIDTHS = 8, (64, 32)
_BATCH, _STEPS_PER_CHECK = 256, 100
_MOST_EPOCHS, _FEWEST_CHECKS, _PATIENCE = 10, 6, 4
_RATE, _FINE_RATE = 3e-3, 1e-3
_AVERAGED_STEPS = 100
_DECAY = {"values": 1e-3, "crosses": 1e-3, "embeddings": 1e-3, "wide": 1e-4, "layer0": 3e-4, "layer1": 1e-4}
_CHECKED_PAIRS = 50_000
_NOT_LEARNED = ("pooling", "rewards")

_adam = optax.scale_by_adam()


def fit_network(name: ScorerName, task: Task, earlier: Arrays | None) -> Arrays:
    """It keeps the running average of the weights that did best on the validation data."""
    rng, pooling = np.random.default_rng(task.seed), pooling_of(task.encoder)
    data, held_out = _columns(task.training), [part[:_CHECKED_PAIRS] for part in _columns(task.held_out)]
    weights = {key: one for key, one in (earlier or _first(name, task, rng)).items() if key not in _NOT_LEARNED}
    state, rate = (weights, weights, _adam.init(weights)), _FINE_RATE if earlier else _RATE
    best, least, waited = weights, _loss(np, weights, pooling, held_out), 0
    for _ in range(max(_FEWEST_CHECKS, math.ceil(_MOST_EPOCHS * len(data[0]) / _BATCH / _STEPS_PER_CHECK))):
        rows = rng.integers(len(data[0]), size=(_STEPS_PER_CHECK, _BATCH))
        state = _steps(state, pooling, rate, [part[rows] for part in data])
        averaged = {key: np.asarray(one) for key, one in state[1].items()}
        loss, waited = _loss(np, averaged, pooling, held_out), waited + 1
        if loss < least:
            best, least, waited = averaged, loss, 0
        if waited == _PATIENCE:
            break
    rewards, grades = task.training.rewards, task.training.grades
    usual = [rewards[chosen].mean() if chosen.any() else 0.0 for chosen in (grades > 0, grades < 0)]
    return best | {"pooling": pooling, "rewards": np.array([max(usual[0], task.config.smallest_reward), usual[1]])}


def _columns(data: Labelled) -> list[Any]:
    return [*data.inputs[1:], np.stack([data.grades > 0, data.grades < 0], axis=1).astype(np.float32)]


def _first(name: ScorerName, task: Task, rng: np.random.Generator) -> Arrays:
    arrays, numbers = task.encoder.arrays, len(task.encoder.names)
    values, rates = 1 + len(arrays["vocabulary"]), _columns(task.training)[-1].mean(axis=0).clip(1e-5, 1 - 1e-5)
    weights = {"bias": np.log(rates / (1 - rates))}
    if name != "deep":
        weights |= {"wide": np.zeros((numbers, 2)), "values": np.zeros((values, 2))}
    if name == "wide_and_deep":
        weights["crosses"] = np.zeros((1 + len(arrays["products"]), 2))
    if name != "logistic":
        weights |= {
            "embeddings": rng.normal(0, 0.1, (values, _EMBEDDING)),
            "deep": rng.normal(0, 0.05, (_WIDTHS[-1], 2)),
        }
        sizes = pairwise((numbers + _EMBEDDING * len(task.encoder.given), *_WIDTHS))
        for layer, shape in zip(range(LAYERS), sizes, strict=True):
            weights |= {f"layer{layer}": rng.normal(0, shape[0] ** -0.5, shape), f"bias{layer}": np.zeros(shape[1])}
    return {key: one.astype(np.float32) for key, one in weights.items()}


def _loss(xp: Any, weights: Arrays, pooling: Any, batch: list[Any]) -> Any:
    odds = logits(xp, weights, pooling, *batch[:-1])
    return (xp.logaddexp(0, odds) - batch[-1] * odds).sum(axis=1).mean()


@jax.jit
def _steps(state: Any, pooling: Any, rate: float, batches: list[Any]) -> Any:
    def objective(weights: Arrays, batch: list[Any]) -> Any:
        return _loss(jnp, weights, pooling, batch) + sum(
            _DECAY.get(key, 0) * (one**2).sum() for key, one in weights.items()
        )

    def step(state: Any, batch: list[Any]) -> Any:
        weights, averaged, moments = state
        updates, moments = _adam.update(jax.grad(objective)(weights, batch), moments)
        weights = jax.tree.map(lambda one, update: one - rate * update, weights, updates)
        return (weights, optax.incremental_update(weights, averaged, 1 / _AVERAGED_STEPS), moments), None

    return jax.lax.scan(step, state, batches)[0]
