"""A user's arm follows from their id and the experiment's name, so it is the same on every worker, for good."""

import hashlib
from collections.abc import Mapping
from typing import Any

from ...schemas.config import HOLDOUT, Config, Experiment
from ..records import Record


def arm_of(name: str, experiment: Experiment, user: str) -> str:
    """The holdout is drawn apart, so that a change to its size moves users only into it or out of it."""
    digest = hashlib.blake2b(f"{name}\0{user}".encode(), digest_size=16).digest()
    first, second = (int.from_bytes(half) / 2**64 for half in (digest[:8], digest[8:]))
    held_out = experiment.arms[HOLDOUT].share if HOLDOUT in experiment.arms else 0.0
    if first < held_out:
        return HOLDOUT
    left, arms = second * (1 - held_out), [arm for arm in experiment.arms if arm != HOLDOUT]
    for arm in arms:
        if (left := left - experiment.arms[arm].share) < 0:
            return arm
    return arms[-1]


def segment_of(config: Config, experiment: Experiment, profile: Record | None, context: Mapping[str, Any]) -> str:
    """The first value of its field, or nothing."""
    if (field := experiment.segment) is None:
        return ""
    labels = profile and profile.parsed(field, "category") if field in config.user_fields else context.get(field)
    return labels[0] if labels else ""
