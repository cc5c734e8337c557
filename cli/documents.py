"""A report as sections of tables and intervals: for the terminal, as JSON, or as one HTML page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from ..offline.formats.reader import Problems
from ..schemas.reports import Interval
from .output import print_table, report, say, write_file

Html = Annotated[Path | None, Parameter(help="Also write the report to this file, as one page with plots.")]

_GOOD, _BAD, _UNSURE = "#1a7f4b", "#c0392b", "#3b6ea8"


@dataclass
class Section:
    """`plotted` are named intervals. If they `are_lifts`, they are drawn as percentages around zero."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    plotted: Sequence[tuple[str, Interval | None]] = ()
    are_lifts: bool = False


def span(interval: Interval | None, form: str = "#.3g") -> str:
    return f"{interval.value:{form}} [{interval.low:{form}}, {interval.high:{form}}]" if interval else ""


def lift(interval: Interval | None) -> str:
    return span(interval, "+.1%")


def refusals(problems: Problems) -> list[Section]:
    return [Section(f"{problems.count} events were refused", notes=problems.first)] if problems.count else []


def publish(
    result: msgspec.Struct, title: str, sections: list[Section], as_json: bool, html: Path | None = None
) -> None:
    if as_json:
        report(result, as_json=True)
    for section in () if as_json else sections:
        say(section.title, *section.notes)
        if section.rows:
            print_table(section.header, section.rows)
        print()
    if html:
        import jinja2

        page = jinja2.Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)
        write_file(html, [page.render(title=title, sections=[(one, _plot(one)) for one in sections]).encode()])


def _plot(section: Section) -> str | None:
    """SVG, in base 64."""
    if not (shown := [(name, interval) for name, interval in section.plotted if interval]):
        return None
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "font.family": "sans-serif", "font.size": 9}):
        figure = Figure((7.5, 0.5 + 0.28 * len(shown)), layout="constrained")
        axes = figure.subplots()
        for row, (_, one) in enumerate(shown):
            colour = _UNSURE if not section.are_lifts or one.low <= 0 <= one.high else _GOOD if one.low > 0 else _BAD
            axes.plot([one.low, one.high], [row, row], color=colour, linewidth=2.5, solid_capstyle="round")
            axes.plot(one.value, row, "o", color=colour, markeredgecolor="white", markersize=8)
        axes.set_yticks(range(len(shown)), [name[:60] for name, _ in shown])
        axes.set_ylim(len(shown) - 0.5, -0.5)
        axes.tick_params(left=False)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.grid(axis="x", color="#e1e5ea")
        if section.are_lifts:
            axes.axvline(0, color="#1c2430", linewidth=1)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        figure.savefig(out := io.BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(out.getvalue()).decode()
