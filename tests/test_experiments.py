"""Experiments and shadow mode."""

import json
from collections import Counter

import numpy as np
import pyarrow.parquet
import pytest
from harness import eventually, run_command
from shelfwise.models.experiments.assignment import arm_of
from shelfwise.models.experiments.report import experiment_report
from shelfwise.models.experiments.sums import PAGE, key_in
from shelfwise.schemas.config_file import parse_config
from shelfwise.schemas.errors import InvalidInput
from shop import CONFIG, Shop, action, ids, impression, listed, records, user, value
from worlds import TWO_ARMS, daily_reports, raises_alarm

LAUNCH = '[experiments.launch]\nholdout = 0.5\nsegment = "country"\n'
SEEDED = """
[templates.genre]
seeds = ["genre"]
size = 4

[experiments.seeds.arms.random]
templates.genre = { seed_policy = "random", policy = "affinity" }

[experiments.seeds.arms.bandit]
weight = 3
templates.genre = { sources = ["personal", "new"], size = 5, title = "All {genre}" }
pages.home = { templates = ["genre"], size = 1 }
"""
NO_HIDING = CONFIG.replace(", hide = true", "")
CANDIDATES = ["rock0", "folk0", "soul0", "jazz0"]


def test_arms_get_their_shares_and_a_larger_holdout_moves_nobody_between_the_others():
    def arms(holdout):
        experiment = parse_config(f"{CONFIG}{SEEDED}\n[experiments.seeds]\nholdout = {holdout}").experiments["seeds"]
        return [arm_of("seeds", experiment, str(number)) for number in range(10_000)]

    small, large = arms(0.1), arms(0.2)
    assert Counter(large) == pytest.approx({"holdout": 2000, "random": 2000, "bandit": 6000}, rel=0.06)
    assert {after for before, after in zip(small, large, strict=True) if before != after} == {"holdout"}


