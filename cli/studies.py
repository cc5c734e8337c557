"""Reports on features and scorers, from the user's own data."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..offline.formats.options import Reading
from ..offline.formats.reader import Problems
from ..schemas.answers import Declared
from ..schemas.config import DEFAULT_VOTERS
from ..schemas.config_file import load_config
from .documents import Html, Section, lift, publish, refusals, span
from .examples import Outcomes, Since, Source
from .files import AS_THEY_ARE, Files, HowToRead, opened_log
from .output import DEFAULT_CONFIG, DEFAULT_URL, AdminUrl, ConfigFile, Json, Seed, check_output, progress, report
from .train import Voters

if TYPE_CHECKING:
    from ..offline.training.compare import Comparison


def features(
    *files: Files,
    config: ConfigFile = DEFAULT_CONFIG,
    reading: HowToRead = AS_THEY_ARE,
    outcomes: Outcomes = False,
    since: Since = None,
    url: AdminUrl = DEFAULT_URL,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Print the Pearson correlation of each of the scorers' features with a positive reaction.

    Parameters
    ----------
    seed
        For Word2Vec, and for the items that an interaction with no list is set against.
    """
    source = Source(load_config(config), reading, seed)
    from ..offline.training.correlations import correlations

    result = correlations(
        source.config, source.examples(files, url if outcomes else None, since), source.problems, seed
    )
    rows = [[one.side, one.level, one.feature, f"{one.pearson:+.4f}", f"{one.present:.0%}"] for one in result.features]
    title = f"{result.pairs} pairs, of which {result.positive_ratio:.1%} had a positive reaction"
    table = Section(title, ["of", "level", "feature", "Pearson", "present"], rows)
    publish(result, "Features", [table, *refusals(result.problems)], json)


def compare(
    *files: Files,
    config: ConfigFile = DEFAULT_CONFIG,
    reading: HowToRead = AS_THEY_ARE,
    voter: Voters = DEFAULT_VOTERS,
    seed: Seed = 0,
    html: Html = None,
    json: Json = False,
) -> None:
    """Test each scorer, each vote and each way of training on items that have no earlier interaction.

    Parameters
    ----------
    seed
        For the choice of those items, and for training.
    """
    source = Source(load_config(config), reading, seed)
    from threadpoolctl import threadpool_limits

    from ..offline.challenge import Challenge
    from ..offline.training import compare as study
    from ..offline.training.fitting import require_libraries

    require_libraries()
    check_output("--html", html, (*files, config))
    challenge = Challenge() if reading.format == "xing" else None
    with source.opened(files) as log, threadpool_limits(1):
        lines = log.read(source.config, source.problems, "by time")
        split = study.cold_split(challenge.watch(lines) if challenge else lines, source.config, source.problems, seed)
    with progress("Training", study.fits(voter)) as advance:
        result = study.compare(source.config, *split, voter, challenge, seed, advance)
    result.problems = source.problems
    publish(result, "Cold items", _comparison(result, "the challenge's score" if challenge else "reward"), json, html)


def _comparison(result: "Comparison", unit: str) -> list[Section]:
    method = (
        f"Trained on {result.training_pairs} pairs. Tested on {result.test_pairs} of {result.test_items} cold items.",
        "Each item picks a fifth of the users who met it. Intervals are 95%, over the items.",
    )
    scores = [
        ["chance", "", span(result.chance)],
        *([name, span(one.before), span(one.after)] for name, one in result.scores.items()),
    ]
    plotted = [("chance", result.chance), *((name, one.after) for name, one in result.scores.items())]
    ways = [[name, *map(span, ways.values())] for name, ways in result.positive_ratios.items()]
    lifts = [
        (f"{result.best_scorer}, the best scorer", result.lift_over_best_scorer),
        ("xgboost on raw attributes", result.lift_over_raw_xgboost),
    ]
    weights = f"The weights are {', '.join(f'{name} {weight:.2f}' for name, weight in result.weights.items())}."
    return [
        Section(f"Per item: {unit}", ["", "before feature integration", "after"], scores, method, plotted),
        Section("Positive ratio of the picks", ["", "online-only", "fine-tuning", "retraining"], ways),
        Section(
            f"The best vote on the validation data: {result.best_vote}",
            ["against", "lift"],
            [[name, lift(one)] for name, one in lifts],
            [weights],
            lifts,
            True,
        ),
        *refusals(result.problems),
    ]


def score(submission: Path, /, *files: Files, json: Json = False) -> None:
    """Give a submission the score of the RecSys Challenge 2017.

    Parameters
    ----------
    submission
        On each line an item, and its users with commas between them.
    files
        XING's tables: the users, the items, and the interactions that followed.
    """
    from ..offline import challenge

    problems, picks = Problems(), challenge.read_submission(submission)
    with opened_log("Scoring", files, Reading(format="xing")) as log:
        report(challenge.score(picks, log.read(Declared({}, {}, {}, [], ["challenge"]), problems), problems), json)
