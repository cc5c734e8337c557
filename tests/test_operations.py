"""Alarms, pause and undo, and metrics."""

import json
import math
import re
import subprocess
import time
import urllib.request

import numpy as np
import pytest
from harness import ROOT, eventually, run_command
from hypothesis import given
from hypothesis import strategies as st
from river.drift import ADWIN
from shelfwise.models.alarms import Alarms, Sample, Traffic
from shelfwise.models.statistics import ITEMS
from shelfwise.schemas.answers import Ledger
from shelfwise.schemas.errors import InvalidInput
from shelfwise.streams.buckets import covering
from shelfwise.streams.entries import Control, Entry
from shop import CONFIG, NOW, Shop, action, listed, records

HOUR, DAY = 3600, 86_400
SHELF = ["jazz0", "rock0", "folk0", "soul0"]


def watched(rates, step_s=30, seen_per_s=20, seed=0):
    """The times at which a reward alarm is up, when each of `rates` holds for one step."""
    alarms, rng, seen, successes, raised = Alarms(), np.random.default_rng(seed), 0, 0, []
    alarms.new_detector = ADWIN
    for step, rate in enumerate(rates):
        shown = rng.poisson(step_s * seen_per_s * (1 + 0.8 * math.sin(2 * math.pi * step * step_s / DAY)))
        seen, successes = seen + shown, successes + rng.binomial(shown, rate)
        alarms.observe(Sample(step * step_s, Ledger(), {"home": Traffic(0, seen, successes)}))
        raised += [step * step_s] * bool(alarms.active)
    return raised


@pytest.mark.parametrize("phase", [0, 1.5, 3, 4.5])
def test_an_ordinary_daily_cycle_raises_no_alarm(phase):
    assert watched(0.04 * (1 + np.sin(phase + np.arange(2 * DAY, step=120) * 2 * math.pi / DAY) / 3), 120, 3) == []


def test_clicks_that_stop_raise_the_alarm_in_minutes_and_it_lasts_until_they_are_back():
    raised = watched([0.04] * 240 + [0] * 480 + [0.04] * 60)
    assert 2 * HOUR <= raised[0] < 2 * HOUR + 180
    assert 6 * HOUR - 30 <= raised[-1] < 6 * HOUR + 600
    assert len(raised) == (raised[-1] - raised[0]) / 30 + 1


@pytest.mark.parametrize(
    ("alarm", "later"),
    [
        ("clicks_without_impressions", Sample(200, Ledger(), {"home": Traffic(99, 40, 40, 30)})),
        ("clicks_without_impressions", Sample(200, Ledger(99, waiting=30), {"home": Traffic(99, 400, 40)})),
        ("rising_rejects", Sample(200, Ledger(400, rejected=30), {})),
        ("stale_model", Sample(1000, Ledger(), {"home": Traffic(99)})),
        ("stale_model", Sample(2 * HOUR, Ledger(), {}, paused_since=1)),
        ("lag", Sample(200, Ledger(), {}, lag_s=31)),
        (None, Sample(200, Ledger(4000, waiting=30, rejected=30), {"home": Traffic(99, 4000, 400, 30)}, 1, 2)),
    ],
)
def test_each_other_alarm(alarm, later):
    alarms = Alarms()
    alarms.observe(Sample(0, Ledger(), {}))
    alarms.observe(later)
    assert [name for name, _ in alarms.active] == [alarm] * bool(alarm)


def order(shop, *control):
    shop.engine.shard.apply(Entry(shop.now, [Control(*control)]))
    shop.checkpoint()


def sums(shop):
    """Those that do not depend on what was known when a list was shown."""
    moments, counts = shop.moments(), shop.model.statistics.counts[ITEMS]
    return [moments.gram[0, 0], moments.target[0], *counts.totals[[0, 1, 3, 4]]]


@given(
    st.lists(st.integers(0, 40 * HOUR), min_size=2, max_size=12), st.integers(1, 40 * HOUR), st.integers(1, 9 * HOUR)
)
def test_an_undo_masks_exactly_its_range_as_buckets_widen_and_can_be_taken_back(ages, ago, length):
    masked, times = (
        covering(NOW - ago, NOW - ago + length, NOW),
        [NOW - 41 * HOUR, *(NOW - age for age in ages), NOW - 42 * HOUR],
    )
    assert masked.start <= NOW - ago < min(NOW, NOW - ago + length) <= masked.end

    def fed(keep):
        shop = Shop()
        for number, at in enumerate(times):
            shop.publish(*[listed(number, SHELF, time=at), action("play", "jazz0", number, time=at)] * keep(at))
        return shop

    shop, without, whole = fed(lambda _: True), fed(lambda at: not masked.start <= at < masked.end), fed(lambda _: True)
    order(shop, "undo", [masked])
    assert sums(shop) == pytest.approx(sums(without), abs=1e-9)
    shop.checkpoint(5 * DAY)
    shop.restart()
    assert sums(shop) == pytest.approx(sums(without), abs=1e-9)
    order(shop, "take back", [masked])
    assert sums(shop) == pytest.approx(sums(whole), abs=1e-9)


