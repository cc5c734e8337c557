"""Backups, stored formats, changes of configuration, and a full disk."""

import json
import resource
import shutil
import sqlite3
import sys
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
import psutil
import pytest
from harness import Service, eventually, run_command
from shelfwise.streams.backup import MAGIC, Part, frame, read_parts
from shelfwise.streams.checkpoint import FORMAT
from shop import CONFIG, Shop, action, balanced, ids, impression, item, listed, records, user
from stores import make as stored

AGAIN = CONFIG + '[templates.again]\nsources = ["history"]\n'
SHELF = ["jazz0", "rock0", "folk0", "soul0"]
STORES = Path(__file__).with_name("stores")


def test_a_backup_moves_a_service_from_embedded_mode_to_kafka_and_back(embedded, on_kafka, tmp_path):
    first, users = embedded.worker(AGAIN).ready(), [f"u{number}" for number in range(12)]
    plays = [action("play", SHELF[number % 4], number, name, id=number) for number, name in enumerate(users)]
    early = [action("play", "rock0", "early", name) for name in users]
    first.publish([*records(), *(item(number, note="x" * 9000) for number in range(300))])
    first.publish([*(listed(number, SHELF, name) for number, name in enumerate(users)), *plays, *early])
    first.publish([action("delete", "soul1", user="u0"), {"type": "alias", "user": "u1", "was": "anon"}])
    first.ok("DELETE", "/v1/users/gone")
    shelves = [first.rank("search", user=name, candidates=["folk1"]) for name in users]
    run_command("backup", tmp_path / "one", "--url", first.url)

    second = on_kafka.worker(AGAIN).ready()
    for _ in range(2):
        run_command("restore", tmp_path / "one", "--url", second.url)
    assert (second.stats(), second.weights("search")) == (first.stats(), pytest.approx(first.weights("search")))

    later = [*plays, *(listed("early", SHELF, name) for name in users), action("play", "jazz4", user="anon")]
    later += [action("play", "folk1", shelf["decision"], None) for shelf in shelves]
    later += [action("play", "jazz0", user="gone", time=5)]
    for worker in (first, second):
        worker.publish(later)
    run_command("backup", tmp_path / "two", "--url", second.url)
    (tmp_path / "third").mkdir()
    with closing(Service(tmp_path / "third")) as service:
        third = service.worker(AGAIN).ready()
        run_command("restore", tmp_path / "two", "--url", third.url)
        ledger = first.stats()["ledger"]
        assert (ledger["duplicate"], ledger["waiting"], ledger["late"]) == (12, 0, 1)
        for worker in (second, third):
            assert worker.stats() == first.stats()
            assert ids(worker.rank("search", user="u0", candidates=["soul1"])) == []
            for name in (*users, "gone"):
                assert set(ids(worker.rank("again", user=name))) == set(ids(first.rank("again", user=name)))


def test_a_restore_keeps_a_user_who_came_back_and_not_one_who_was_erased_since(embedded, tmp_path):
    old, file = embedded.worker(AGAIN).ready(), tmp_path / "backup"
    old.ok("DELETE", "/v1/users/ann")
    old.publish([*records(), action("delete", "soul0"), action("delete", "soul1", user="anon-9")])
    old.publish([{"type": "alias", "user": "annika", "was": "anon-9"}, action("play", "jazz0", "early", "annika")])
    old.rank("home", user="anon-9")
    run_command("backup", file, "--url", old.url)

    embedded.folder = tmp_path / "new"
    embedded.folder.mkdir()
    new = embedded.worker(AGAIN).ready()
    new.ok("DELETE", "/v1/users/annika")
    run_command("restore", file, "--url", new.url)
    assert ids(new.rank("search", user="ann", candidates=["soul0"])) == []
    run_command("backup", file, "--url", new.url)
    with file.open("rb") as source:
        held = [key.encode() + value for part, _ in read_parts(source) for key, value in part.records]
    assert [record for record in held if b"annika" in record or b"anon-9" in record] == []


def test_an_embedded_worker_whose_shard_is_slow_to_load_still_gets_ready(embedded):
    worker = embedded.worker(CONFIG).ready()
    worker.publish(records(), wait=False)
    worker.kill()
    slow = "import time, shelfwise.streams.shard as s; f = s.Shard.__init__"
    slow += "; s.Shard.__init__ = lambda *a: time.sleep(2) or f(*a); import shelfwise.cli.main as c; c.main()"
    worker = embedded.worker(CONFIG, program=[sys.executable, "-c", slow]).ready()
    eventually(lambda: worker.stats()["ledger"]["applied"] == 20)


def test_a_restore_refuses_a_damaged_file_and_a_service_that_holds_data(embedded, tmp_path):
    worker, file = embedded.worker(CONFIG).ready(), tmp_path / "backup"
    worker.publish(records())
    run_command("backup", file, "--url", worker.url)
    whole, future = file.read_bytes(), zlib.compress(msgspec.msgpack.encode({"format": FORMAT + 1}))
    cases = {
        whole: "already holds data",
        whole[:-1]: "cut short",
        whole[:60] + b"?" + whole[61:]: "damaged",
        b"{}": "not a file that",
        MAGIC + len(future).to_bytes(4) + future: "upgrade Shelfwise",
        MAGIC + frame(Part("b", 0, 0, [("iq", b"junk")], last=True)): "cannot be read",
        MAGIC + frame(Part("b", 1, 0, [], last=True)): "first part",
    }
    for content, message in cases.items():
        file.write_bytes(content)
        assert message in run_command("restore", file, "--url", worker.url, check=False).stderr
    assert worker.stats()["ledger"]["received"] == 20
    assert "is not a backup" in run_command("backup", worker.log, "--url", worker.url, check=False).stderr


