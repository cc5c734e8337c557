"""Trains a set of scorers, and weighs their votes."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...models.scorers.describer import Describer
from ...models.scorers.ensemble import SCORE, Ballots, Ensemble, Manifest
from ...models.scorers.inputs import Arrays
from ...models.scorers.rules import columns_of
from ...schemas.config import DEFAULT_VOTERS, SCORERS, VOTES, Config, ScorerName
from ...schemas.errors import InvalidInput
from .encoding import fit_encoder
from .examples import Examples
from .judging import Validation
from .task import Labelled, Task

FORMULAS: tuple[ScorerName, ...] = ("item_neighbour", "historical_enhancement")

_VALIDATION_SHARE = 0.2
_COLD_SHARE = 0.5
_FEWEST_POSITIVES = 10
_PANEL = 512
_POWERS = (1, 2, 4, 8)
_LEAST_GAIN = 0.01  # of the best voter's


def require_libraries() -> None:
    for library in ("gensim", "jax", "optax", "xgboost"):
        if importlib.util.find_spec(library) is None:
            raise InvalidInput(f"this needs {library}: pip install 'shelfwise[train]'")


def scorers_for(names: Sequence[str], voters: Sequence[ScorerName]) -> list[ScorerName]:
    voting = voters if set(names) & set(VOTES) else ()
    return [name for name in SCORERS if name in names or name in voting]


def fit(
    config: Config,
    examples: Examples,
    names: Sequence[str],
    voters: Sequence[ScorerName] = DEFAULT_VOTERS,
    earlier: Ensemble | None = None,
    raw: bool = False,
    seed: int = 0,
    now: float = 0.0,
    advance: Callable[[int], None] = lambda _: None,
) -> Ensemble:
    """`names` are scorers and votes. With `earlier` it fine-tunes that model, and keeps its vocabularies.

    With `raw`, the learners read only given attributes, and the formulas only category fields.
    """
    rng, describer = np.random.default_rng(seed), Describer(config)
    training, held_out = _split(config, _partly_cold(describer, examples, rng), rng)
    scorers = scorers_for(names, voters)
    given_only = raw and not set(scorers) & set(FORMULAS)
    encoder = earlier.encoder if earlier else fit_encoder(describer, training.pairs, seed, given_only)
    parts = [
        Labelled(encoder.encode(one.pairs), one.rewards(config), one.grades(config)) for one in (training, held_out)
    ]
    validation = Validation(held_out.users, held_out.items, parts[1].rewards, rng)
    fields = config.item_fields_of("category") if raw else config.label_fields
    task = Task(
        config,
        encoder,
        parts[0],
        parts[1],
        validation,
        [one for one in fields if f"similarity({one})" in encoder.names],
        seed,
    )

    fitted: dict[ScorerName, Arrays] = {}
    for name in scorers:
        fitted[name] = _fit_one(name, task, earlier and earlier.fitted.get(name))
        advance(1)
    ballots: Ballots = {name: SCORE[name](arrays, encoder, parts[1].inputs) for name, arrays in fitted.items()}
    gains = {name: validation.gain(lambda _, scores=scores: scores) for name, scores in ballots.items()}
    panel = rng.integers(len(held_out), size=_PANEL)
    manifest = Manifest(now, encoder.columns, encoder.bags, scorers, {}, gains)
    ensemble = Ensemble(
        manifest, encoder, fitted, {name: scores[panel].astype(float) for name, scores in ballots.items()}
    )
    if set(names) & set(VOTES):
        _weigh_votes(ensemble, list(dict.fromkeys(voters)), validation, ballots)
    return ensemble


def _partly_cold(describer: Describer, examples: Examples, rng: np.random.Generator) -> Examples:
    """Half of the pairs lose their item's history, or a scorer would lean on it and know little of a new item."""
    numbers, fading = examples.pairs.numbers.copy(), np.flatnonzero([column.fades for column in describer.columns])
    numbers[np.ix_(np.flatnonzero(rng.random(len(numbers)) < _COLD_SHARE), fading)] = 0
    return replace(examples, pairs=examples.pairs._replace(numbers=numbers))


def _split(config: Config, examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
    """By item, so that validation rewards no scorer for remembering one."""
    items = list(dict.fromkeys(examples.items))
    chosen = {items[index] for index in rng.permutation(len(items))[: max(1, round(_VALIDATION_SHARE * len(items)))]}
    held_out, positive = np.array([item in chosen for item in examples.items], bool), examples.grades(config) > 0
    if min(positive[held_out].sum(), positive[~held_out].sum()) < _FEWEST_POSITIVES or positive.all():
        raise InvalidInput(
            f"there is too little to train on: {len(examples)} pairs of {len(items)} items were seen, and "
            f"{positive.sum()} were acted on. It takes some that were not, and {_FEWEST_POSITIVES} that were "
            "among a fifth of the items. If the files hold any list, only what is in lists counts"
        )
    return examples.take(~held_out), examples.take(rng.permutation(np.flatnonzero(held_out)))


def _fit_one(name: ScorerName, task: Task, earlier: Arrays | None) -> Arrays:
    if name == "item_neighbour":
        return {"columns": columns_of(task.encoder, "similarity", task.fields)}
    if name == "historical_enhancement":
        columns = columns_of(task.encoder, "log_share", task.fields)
        factors = np.ma.masked_invalid(task.training.inputs.numbers[:, columns])
        return {"columns": columns, "typical": np.ma.filled(factors.mean(axis=0), 0).astype(np.float32)}
    if name == "xgboost":
        from .trees import fit_trees

        return fit_trees(task, earlier)
    from .networks import fit_network

    return fit_network(name, task, earlier)


def _weigh_votes(ensemble: Ensemble, voters: Sequence[ScorerName], validation: Validation, ballots: Ballots) -> None:
    """A weight is the voter's share of the validation scores, each raised to the power that does best there."""
    manifest = ensemble.manifest
    gains: Any = np.array([manifest.validation[voter] for voter in voters])
    gains = np.maximum(gains / gains.max(), _LEAST_GAIN) if gains.max() > 0 else np.ones(len(voters))

    def gain(vote: str, power: int) -> float:
        manifest.weights = dict(zip(voters, (gains**power / (gains**power).sum()).tolist(), strict=True))
        return validation.gain(lambda groups: groups.scores(ensemble, vote, ballots))

    power = max(_POWERS, key=lambda power: gain("weighted_borda", power))
    manifest.validation |= {vote: gain(vote, power) for vote in VOTES}
