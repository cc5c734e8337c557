"""Aliases, erasure and expiry."""

import json
import time
from urllib.parse import quote

import pytest
from harness import eventually, run_command
from shelfwise.streams.entries import Entry, Erase
from shop import CONFIG, NOW, Shop, action, balanced, ids, impression, listed, records, signals_of, user

DAY = 86_400
AGAIN = CONFIG + '[templates.again]\nsources = ["history"]\n'


def alias(name, was, **rest):
    return {"type": "alias", "user": name, "was": was, **rest}


def played(shop, name):
    return sorted(ids(shop.rank("again", user=name)))


def erase(shop, name):
    shop.engine.shard.apply(Entry(shop.now, [Erase(name, shop.now)]))
    shop.checkpoint(after_s=1)


def mentions(shop, name):
    return [key for key, value in shop.stored.items() if value is not None and name.encode() in key.encode() + value]


def test_an_alias_brings_the_visitors_history_profile_and_hides_and_their_late_clicks():
    shop = Shop(AGAIN)
    shop.publish(action("play", "jazz0", user="anon"), action("delete", "soul0", user="anon"), action("play", "rock0"))
    shop.publish(user("anon", country="de"))
    shelf = shop.rank(user="anon", candidates=["folk0"])
    shop.publish(alias("ann", "anon"), alias("ann", "anon"))
    shop.restart(AGAIN)
    shop.publish(action("play", "folk0", shelf["decision"], None), action("play", "rock1", user="anon"))
    assert played(shop, "ann") == ["folk0", "jazz0", "rock0", "rock1"]
    assert len(signals_of(shop.engine.shard.users.state("ann").history, shop.now)[0]) == 6, "each once"
    assert b'"de"' in shop.engine.shard.users.state("ann").profile
    assert ids(shop.rank(candidates=["soul0"])) == ids(shop.rank(user="anon", candidates=["soul0"])) == []
    assert played(shop, "anon") == [], "whoever has the device next sees nothing of hers"


def test_chains_and_loops_of_aliases_end_with_one_history():
    shop = Shop(AGAIN)
    shop.publish(*(action("play", f"jazz{number}", user=name) for number, name in enumerate("abc")))
    shop.publish(alias("c", "b"), alias("b", "a"))
    assert played(shop, "c") == ["jazz0", "jazz1", "jazz2"]
    shop.publish(alias("a", "c"))
    assert sorted(played(shop, name) for name in "abc") == [[], [], ["jazz0", "jazz1", "jazz2"]]
    assert "are both" in shop.send(alias("a", "a"))[0]


@pytest.mark.parametrize("erased", ["annika", "anon-9"])
def test_erasure_covers_aliases_open_decisions_and_waiting_clicks(erased):
    shop = Shop(AGAIN)
    shelves = [shop.rank("home", user=name) for name in ("annika", "anon-9", "bob")]
    shop.publish(user("annika", country="de"), action("delete", "soul0", user="anon-9"), alias("annika", "anon-9"))
    shop.publish(listed(1, ["jazz0"], "annika"), action("play", "rock0", "early", "annika", id="e"))
    erase(shop, erased)
    assert mentions(shop, "annika") == mentions(shop, "anon-9") == []
    assert shop.model.hidden_by_user == {}

    shop.restart(AGAIN)
    for shelf, name in zip(shelves, ("annika", None, "bob"), strict=True):
        shop.publish(impression(shelf["decision"], name), action("play", ids(shelf)[0], shelf["decision"], name))
    shop.checkpoint(after_s=4000)
    assert mentions(shop, "annika") == mentions(shop, "anon-9") == []
    assert [outcome["user"] for outcome in shop.outcomes] == ["bob"]
    assert shop.ledger() == {"received": 11, "applied": 6, "late": 5}


def test_erasure_blocks_older_events_and_allows_a_new_start():
    shop = Shop(AGAIN)
    erase(shop, "annika")
    older = [action("play", "jazz0", user="annika"), user("annika", country="de"), listed(1, ["jazz0"], "annika")]
    older += [action("play", "jazz1", user="anon-9"), alias("annika", "anon-9"), impression(2, "annika")]
    shop.publish(*(event | {"time": NOW - 5} for event in older))
    assert mentions(shop, "annika") == mentions(shop, "anon-9") == []
    shop.publish(action("play", "rock0", user="annika"))
    assert played(shop, "annika") == ["rock0"]