def test_a_pause_holds_the_statistics_and_not_the_history_and_loses_nothing():
    shop = Shop()
    shop.publish(listed("before", SHELF))
    order(shop, "pause")
    held = sums(shop)
    shop.publish(action("play", "jazz0", "before"), listed("during", SHELF))
    shop.restart()
    shop.publish(action("play", "jazz0", "during"))
    assert sums(shop) == held
    assert shop.features(["jazz1"])["affinity_long(field.genre)"] > 0
    order(shop, "resume")
    assert sums(shop)[:2] == pytest.approx([2 * held[0], 2])


def test_a_range_that_cannot_be_undone_is_refused():
    for start, end, message in (
        (NOW - 71 * HOUR, NOW, "70 hours"),
        (NOW, NOW - 1, "before"),
        (NOW + 5, NOW + 9, "past"),
    ):
        with pytest.raises(InvalidInput, match=message):
            covering(start, end, NOW)


def test_the_night_that_clicks_stop(on_kafka, embedded):
    one, other = on_kafka.worker(CONFIG), on_kafka.worker(CONFIG)
    one.ready().publish(records())
    release, numbers = (time.time() // 600 - 6) * 600, iter(range(10**6))

    def show(lists, at, with_clicks):
        shelves = [
            listed(number, SHELF, str(number), time=at) for number, _ in zip(numbers, range(lists), strict=False)
        ]
        one.publish(
            shelves
            + [action("play", "jazz0", it["decision"], it["user"], time=at) for it in shelves[::2] if with_clicks]
        )

    def agree(expected):
        return all(worker.weights("search") == pytest.approx(expected, abs=1e-9) for worker in (one, other))

    def alarms(worker):
        return [(alarm["alarm"], alarm["template"]) for alarm in worker.ok("GET", "/v1/status")["alarms"]]

    other.ready()
    for _ in range(6):
        show(300, release - 900, True)
        time.sleep(0.5)
    good = one.weights("search")
    assert alarms(one) == []
    eventually(
        lambda: show(100, release + 60, False) or alarms(one) == alarms(other) == [("reward_drop", "search")], 60, 0.5
    )
    assert run_command("status", "--url", other.url, check=False).returncode == 2

    run_command("pause", "--url", other.url)
    held = one.weights("search")
    show(500, release + 700, False)
    assert agree(held)
    assert not agree(good)
    span = "--from", release + 30, "--to", release + 1000, "--url", one.url, "--json"
    covered = [{"start": release, "end": release + 1200}]
    assert json.loads(run_command("undo", *span, "--dry-run").stdout)["covers"] == covered
    assert agree(held)
    run_command("undo", *span)
    assert other.ok("POST", "/v1/resume") == {"paused_since": None, "undone": covered}
    eventually(lambda: agree(good), 3)

    other.stop()
    other.start().ready()
    eventually(lambda: agree(good), 3)
    copy = embedded.worker(CONFIG)
    run_command("backup", embedded.folder / "backup", "--url", one.url)
    run_command("restore", embedded.folder / "backup", "--url", copy.url)
    assert copy.weights("search") == pytest.approx(good, abs=1e-9)
    for worker in (one, copy):
        worker.ok("POST", "/v1/undo", {"from": release, "to": release + 1, "take_back": True})
    assert one.weights("search")["bias"] != pytest.approx(good["bias"])
    assert copy.weights("search") == pytest.approx(one.weights("search"), abs=1e-9)


def test_promtool_accepts_the_metrics_the_rules_and_the_dashboard_and_fires_each_alert(embedded, program, tmp_path):
    def promtool(*arguments, **options):
        done = subprocess.run(
            [program("promtool"), *arguments], cwd=ROOT / "deploy", capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr

    worker = embedded.worker(CONFIG + '[templates."a \\"b\\"\\n"]')
    worker.kill()
    worker.arguments.append("--log-json")
    worker.start().ready().publish([*records(), listed("a", SHELF)])
    worker.page(user="ann")
    with urllib.request.urlopen(f"{worker.url}/metrics") as response:
        metrics = response.read().decode()
    promtool("check", "metrics", input=metrics)
    assert 'shelfwise_seen_total{template="search"} 4.0' in metrics
    assert 'shelfwise_answer_seconds_count{kind="page"} 1.0' in metrics
    assert json.loads(worker.log.read_text().splitlines()[-1]).keys() >= {"time", "level", "logger", "message"}

    rules, tests = ((ROOT / "deploy" / name).read_text() for name in ("alerts.yml", "alerts.test.yml"))
    promtool("test", "rules", "alerts.test.yml")
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"alertname: (\w+)\n", tests))
    panels = json.loads((ROOT / "deploy/grafana/dashboards/shelfwise.json").read_text())["panels"]
    queries = [
        {"record": "query", "expr": panel["targets"][0]["expr"], "labels": {"id": str(panel["id"])}} for panel in panels
    ]
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": queries}]}))
    promtool("check", "rules", tmp_path / "queries.yml")
    assert [name for name in re.findall(r"shelfwise_\w+", rules + str(queries)) if f"\n{name}" not in metrics] == []