@pytest.mark.parametrize("form", ["data", "backup"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_what_each_format_stored_still_opens_whole(embedded, version, form):
    source = STORES / f"format-{version}"
    if form == "data":
        shutil.unpack_archive(source / "data.zip", embedded.folder / "data")
    worker = embedded.worker(stored.CONFIG).ready()
    if form == "backup":
        run_command("restore", source / "backup", "--url", worker.url)
    expected = json.loads((source / "expected.json").read_text())
    eventually(lambda: worker.stats() == expected["stats"])
    weights = worker.weights("genre")
    assert {name: weights[name] for name in expected["weights"]} == pytest.approx(expected["weights"], abs=1e-3)
    stored.check(worker, expected["open decision"])


def test_a_store_of_a_later_format_is_refused_and_left_alone(embedded):
    shutil.unpack_archive(STORES / f"format-{FORMAT}" / "data.zip", embedded.folder / "data")
    with closing(sqlite3.connect(embedded.folder / "data" / "state.sqlite")) as db, db:
        db.execute("UPDATE shared SET value = ? WHERE key = ?", (b'{"format": 999}', b"z"))
    worker = embedded.worker(stored.CONFIG)
    assert worker.process.wait(60) == 1
    assert "has format 999" in worker.log.read_text()


CHANGED = (
    CONFIG.replace('price = "number"', 'label = "category"').replace("play = 1", "play = 2")
    + '[templates.added]\nsources = ["request"]\n'
).replace("templates.home", "templates.front")


def test_a_change_of_fields_templates_and_rewards_keeps_what_was_learned_with_decisions_open():
    shop = Shop()
    shop.publish(user("ann", country="de"), listed(1, SHELF), action("play", "jazz0", 1))
    searched, removed = shop.rank(candidates=SHELF), shop.rank("home")
    shop.checkpoint()
    column = shop.model.extractor.names.index
    before = shop.moments().target[column("newly_added")], shop.moments().target[column("level(price)")]

    shop.restart(CHANGED)
    assert shop.moments().target[shop.model.extractor.names.index("newly_added")] == pytest.approx(before[0])
    for shelf in (searched, removed):
        shop.publish(impression(shelf["decision"]), action("play", ids(shelf)[0], shelf["decision"]))
    assert (shop.totals("search"), shop.totals("home"), shop.moments().target[0]) == ((8, 3), (5, 2), pytest.approx(3))

    shop.restart(CONFIG)
    assert shop.moments().target[column("level(price)")] == pytest.approx(3 * before[1]), "each played item costs 10"
    assert shop.moments("home").target[0] == pytest.approx(2)


def test_in_a_rolling_restart_either_worker_takes_what_only_the_new_one_knows(on_kafka):
    old, new = on_kafka.worker(CONFIG), on_kafka.worker(CHANGED)
    old.ready(), new.ready(), old.ready().publish(records())
    users = [f"u{number}" for number in range(12)]
    shelves = [old.rank("home", user=name) for name in users]
    shelves += [new.rank("added", user=name, candidates=SHELF) for name in users]
    new.publish([listed(1, SHELF, name, template="added") for name in users])
    assert old.stop() == 0
    new.publish([impression(shelf["decision"], None) for shelf in shelves])
    new.publish([action("play", "jazz0", 1, name) for name in users])
    stats = new.stats()
    assert stats["ledger"]["applied"] == stats["ledger"]["received"]
    assert (stats["templates"]["home"]["impressions"], stats["templates"]["added"]) == (
        60,
        {"impressions": 96, "reward": 24},
    )


def test_a_full_disk_refuses_events_and_loses_none_that_were_acknowledged(embedded):
    worker = embedded.worker(AGAIN).ready()
    worker.publish(records())
    process, acknowledged = psutil.Process(worker.process.pid), 0

    def send(number):
        events = [item(number, note="x" * 50_000), action("play", "jazz0", user=f"u{number}", id=number)]
        return worker.call("POST", "/v1/events", events)

    process.rlimit(resource.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))  # writes past it fail
    while (answer := send(acknowledged))[0] == 200:
        acknowledged += 1
    assert (answer[0], acknowledged > 0, "not taking events" in answer[1]["error"]) == (503, True, True)
    assert len(ids(worker.rank("home", user="ann"))) == 5

    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    eventually(lambda: send(acknowledged)[0] == 200)
    worker.kill()
    worker.start().ready().publish([user("last")])
    ledger = worker.stats()["ledger"]
    assert (ledger["applied"], balanced(ledger)) == (20 + 2 * (acknowledged + 1) + 1, True)
    assert all(ids(worker.rank("again", user=f"u{number}")) == ["jazz0"] for number in range(acknowledged + 1))