def test_erasing_a_user_spares_whoever_logged_in_on_their_device_later():
    shop = Shop(AGAIN)
    shop.publish(action("delete", "soul0", user="tablet"), alias("ann", "tablet"))
    shop.checkpoint(after_s=1)
    shop.publish(alias("bob", "tablet"), action("play", "jazz0", user="bob"))
    shop.checkpoint(after_s=1)
    shelf = shop.rank(user="tablet", candidates=["soul0"])
    erase(shop, "ann")
    shop.publish(action("play", "soul0", shelf["decision"], "tablet"))
    assert played(shop, "bob") == ["jazz0", "soul0"]


def test_repeat_after_holds_under_both_ids():
    shop = Shop(CONFIG + 'repeat_after = "1d"')
    shown = ids(shop.rank("home", user="anon"))
    shop.publish(alias("ann", "anon"))
    assert set(shown).isdisjoint(ids(shop.rank("home", size=20)) + ids(shop.rank("home", user="anon", size=20)))


def test_idle_users_tombstones_and_recent_dead_letters_expire():
    config = AGAIN + '[retention]\nidle_users = "10d"\nerasures = "12d"\nlogs = "1d"'
    shop = Shop(config)
    shop.publish(user("idler", country="de"), action("delete", "soul0", user="idler"), action("play", "rock0"))
    shop.publish(action("play", "jazz0", user="importee", time=NOW - 999 * DAY))
    shop.send(b"{broken")
    erase(shop, "gone")
    shop.checkpoint(after_s=9 * DAY)
    assert played(shop, "importee") == ["jazz0"], "a request counts as activity"
    assert shop.engine.tables.recent_dead_letters() == []
    shop.checkpoint()
    shop.restart(config)
    shop.checkpoint(after_s=4 * DAY)
    assert mentions(shop, "idler") == [key for key, value in shop.stored.items() if key[0] == "t" and value] == []
    assert (played(shop, "ann"), played(shop, "importee"), shop.model.hidden_by_user) == ([], ["jazz0"], {})


def test_under_one_visit_users_what_is_stored_levels_off():
    shop = Shop(CONFIG + '[retention]\nidle_users = "2d"\n[memory]\nremembered_ids = 2000')
    sizes = []
    for hour in range(24 * 12):
        for name in (f"visitor-{hour}-{number}" for number in range(10)):
            shelf = shop.rank("home", user=name)
            shop.send(impression(shelf["decision"], name), action("play", ids(shelf)[0], shelf["decision"], name, id=1))
        shop.checkpoint(after_s=3600)
        shop.stored = {key: value for key, value in shop.stored.items() if value is not None}
        sizes.append(sum(len(key) + len(value) for key, value in shop.stored.items()))
    assert max(sizes[-72:]) < 1.05 * max(sizes[24 * 4 : 24 * 7])
    assert shop.engine.tables.stats().evictions.ids > 0


def test_on_a_running_service_aliases_merge_and_an_import_cannot_undo_an_erasure(service, tmp_path):
    worker = service.worker(AGAIN).ready()
    other = service.worker(AGAIN).ready() if service.broker else worker
    name, visitors = "annika/{ü} ?", [f"anon-{number}" for number in range(5)]
    events = [action("play", f"jazz{number}", user=was) for number, was in enumerate(visitors)]
    events += [action("play", "rock0", user=name), user(name, country="de"), *(alias(name, was) for was in visitors)]
    worker.ready().publish(records() + events)
    assert len(ids(other.rank("again", user=name))) == 6

    assert other.ok("DELETE", f"/v1/users/{quote(name, safe='')}") == {"done": True}
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    run_command("import", tmp_path / "log.jsonl", "--url", worker.url)
    assert [ids(worker.rank("again", user=one)) for one in (name, *visitors)] == [[]] * 6
    ledger = worker.stats()["ledger"]
    assert (ledger["late"], balanced(ledger)) == (len(events), True)
    if not service.broker:
        files = list((tmp_path / "data").iterdir())
        eventually(lambda: not any(b"annika" in path.read_bytes() for path in files), 15, pause=0.5)
    worker.publish([action("play", "soul0", user=name, time=time.time())])
    assert ids(other.rank("again", user=name)) == ["soul0"]