def test_an_arm_changes_templates_and_pages_for_its_users_alone():
    shop, seen = Shop(CONFIG + SEEDED), set()
    for name in [*map(str, range(30)), None]:
        shelf, page = shop.rank("genre", user=name), shop.page(user=name)
        seen.add((shelf.get("arms", {}).get("seeds"), len(shelf["items"]), shelf["title"][:3], len(page) == 1))
        assert "arms" not in shop.rank("search", user=name, candidates=CANDIDATES)
    assert seen == {("bandit", 5, "All", True), ("random", 4, "gen", False), (None, 4, "gen", False)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[experiments.e.arms.a]", "two arms"),
        ("[experiments.e]\nholdout = 0.1\nsegment = 'contry'", "did you mean 'country'"),
        ("[experiments.e]\nholdout = 0.1\ncontrol = 'x'", "unknown arm"),
        ("[experiments.e.arms]\na = {}\nb.templates.home.seeds = ['genre']", "key that an arm can change"),
        ("[experiments.e.arms]\na = {}\nb.templates.home.sources = ['nwe']", "arm b: unknown source 'nwe'"),
        ("[experiments.e.arms]\na = {}\nb.templates.search.sources = ['new']", "nor add or remove `request`"),
        (LAUNCH + "[experiments.e.arms]\na = {}\nb.templates.home.size = 3", "launch changes the template home too"),
    ],
)
def test_an_experiment_that_cannot_run_is_explained(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_config(CONFIG + text)


def test_the_report_counts_users_and_successes_as_they_happened_and_finds_the_better_arm():
    shop, rng = Shop(NO_HIDING + LAUNCH), np.random.default_rng(0)
    shop.publish(*(user(str(number), country=("de", "fr")[number % 2]) for number in range(1500)))
    successes = {"holdout": Counter(), "shelfwise": Counter()}
    for visit in range(3000):
        shelf = shop.rank(user=(name := str(visit % 1500)), candidates=CANDIDATES, size=2)
        arm, liked = (
            shelf["arms"]["launch"],
            [one for one in ids(shelf) if rng.random() < (0.5 if one == "jazz0" else 0.1)],
        )
        assert arm != "holdout" or ids(shelf) == CANDIDATES[:2], "the caller's own order"
        regretted = liked[:1] if visit % 10 == 0 else []
        events = [action(what, one, shelf["decision"], name) for one in liked for what in ("click", "play", "play")]
        shop.send(
            *events,
            impression(shelf["decision"], name),
            *(action("delete", one, shelf["decision"], name) for one in regretted),
        )
        successes[arm][name] += len(liked) - len(regretted)
        if visit % 100 == 0:
            shop.checkpoint(60)
        if visit == 2000:
            shop.restart(NO_HIDING + LAUNCH)
    shop.checkpoint()
    (report,) = shop.engine.tables.report().experiments
    for arm in report.arms:
        counts = np.array(list(successes[arm.arm].values()))
        found = arm.page.users, arm.page.users_with_success, arm.page.successes_per_user
        assert found == pytest.approx((len(counts), (counts > 0).mean(), counts.mean()))
        assert arm.shelves["search"] == arm.page
        assert arm.segments["de"].users + arm.segments["fr"].users == arm.page.users
    assert (report.sample_ratio_ok, [arm.verdict for arm in report.arms]) == (True, ["the control", "better"])
    assert 0 < report.arms[1].spread.lowest < report.arms[1].page.users_lift.value < report.arms[1].spread.highest
    shop.restart(NO_HIDING + LAUNCH.replace("0.5", "0.4"))
    assert shop.engine.tables.report().experiments[0].arms[0].page.users == 0, "another experiment"


def test_seeds_are_reported_by_their_level_in_the_taxonomy():
    shop = Shop(
        CONFIG + SEEDED, [*records(), value("genre", "folk", parent="rock"), value("genre", "soul", parent="folk")]
    )
    for number, genre in enumerate(["rock", "rock", "folk", "soul"] * 50):
        shelf = shop.rank("genre", user="ann", seed=genre)
        shop.send(*(action("play", one, shelf["decision"]) for one in ids(shelf)[: 2 * (number % 4 in (0, 2))]))
    shop.checkpoint()
    levels = [level for arm in shop.engine.tables.report().experiments[0].arms for level in arm.seed_levels]
    assert [(one.level, one.share, one.success_rate, one.relative_success) for one in levels] == [
        (1, 0.5, 0.5, 1),
        (2, 0.25, 1, 2),
        (3, 0.25, 0, 0),
    ]


def test_reading_daily_raises_few_false_alarms_and_finds_a_true_lift():
    assert np.mean([raises_alarm(daily_reports(seed, 2000)) for seed in range(200)]) <= 0.05
    assert list(daily_reports(0, 50_000, lift=0.2))[-1].arms[1].verdict == "better"


def test_users_missing_from_an_arm_are_noticed():
    def report(*sizes):
        sums = {key_in(arm, PAGE): [size, size / 2, size / 2, size / 2] for arm, size in zip("ab", sizes, strict=True)}
        return experiment_report("e", TWO_ARMS, sums)

    assert report(10_000, 9_800).sample_ratio_ok
    assert report(10_000, 9_000).arms[1].verdict.startswith("not to be trusted")
    assert report(10, 10).arms[1].verdict.startswith("too early")


@pytest.mark.parametrize("best_first", [False, True])
def test_shadow_mode_says_how_our_order_would_have_done(best_first):
    shop, rng = Shop(CONFIG.replace('["request"]', '["request"]\nshadow = true')), np.random.default_rng(0)
    appeal, curve = dict(zip(CANDIDATES, (0.02, 0.1, 0.3, 0.7), strict=True)), np.arange(1, 5) ** -0.5
    ranked = CANDIDATES[::-1] if best_first else CANDIDATES
    for number in range(3000):
        clicks = [
            action("play", one, number, None)
            for one, bias in zip(ranked, curve, strict=True)
            if rng.random() < bias * appeal[one]
        ]
        shop.send(listed(number, ranked, None), *clicks)
        if number % 20 == 0:
            shop.checkpoint(60)
    shop.checkpoint(3600)
    (report,) = shop.engine.tables.report().shadows
    truth = curve @ sorted(appeal.values(), reverse=True) / (curve @ [appeal[one] for one in ranked]) - 1
    assert (report.lists, report.verdict == "better") == (3000, not best_first)
    assert report.reward_lift.value == pytest.approx(truth, abs=0.04)
    assert best_first or report.ndcg_at_10 > report.logged_ndcg_at_10 + 0.2


def test_a_running_service_reports_exports_and_keeps_its_sums_through_a_backup(on_kafka, embedded, tmp_path):
    config = CONFIG.replace('["request"]', '["request"]\nreward_window = "3s"\nshadow = true') + LAUNCH
    worker, other, events = on_kafka.worker(config), embedded.worker(config), []
    worker.ready().publish([*records(), *(user(str(number), country="<i>de") for number in range(40))])
    for name in map(str, range(40)):
        shelf = worker.rank("search", user=name, candidates=CANDIDATES)
        worker.publish(
            [impression(shelf["decision"], name), action("play", "jazz0", shelf["decision"], name)], wait=False
        )
        events.append(shelf["arms"]["launch"])
    worker.publish([listed("theirs", CANDIDATES)])
    eventually(lambda: len(worker.lines("/v1/outcomes")) == 41)
    report = json.loads(run_command("report", "--url", worker.url, "--json", "--html", tmp_path / "report.html").stdout)
    assert {arm["arm"]: arm["page"]["users"] for arm in report["experiments"][0]["arms"]} == Counter(events)
    assert report["shadows"][0]["lists"] == 1
    assert "<td>&lt;i&gt;de</td>" in (tmp_path / "report.html").read_text()

    run_command("export", tmp_path / "slots.parquet", "--url", worker.url)
    rows = pyarrow.parquet.read_table(tmp_path / "slots.parquet").to_pylist()
    assert (len(rows), Counter(dict(row["arms"])["launch"] for row in rows if row["reward"])) == (164, Counter(events))
    run_command("backup", tmp_path / "backup", "--url", worker.url)
    run_command("restore", tmp_path / "backup", "--url", other.ready().url)
    assert other.ok("GET", "/v1/report") == report
