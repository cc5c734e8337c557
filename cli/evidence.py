"""What a running service has measured: its experiments, shadow mode, and its outcomes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter, validators

from ..offline.formats.reader import Problems
from ..schemas.errors import InvalidInput
from ..schemas.reports import ExperimentReport, Metrics, ShadowReport
from .calls import call
from .documents import Html, Section, lift, publish
from .examples import downloaded_outcomes
from .output import DEFAULT_URL, AdminUrl, Json, check_output, report

_METRICS = "users", "with a success", "lift", "successes per user", "lift"


def show_report(
    *,
    url: AdminUrl = DEFAULT_URL,
    days: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=90))] = 7,
    html: Html = None,
    json: Json = False,
) -> None:
    """Report on a running service's experiments, and on its templates in shadow mode. It may be read every day.

    Parameters
    ----------
    days
        How many of its latest days shadow mode reports on.
    """
    check_output("--html", html, ())
    result = call(url, lambda client: client.report(days), admin=True)
    sections = [section for one in result.experiments for section in _experiment(one)] + _shadows(result.shadows)
    nothing = Section("The configuration has no [experiments], and no template with shadow = true.")
    publish(result, "Experiments", sections or [nothing], json, html)


def _cells(one: Metrics) -> list[str]:
    return [
        str(one.users),
        f"{one.users_with_success:.1%}",
        lift(one.users_lift),
        f"{one.successes_per_user:.3f}",
        lift(one.successes_lift),
    ]


def _experiment(result: ExperimentReport) -> Iterator[Section]:
    name, arms = result.experiment, result.arms
    sizes = "are as configured" if result.sample_ratio_ok else "ARE NOT AS CONFIGURED, so users are being lost"
    notes = (
        f"Lifts are over {result.control}. Their 95% intervals hold however often you look.",
        f"The arms' sizes {sizes} (p = {result.sample_ratio_p:.2g}).",
    )
    plotted = [
        (f"{arm.arm}: {metric}", interval)
        for arm in arms
        for metric, interval in (
            ("users with a success", arm.page.users_lift),
            ("successes per user", arm.page.successes_lift),
        )
    ]
    rows = [[arm.arm, *_cells(arm.page), arm.verdict] for arm in arms]
    yield Section(f"{name}: the whole page", ["arm", *_METRICS, "verdict"], rows, notes, plotted, True)
    spreads = [
        f"{arm.arm}: the lift in users runs from {one.lowest:+.1%} to {one.highest:+.1%}, sd {one.deviation:.1%}."
        for arm in arms
        if (one := arm.spread)
    ]
    for title, part, remarks in (("shelf", "shelves", ()), (result.segment, "segments", spreads)):
        if parts := [(one, arm.arm, getattr(arm, part)[one]) for one in getattr(arms[0], part) for arm in arms]:
            rows = [[one, arm, *_cells(metrics)] for one, arm, metrics in parts]
            plotted = [(f"{one}, {arm}: users with a success", metrics.users_lift) for one, arm, metrics in parts]
            yield Section(f"{name}: by {title}", [str(title), "arm", *_METRICS], rows, remarks, plotted, True)
    rows = [
        [
            *(
                one.template,
                arm.arm,
                f"{one.level}{'+' * (one.level == 3)}",
                f"{one.share:.0%}",
                f"{one.success_rate:.1%}",
            ),
            "" if one.relative_success is None else f"{one.relative_success:.2f}",
        ]
        for arm in arms
        for one in arm.seed_levels
    ]
    if rows:
        yield Section(
            f"{name}: seeds by taxonomy level",
            ["shelf", "arm", "level", "share", "with a success", "against level 1"],
            sorted(rows),
        )


def _shadows(results: list[ShadowReport]) -> list[Section]:
    rows = [
        [
            *(one.template, str(one.lists), lift(one.reward_lift)),
            *("" if score is None else f"{score:.3f}" for score in (one.ndcg_at_10, one.logged_ndcg_at_10)),
            one.verdict,
        ]
        for one in results
    ]
    notes = ["The lift is in reward, had each list been shown in our order. It assumes the template's position bias."]
    header, plotted = (
        ["template", "lists", "lift", "our NDCG@10", "logged", "verdict"],
        [(one.template, one.reward_lift) for one in results],
    )
    return [Section("Shadow mode", header, rows, notes, plotted, True)] if results else []


class Exported(msgspec.Struct):
    file: str
    rows: int


def export(file: Path, /, *, url: AdminUrl = DEFAULT_URL, since: str | None = None, json: Json = False) -> None:
    """Write a running service's outcomes to a file.

    Parameters
    ----------
    file
        If it ends in .parquet, it gets a row for each slot. If in .jsonl, whole outcomes, as `evaluate` reads them.
    since
        Only those that closed from this time on.
    """
    check_output("FILE", file, ())
    if file.suffix.lower() not in (".parquet", ".jsonl"):
        raise InvalidInput(f"end the name of {file} in .parquet or .jsonl")
    from ..offline.outcomes import decoded, write_parquet

    try:
        with (
            downloaded_outcomes(url, since) as lines,
            tempfile.TemporaryDirectory(dir=file.parent, prefix=".shelfwise-") as scratch,
        ):
            (partial := Path(scratch, "outcomes")).touch(mode=0o600)  # it names users
            if file.suffix.lower() == ".parquet":
                rows = write_parquet(decoded(lines, Problems()), partial)
            else:
                with partial.open("wb") as out:
                    rows = sum(bool(out.write(line.raw + b"\n")) for line in lines)
            partial.replace(file)
    except OSError as error:
        raise InvalidInput(f"cannot write {file}: {error.strerror}") from None
    report(Exported(str(file), rows), json)
