"""`validate`, and what an import does to a service that is live."""

import asyncio
import json
import os
import pty
import re
import subprocess

import pytest
from harness import SHELFWISE
from shelfwise.client.errors import Unreachable
from shelfwise.client.http import HttpClient
from shelfwise.offline import importer
from shelfwise.offline.formats.reader import Log, Problems
from shelfwise.offline.local import Recommender
from shelfwise.offline.validate import validate
from shelfwise.schemas.config_file import parse_config
from shop import CONFIG, NOW, action, item, listed, records

YEAR_S = 365 * 86_400
PAST = 1_700_000_000
SOUND = [
    *(one | {"fields": one["fields"] | {"released": 1999}} for one in records()),
    *(listed(number, ["jazz0", "rock0"], context={"device": "tv"}, time=PAST + number) for number in range(20)),
    *(action("play", "jazz0", number, time=PAST + number + 5) for number in range(10)),
]


def saved(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def checked(folder, events):
    return validate(Log([saved(folder / "log.jsonl", events)]), parse_config(CONFIG))


def test_a_sound_log_in_any_order_has_no_warning(tmp_path):
    report = checked(tmp_path, SOUND[::-1])
    assert (report.events, report.join_rate, report.warnings) == (
        {"item": 20, "impression": 20, "interaction": 10},
        1,
        [],
    )


@pytest.mark.parametrize(
    ("check", "extra", "says"),
    [
        ("low_join_rate", [action("play", "rock0", number, "bob", time=PAST) for number in range(10)], "only 50%"),
        ("low_join_rate", [action("play", "rock0", number, time=PAST + 9000) for number in range(10)], "10 come after"),
        (
            "no_impressions_without_clicks",
            [action("play", "jazz0", n, time=PAST + 99) for n in range(10, 20)],
            "20 of the 20",
        ),
        ("unknown_items", [action("play", "Jazz0", time=PAST)], "'Jazz0' at .*log.jsonl:51"),
        ("undeclared_fields", [item("x", colour="red")], "'colour'"),
        ("empty_fields", [{"type": "user", "user": "ann"}], "country is empty"),
        (
            "one_id_for_two_kinds",
            [item("7") | {"kind": kind} for kind in ("album", "artist")],
            "jsonl:51 and 'artist' at .*:52",
        ),
        ("times", [action("play", "jazz0")], "1 interactions have no time"),
    ],
)
def test_what_would_silently_hurt_learning_is_named(tmp_path, check, extra, says):
    (warning,) = checked(tmp_path, SOUND + extra).warnings
    assert warning.check == check
    assert re.search(says, warning.message), warning.message


def test_what_would_be_rejected_is_named_with_its_line(tmp_path):
    report = checked(
        tmp_path, [*SOUND, action("pley", "a"), item("a", price="dear"), listed(1, ["folk0"], time=PAST + 2)]
    )
    assert sorted(re.search(r":(\d+): ", problem)[1] for problem in report.problems) == ["51", "52", "53"]


def test_a_year_of_history_warms_a_live_service_and_disturbs_nothing(tmp_path):
    config = CONFIG + '[templates.new]\nsources = ["new"]\n[memory]\nopen_decisions_mb = 0.5\nwaiting_mb = 0.05'
    shop = Recommender(config.replace('released = "date"', ""), seed=0, clock=lambda: now)
    now = NOW
    shop.publish(
        [item("fresh", genre="soul"), listed("live", ["fresh"], "bob"), action("play", "fresh", "early", "bob")]
    )
    history = [*records(), *(action("play", "x", f"lost{number}", "cy", time=NOW - YEAR_S) for number in range(200))]
    for number in range(1000):
        time = NOW - YEAR_S * number / 1000 - 60
        history += [listed(number, ["rock0", "jazz0"], time=time), action("play", "jazz0", number, time=time + 5)]
    now += 60
    assert shop.load(saved(tmp_path / "year.jsonl", history)).rejected == 0
    assert shop.stats().templates["search"].reward == 1000

    shop.publish([action("play", "fresh", "live", "bob"), listed("early", ["fresh"], "bob")])
    assert (shop.stats().templates["search"].reward, shop.stats().evictions.decisions) == (1002, 0)
    assert shop.rank("search", user="ann", candidates=["rock1", "jazz1"]).items[0].item == "jazz1"
    assert shop.rank("search", candidates=["rock0", "jazz0"]).items[0].item == "jazz0"
    catalogue = shop._engine.model.catalogue
    assert [name for name in ("fresh", "jazz0") if catalogue.created.data[catalogue.find(name)] > NOW - YEAR_S] == [
        "fresh"
    ]


def test_an_export_that_overlaps_counts_each_play_once_and_twins_twice(tmp_path):
    plays = [action("play", "jazz0", time=PAST + number // 2) for number in range(10)]
    shop = Recommender(CONFIG)
    shop.load(saved(tmp_path / "january.jsonl", plays[:6]))
    shop.load(saved(tmp_path / "later.jsonl", plays[2:]))
    assert (shop.stats().ledger.applied, shop.stats().ledger.duplicate) == (10, 4)
    at_once = Recommender(CONFIG)
    at_once.load(tmp_path / "january.jsonl", tmp_path / "later.jsonl")
    assert at_once.stats().ledger == shop.stats().ledger


def test_an_import_says_on_a_terminal_that_it_waits_for_a_worker(embedded, tmp_path):
    worker, (screen, terminal) = embedded.worker(CONFIG), pty.openpty()
    worker.kill()
    (tmp_path / "items.jsonl").write_text(json.dumps(item("a")))
    command = [SHELFWISE, "import", tmp_path / "items.jsonl", "--url", worker.url, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "dumb"}) as run:
        os.close(terminal)
        with open(screen) as shown:
            notice = shown.readline()
            worker.start()
            assert json.loads(run.communicate()[0])["accepted"] == 1
    assert f"no answer from {worker.url}" in notice


def test_an_import_resumes_though_the_service_has_forgotten_its_ids(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(importer, "_EVENTS_PER_MARK", 2000)
    worker = embedded.worker(CONFIG + "[memory]\nremembered_ids = 5000").ready()
    log = Log([saved(tmp_path / "log.jsonl", [action("play", "a", user=n % 99, time=PAST + n) for n in range(13_000)])])

    async def run(batches):
        async with HttpClient(worker.url) as client:
            publish, declared, left = client.publish, await client.declared(), iter(range(batches))

            async def failing(*arguments, **options):
                receipt = await publish(*arguments, **options)
                if next(left, None) is None:
                    raise Unreachable("its answer was lost")
                return receipt

            client.publish = failing
            return await importer.import_lines(
                log.read(declared, Problems()), client, Problems(), importer.name_of(log, declared)
            )

    with pytest.raises(Unreachable):
        asyncio.run(run(4))
    assert [asyncio.run(run(99)).skipped for _ in range(2)] == [8000, 12_000]
    assert worker.stats()["ledger"]["applied"] == 13_000
