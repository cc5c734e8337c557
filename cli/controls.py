"""Commands that watch and steer a running service."""

import time
from datetime import UTC, datetime

from ..client.http import HttpClient
from ..schemas.operations import Controls, TimeRange, UndoRequest
from ..schemas.values import parse_duration, parse_time
from .calls import call
from .documents import Section, publish
from .output import DEFAULT_URL, AdminUrl, Flag, Json


def status(*, url: AdminUrl = DEFAULT_URL, json: Json = False) -> int:
    """Show a running service's alarms, lag, workers and totals. The exit status is 2 if an alarm is raised."""
    now = call(url, HttpClient.status, admin=True)
    worst, ledger = max(now.lags, key=lambda lag: lag.seconds), now.stats.ledger
    streams = [
        f"{now.events_per_second:.1f} events a second. The longest lag is {worst.seconds:.1f} s, at {worst.source}.",
        *([f"{now.join_rate:.1%} of the clicks have their impression."] if now.join_rate is not None else []),
        ", ".join(f"{getattr(ledger, state)} {state}" for state in ledger.__struct_fields__),
        *(f"{one.address or 'This worker'} has the shards {one.shards}." for one in now.workers),
    ]
    alarms = [[one.alarm, one.template or "", _clock(one.since), one.message] for one in now.alarms]
    totals = [
        [name, str(one.impressions), f"{one.reward:g}", f"{one.reward / max(1, one.impressions):.4f}"]
        for name, one in now.stats.templates.items()
    ]
    sections = [
        Section(f"Status: {now.status}", notes=[*_described(now.controls), *streams]),
        Section("Alarms" if alarms else "No alarm is raised.", ["alarm", "template", "since", ""], alarms),
        Section("Templates", ["template", "seen", "reward", "for each"], totals),
    ]
    publish(now, "Status", sections, json)
    return 2 if now.alarms else 0


def pause(*, url: AdminUrl = DEFAULT_URL, json: Json = False) -> None:
    """Hold the posteriors and the items' statistics still. Serving and users' histories go on, and no event is lost."""
    _show(call(url, HttpClient.pause, admin=True), json)


def resume(*, url: AdminUrl = DEFAULT_URL, json: Json = False) -> None:
    """End a pause, and learn from all that came in it, unless that has been undone."""
    _show(call(url, HttpClient.resume, admin=True), json)


def undo(
    *,
    from_: str,
    to: str = "now",
    dry_run: Flag = False,
    take_back: Flag = False,
    url: AdminUrl = DEFAULT_URL,
    json: Json = False,
) -> None:
    """Mask what was shown in a time range out of the posteriors and the items' statistics, on every worker.

    Parameters
    ----------
    from_
        A time, in UTC unless it says otherwise, or such as '90m ago'. The range is widened to whole buckets.
    to
        Likewise, or now.
    dry_run
        Only show the exact range.
    take_back
        Lift every undo that touches this range.
    """
    request = UndoRequest(_moment(from_, "--from"), _moment(to, "--to"), dry_run, take_back)
    result = call(url, lambda client: client.undo(request), admin=True)
    verb = ("Would take back" if take_back else "Would undo") if dry_run else "Took back" if take_back else "Undid"
    sections = [Section(f"{verb} {_span(one)}.") for one in result.covers]
    publish(result, "Undo", [*sections, Section("Now:", notes=_described(result.controls))], json)


def _moment(text: str, flag: str) -> float:
    if (spelled := text.strip().casefold()) == "now":
        return time.time()
    return time.time() - parse_duration(spelled[:-3], flag) if spelled.endswith("ago") else parse_time(text, flag)


def _show(controls: Controls, as_json: bool) -> None:
    publish(controls, "Controls", [Section(line) for line in _described(controls)], as_json)


def _described(controls: Controls) -> list[str]:
    state = (
        "Learning is on."
        if controls.paused_since is None
        else f"Learning is paused, since {_clock(controls.paused_since)}."
    )
    return [state, *(f"Undone: {_span(one)}." for one in controls.undone)]


def _span(one: TimeRange) -> str:
    return f"{_clock(one.start)} to {_clock(one.end)}"


def _clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
