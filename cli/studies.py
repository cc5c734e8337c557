"""Reports on features and scorers, from the user's own data."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..offline.formats.options import Reading
from ..offline.formats.reader import Problems
from ..offline.intervals import Interval
from ..schemas.answers import Declared
from ..schemas.config import DEFAULT_VOTERS
from ..schemas.config_file import load_config
from .examples import Outcomes, Since, Source
from .files import AS_THEY_ARE, Files, HowToRead, opened_log
from .output import DEFAULT_CONFIG, DEFAULT_URL, AdminUrl, ConfigFile, Json, Seed, print_table, progress, report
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
    if json:
        report(result, as_json=True)
        return
    rows = ([one.side, one.level, one.feature, f"{one.pearson:+.4f}", f"{one.present:.0%}"] for one in result.features)
    title = f"{result.pairs} pairs, of which {result.positive_ratio:.1%} had a positive reaction"
    print_table(title, ["of", "level", "feature", "Pearson", "present"], rows)
    _print_problems(result.problems)


def compare(
    *files: Files,
    config: ConfigFile = DEFAULT_CONFIG,
    reading: HowToRead = AS_THEY_ARE,
    voter: Voters = DEFAULT_VOTERS,
    seed: Seed = 0,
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
    challenge = Challenge() if reading.format == "xing" else None
    with source.opened(files) as log, threadpool_limits(1):
        lines = log.read(source.config, source.problems, "by time")
        split = study.cold_split(challenge.watch(lines) if challenge else lines, source.config, source.problems, seed)
    with progress("Training", study.fits(voter)) as advance:
        result = study.compare(source.config, *split, voter, challenge, seed, advance)
    result.problems = source.problems
    report(result, as_json=True) if json else _print_comparison(
        result, "the challenge's score" if challenge else "reward"
    )


def _print_comparison(result: "Comparison", unit: str) -> None:
    def span(interval: Interval | None, form: str = ".3f") -> str:
        return f"{interval.value:{form}} [{interval.low:{form}}, {interval.high:{form}}]" if interval else ""

    print(f"Trained on {result.training_pairs} pairs. Tested on {result.test_pairs} of {result.test_items} cold items.")
    print("Each item picks a fifth of the users who met it. Intervals are 95%, over the items.\n")
    rows = [
        ["chance", "", span(result.chance)],
        *([name, span(one.before), span(one.after)] for name, one in result.scores.items()),
    ]
    print_table(f"Per item: {unit}", ["", "before feature integration", "after"], rows)
    rows = [[name, *map(span, ways.values())] for name, ways in result.positive_ratios.items()]
    print_table("Positive ratio of the picks", ["", "online-only", "fine-tuning", "retraining"], rows)
    print(f"Weights: {', '.join(f'{name} {weight:.2f}' for name, weight in result.weights.items())}")
    print(f"On the validation data, the best vote is {result.best_vote} and the best scorer {result.best_scorer}.")
    print(f"That vote against that scorer:              {span(result.lift_over_best_scorer, '+.1%')}")
    print(f"That vote against xgboost on raw attributes: {span(result.lift_over_raw_xgboost, '+.1%')}")
    _print_problems(result.problems)


def _print_problems(problems: Problems) -> None:
    if problems.count:
        print(f"{problems.count} events were refused:", *problems.first, sep="\n  ")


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
