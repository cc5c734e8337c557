"""Trains item vectors and scorers."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from cyclopts import Parameter, validators

from ..client.http import HttpClient
from ..offline.formats.lines import Line
from ..offline.formats.reader import Problems
from ..schemas.config import DEFAULT_VOTERS, ScorerName, VoteName
from ..schemas.config_file import load_config
from ..schemas.errors import InvalidInput
from .calls import call
from .examples import Outcomes, Since, Source
from .files import AS_THEY_ARE, Files, HowToRead
from .output import (
    DEFAULT_CONFIG,
    DEFAULT_URL,
    ConfigFile,
    Flag,
    Json,
    Seed,
    check_output,
    progress,
    report,
    write_file,
)

if TYPE_CHECKING:
    from ..models.scorers.ensemble import Ensemble

Voters = Annotated[tuple[ScorerName, ...], Parameter(negative="", help="The scorers that vote; repeat it for each.")]

_MODEL_SUFFIX = ".safetensors"


class Trained(msgspec.Struct):
    """`validation` is the reward of a pick less that of a pick by chance."""

    version: str
    mode: Literal["online-only", "fine-tuning", "retraining"]
    pairs: int
    validation: dict[str, float]
    weights: dict[ScorerName, float]


class Report(msgspec.Struct, omit_defaults=True):
    problems: Problems
    users: int | None = None
    interactions: int | None = None
    items_with_vectors: int | None = None
    scorers: Trained | None = None


def train(
    *files: Files,
    config: ConfigFile = DEFAULT_CONFIG,
    url: str = DEFAULT_URL,
    out: Path | None = None,
    reading: HowToRead = AS_THEY_ARE,
    model: Annotated[tuple[Literal["als", ScorerName, VoteName], ...], Parameter(negative="")] = (),
    voter: Voters = DEFAULT_VOTERS,
    outcomes: Outcomes = False,
    since: Since = None,
    earlier: Annotated[tuple[Path, ...], Parameter(negative="")] = (),
    fine_tune: Flag = False,
    start_from: Path | None = None,
    factors: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=512))] = 32,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Train item vectors and the scorers that the configuration names, and give them to a running service.

    Parameters
    ----------
    url
        Any worker. Scorers need SHELFWISE_ADMIN_TOKEN, if it has tokens; vectors also go with SHELFWISE_TOKEN.
    out
        Write to this file, and not to the service: the scorers if it ends in .safetensors, else the vectors as events.
    model
        Train only this; repeat it for each. The scorers that are trained replace all earlier ones.
    earlier
        Retrain: also learn from this file of an earlier data set, whose ids may differ; repeat it for each.
    fine_tune
        Go on from the scorers that the service has.
    start_from
        Fine-tune the scorers in this file.
    factors
        The length of a vector.
    seed
        For the first guess, and for the choice of validation data.
    """
    source = Source(load_config(config), reading, seed)
    check_output("--out", out, (*files, *earlier, config))
    tunes, to_model_file = fine_tune or bool(start_from), out and out.suffix.lower() == _MODEL_SUFFIX
    only_scorers = outcomes or earlier or tunes or to_model_file or reading.format == "outcomes"
    names = [name for name in model if name != "als"] if model else source.config.scorer_names
    vectors = "als" in model if model else not only_scorers
    names = [] if out and vectors and not model else names
    if (vectors and (outcomes or reading.format == "outcomes" or to_model_file)) or (
        names and out and not to_model_file
    ):
        raise InvalidInput(
            f"vectors come from events and go to a .jsonl file, and scorers go to a {_MODEL_SUFFIX} file"
        )
    if not (names or vectors):
        raise InvalidInput('no template names a scorer; add one, such as scorers = ["weighted_borda"], or give --model')
    if tunes and earlier:
        raise InvalidInput("--earlier retrains from the start, so it does not go with fine-tuning")

    result = Report(source.problems)
    if names:
        from ..offline.training.fitting import require_libraries

        require_libraries()
        if not out:
            call(url, HttpClient.scorers, admin=True)  # a wrong address or token shows before the work is done
        start = _starting_point(source, start_from, url) if tunes else None
        examples = source.examples(files, url if outcomes else None, since)
        if earlier:
            examples = source.examples(earlier).followed_by(examples)
        mode = "fine-tuning" if tunes else "retraining" if earlier else "online-only"
        packed, ensemble = _scorers(source, examples, names, voter, start)
        write_file(out, [packed]) if out else call(url, lambda client: client.put_model(packed), admin=True)
        result.scorers = Trained(
            ensemble.version, mode, len(examples), ensemble.manifest.validation, ensemble.manifest.weights
        )
    if vectors:
        _vectors(source, files, factors, out, url, result)
    report(result, json)


def _starting_point(source: Source, file: Path | None, url: str) -> "Ensemble":
    from ..models.scorers.scoring import Scoring

    try:
        return Scoring(source.config).check(file.read_bytes() if file else call(url, HttpClient.model, admin=True))
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None


def _scorers(
    source: Source, examples: Any, names: list[Any], voters: tuple[ScorerName, ...], start: "Ensemble | None"
) -> tuple[bytes, "Ensemble"]:
    from ..models.scorers.ensemble import Ensemble
    from ..offline.training.fitting import fit, scorers_for

    with progress("Training", len(scorers_for(names, voters))) as advance:
        packed = fit(
            source.config, examples, names, voters, start, seed=source.seed, now=time.time(), advance=advance
        ).packed()
    return packed, Ensemble.unpack(packed)


def _vectors(source: Source, files: tuple[Path, ...], factors: int, out: Path | None, url: str, result: Report) -> None:
    from ..offline import als
    from ..offline.importer import import_lines

    interactions, problems = als.Interactions(source.config), Problems() if result.scorers else source.problems
    with source.opened(files) as log:
        interactions.read(log.read(source.config, problems), problems, time.time())
    vectors = interactions.vectors(factors, source.seed)
    events = als.vector_events(vectors, run=time.time())
    if out:
        write_file(out, (event + b"\n" for event in events))
    else:
        call(url, lambda client: import_lines((Line("a vector", event) for event in events), client, source.problems))
    result.users, result.interactions, result.items_with_vectors = (
        len(interactions.users),
        len(interactions),
        len(vectors),
    )
