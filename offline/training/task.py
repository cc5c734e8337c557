"""What each scorer is trained from."""

from typing import Any, NamedTuple

from ...models.scorers.inputs import Encoder, Inputs
from ...schemas.config import Config
from .judging import Validation


class Labelled(NamedTuple):
    inputs: Inputs
    rewards: Any
    grades: Any


class Task(NamedTuple):
    """`fields` are the label fields that the two formulas read."""

    config: Config
    encoder: Encoder
    training: Labelled
    held_out: Labelled
    validation: Validation
    fields: list[str]
    seed: int
