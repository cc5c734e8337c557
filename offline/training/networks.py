"""Trains logistic regression, the deep network and Wide & Deep."""

from typing import Any

import numpy as np

from ...models.scorers.inputs import Arrays
from ...models.scorers.networks import WIDTHS, logits, pooling_of
from ...schemas.config import ScorerName
from .descent import RATE, descend, first_layers
from .task import Labelled, Task

_EMBEDDING = 8
_FINE_RATE = 1e-3
_CHECKED_PAIRS = 50_000
_NOT_LEARNED = ("pooling", "rewards")


def fit_network(name: ScorerName, task: Task, earlier: Arrays | None) -> Arrays:
    rng, pooling = np.random.default_rng(task.seed), pooling_of(task.encoder)
    data, held_out = _columns(task.training), [part[:_CHECKED_PAIRS] for part in _columns(task.held_out)]
    weights = {key: one for key, one in (earlier or _first(name, task, rng)).items() if key not in _NOT_LEARNED}
    batches = (lambda rows: [part[rows] for part in data]), len(data[0])
    best = descend(_loss, weights, pooling, *batches, held_out, rng, _FINE_RATE if earlier else RATE)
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
            "deep": rng.normal(0, 0.05, (WIDTHS[-1], 2)),
        }
        weights |= first_layers(numbers + _EMBEDDING * len(task.encoder.given), rng)
    return weights


def _loss(xp: Any, weights: Arrays, pooling: Any, batch: list[Any]) -> Any:
    odds = logits(xp, weights, pooling, *batch[:-1])
    return (xp.logaddexp(0, odds) - batch[-1] * odds).sum(axis=1).mean()
