"""Trains XGBoost on graded targets, and copies its trees into arrays."""

from typing import Any

import msgspec
import numpy as np
import xgboost

from ...models.scorers.inputs import Arrays
from ...models.scorers.trees import LEFT, margins, tree_features
from .task import Task

_SETTINGS = {
    "max_depth": 5,
    "eta": 0.08,
    "min_child_weight": 50,
    "subsample": 0.8,
    "colsample_bytree": 0.5,
    "max_bin": 64,
}
_ROUNDS, _FURTHER_ROUNDS, _PATIENCE = 300, 60, 15


def fit_trees(task: Task, earlier: Arrays | None) -> Arrays:
    """Fine-tuning adds trees that correct the earlier ones."""
    start = earlier or {
        "base": np.float32(task.training.grades.mean()),
        "roots": np.zeros(0, np.int32),
        "nodes": np.zeros((0, 4), np.int32),
        "values": np.zeros(0, np.float32),
    }
    features, held_out = tree_features(task.training.inputs), tree_features(task.held_out.inputs)
    bins = _SETTINGS["max_bin"]
    data = xgboost.QuantileDMatrix(features, task.training.grades, base_margin=margins(start, features), max_bin=bins)
    check = xgboost.DMatrix(held_out, task.held_out.grades, base_margin=margins(start, held_out))
    booster = xgboost.train(
        {**_SETTINGS, "seed": task.seed},
        data,
        _FURTHER_ROUNDS if earlier else _ROUNDS,
        evals=[(check, "validation")],
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    arrays = with_trees(start, booster[: booster.best_iteration + 1])
    return arrays | {"threshold": np.float64(task.validation.best_threshold(margins(arrays, held_out)))}


def with_trees(start: Arrays, booster: Any) -> Arrays:
    roots, nodes, values = list(start["roots"]), [start["nodes"]], [start["values"]]
    for tree in msgspec.json.decode(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
        roots.append(sum(map(len, nodes)))
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        nodes.append(
            np.stack([tree["split_indices"], left, right, np.where(tree["default_left"], left, right)], axis=1)
        )
        nodes[-1][left >= 0, LEFT:] += roots[-1]
        values.append(tree["split_conditions"])
    joined = np.concatenate(nodes).astype(np.int32), np.concatenate(values).astype(np.float32)
    return {"base": start["base"], "roots": np.array(roots, np.int32), "nodes": joined[0], "values": joined[1]}
