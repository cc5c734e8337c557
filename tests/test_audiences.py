"""Finding users for items, and sending items to them."""

import json
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import eventually, run_command
from jobs import BOARD, TRADES, job, postings, seekers
from shelfwise.models.audience.roster import Roster
from shelfwise.models.decision import route_of
from shelfwise.models.keys import keys_of
from shop import Shop, action, impression, item, user

ALERTS = """
[templates.alert]
audience = { size = 5, per_user = 1, top = 1, on_new_item = true, gather = "0.2s" }

[templates.local]
where = { state = "{user.states}" }
when = { user.plan = { not = "quiet" } }
audience = { per_user = 2 }
"""


def members(audience):
    return [member["user"] for member in audience["users"]]


def trades(audience):
    return Counter(name.partition("-")[0] for name in members(audience))


def find(worker, item, **request):
    return worker.ok("POST", "/v1/audience", {"item": item, **request})


def send(worker, *items, **request):
    return worker.ok("POST", "/v1/audience/send", {"items": items, **request})["audiences"]


def imported(worker, events):
    assert worker.ok("POST", "/v1/events?wait=true&imported=true", events)["rejected"] == []


def test_with_no_clicks_and_no_training_a_nursing_jobs_audience_starts_with_the_nurses(embedded, tmp_path):
    worker = embedded.worker(BOARD).ready()
    worker.publish(
        [*postings(), *seekers(1000), job("new", "Registered Nurse"), job("gone", "Nurse") | {"hidden": True}]
    )
    assert trades(find(worker, "new")) == {"nurse": 250}
    audience = find(worker, "new", size=1100)
    scores = [member["score"] for member in audience["users"]]
    assert trades({"users": audience["users"][:1000]}) == {"nurse": 1000}
    assert (len(scores), scores, audience["missing_shards"]) == (1100, sorted(scores, reverse=True), [])
    assert members(find(worker, "gone")) == []
    assert "no item 'nope'" in worker.call("POST", "/v1/audience", {"item": "nope"})[1]["error"]

    worker.publish(
        [action("apply", f"nurse{number}", user="fan") for number in range(5)]
        + [job("new2", "Senior nurse", state="ny")]
    )
    worker.publish([user(name, wants="chef") for name in (f"nurse-{number}" for number in range(1000))])
    assert members(find(worker, "new2"))[0] == "fan", "by history alone"
    assert "fan" not in members(find(worker, "nurse0")), "has applied for it"

    (tmp_path / "users.csv").write_text("user_id\nwelder-1\nchef-2\nnobody\n")
    flags = "--among", tmp_path / "users.csv", "--top", 1, "--dry-run", "--submission", tmp_path / "out.txt"
    run_command("audience", "chef0", "welder0", "--url", worker.url, *flags)
    assert (tmp_path / "out.txt").read_text() == "chef0\tchef-2\nwelder0\twelder-1\n"


def test_audiences_obey_filters_hides_erasures_caps_and_repeat_after_and_teach(embedded):
    worker = embedded.worker(BOARD + ALERTS).ready()
    texans = [user(name, wants="chef", states=["TX", "ok"]) for name in ("ann", "bob", "cy", "di", "anon", "ed")]
    imported(worker, [*postings(), *seekers(1000, states="ny"), *texans, user("di", plan="quiet")])
    worker.publish([action("delete", "nurse1", user="bob"), {"type": "alias", "user": "ann", "was": "anon"}])
    assert len(members(find(worker, "nurse1", template="local"))) == 3
    worker.ok("DELETE", "/v1/users/ed")
    assert sorted(members(find(worker, "nurse1", template="local"))) == ["ann", "cy"], "two of 5,000, and no nurses"

    (first,) = send(worker, "nurse1", template="local")
    assert (sorted(members(first)), members(send(worker, "nurse1", template="local")[0])) == (["ann", "cy"], [])
    with ThreadPoolExecutor(4) as pool:
        rest = pool.map(lambda item: send(worker, item, template="local")[0], ["chef1", "chef3", "chef5", "chef7"])
    assert Counter(name for audience in rest for name in members(audience)) == {"ann": 1, "cy": 1, "bob": 2}

    opened, before = first["users"][0], worker.weights("local")["bias"]
    worker.publish(
        [impression(opened["decision"], opened["user"]), action("apply", "nurse1", opened["decision"], opened["user"])]
    )
    assert worker.stats()["templates"]["local"] == {"impressions": 1, "reward": 5}
    assert worker.weights("local")["bias"] > before
    assert [shelf["template"] for shelf in worker.page(user="ann")] == ["jobs"]
    assert "`template`" in worker.call("POST", "/v1/audience/send", {"items": ["chef1"]})[1]["error"]


def test_users_vote_too_and_items_that_want_the_same_users_are_all_filled(embedded):
    worker = embedded.worker(BOARD + ALERTS).ready()
    imported(worker, [*postings(), *seekers(3)])
    greedy = send(worker, "nurse0", "chef0", template="alert", size=15, top=2, dry_run=True)
    assert [len(members(one)) for one in greedy] == [15, 0]
    nurse, chef = send(worker, "nurse0", "chef0", template="alert", size=15, dry_run=True)
    assert (trades(nurse)["chef"], trades(chef)["chef"], trades(chef)["nurse"]) == (0, 3, 0)

    imported(worker, seekers(2000))
    audiences = send(worker, *(f"nurse{number}" for number in range(8)), template="alert", size=250, top=8)
    assert [trades(one) for one in audiences] == [{"nurse": 250}] * 8
    assert len({name for one in audiences for name in members(one)}) == 2000
    assert trades(find(worker, "nurse9", template="alert"))["nurse"] == 0, "all are at their cap"


def test_many_like_items_at_once_all_get_an_audience_whoever_has_just_opted_out_or_acted(embedded):
    config = BOARD.replace("apply = 5", "skip = -1") + ALERTS.replace("top = 1,", "top = 2,").replace(
        "[templates.local]", ""
    )
    worker = embedded.worker(config.partition("where =")[0] + 'when = { user.plan = "on" }').ready()
    imported(worker, [*postings(), *seekers(800, plan="on")])
    worker.publish([action("skip", "nurse0", user=f"nurse-{number}") for number in range(790)])
    audience = find(worker, "nurse0", size=50)
    assert (len(members(audience)), trades(audience)["nurse"]) == (50, 10)
    worker.publish([user(members(find(worker, "chef0"))[0], plan="off")], wait=False)
    time.sleep(0.05)
    assert trades(find(worker, "chef0")) == {"chef": 5}

    worker.publish([job(f"new{number}", "Welder", level=number) for number in range(12)])
    eventually(lambda: len(worker.lines("/v1/audiences")) == 12)
    assert [trades(one) for one in worker.lines("/v1/audiences")] == [{"welder": 5}] * 12


def test_profiles_are_shortlisted_by_their_vectors_and_being_pushed_to_keeps_nobody_active(embedded):
    fields = '[item_fields]\nabout = "vector"\n[user_fields]\nabout = "vector"\n[retention]\nidle_users = "4s"\n'
    worker = embedded.worker(fields + '[templates.alert]\naudience = { per_user = 99 }\nrepeat_after = "1s"').ready()
    vectors = np.random.default_rng(0).normal(size=(5000, 8))
    worker.publish(
        [item("a", about=[1] + [0] * 7), *(user(str(at), about=one.tolist()) for at, one in enumerate(vectors))]
    )
    best = np.argsort(-vectors[:, 0] / np.linalg.norm(vectors, axis=1))[:10]
    assert members(find(worker, "a", size=10)) == list(map(str, best))
    eventually(lambda: not members(send(worker, "a", size=5)[0]), pause=0.3)


def test_a_new_item_gets_one_audience_through_a_crash_and_an_imported_one_gets_none(service):
    worker = service.worker(BOARD + ALERTS.replace("0.2s", "3s")).ready()
    imported(worker, [*postings(), *seekers(10)])
    worker.publish([job("new", "Nurse"), job("draft", "Chef") | {"hidden": True}, job("old", "Welder") | {"time": 1e9}])
    worker.publish([{"type": "item", "item": "draft", "hidden": False}, job("new", "Night nurse")])
    if not service.broker:  # on Kafka, the group would first wait for the dead worker
        worker.kill()
        worker.start().ready()
    eventually(lambda: len(worker.lines("/v1/audiences")) == 2)
    send(worker, "driver0", template="alert", publish=True)
    audiences = worker.lines("/v1/audiences")
    assert len(audiences) == 3
    assert {one["item"]: trades(one) for one in audiences} == {
        "new": {"nurse": 5},
        "draft": {"chef": 5},
        "driver0": {"driver": 5},
    }
    assert all(member["decision"] for one in audiences for member in one["users"])
    if service.broker:
        assert sorted(service.read("audiences", 3), key=str) == sorted(
            ((one["item"].encode(), one) for one in audiences), key=str
        )


def test_an_audience_spans_all_workers_and_names_the_shards_that_did_not_answer(on_kafka):
    tokens = {"SHELFWISE_TOKEN": "s" * 16, "SHELFWISE_ADMIN_TOKEN": "a" * 16}
    one, other = (on_kafka.worker(BOARD + ALERTS, env=tokens) for _ in range(2))
    one.ready(), other.ready()
    assert one.call("POST", "/v1/audience", {"item": "chef0"}, {"Authorization": "Bearer " + "s" * 16})[0] == 401
    one.headers = other.headers = {"Authorization": "Bearer " + "a" * 16}
    eventually(
        lambda: (
            all("owns the shards" in worker.log.read_text() for worker in (one, other))
            and "[0, 1, 2, 3]" not in one.log.read_text().splitlines()[-1]
        )
    )
    imported(one, [*postings(), *seekers(40)])
    whole = eventually(lambda: (found := find(one, "chef0", size=40)) and not found["missing_shards"] and found)
    assert trades(whole) == {"chef": 40}
    assert trades(
        json.loads(
            run_command(
                "audience", "nurse0", "--template", "alert", "--size", 40, "--url", other.url, "--json", env=tokens
            ).stdout
        )["audiences"][0]
    ) == {"nurse": 40}

    other.process.send_signal(signal.SIGSTOP)
    part = find(one, "chef0", size=40)
    assert len(part["missing_shards"]) == 2
    assert not any(route_of(name) % 4 in part["missing_shards"] for name in members(part))
    assert trades(part)["chef"] == sum(route_of(name) % 4 not in part["missing_shards"] for name in members(whole))


def test_a_roster_that_users_come_and_go_from_stays_small_and_right():
    shop, rng = Shop(BOARD, [*postings(), *seekers(1)]), random.Random(0)
    states = {trade: shop.engine.shard.users.state(f"{trade}-0") for trade in TRADES}
    roster, present = Roster(shop.model.config, shop.model.catalogue), {}
    for step in range(60):
        changes = dict.fromkeys(rng.sample(sorted(present), len(present) // 2))
        changes |= {f"u{rng.randrange(500 * step + 500)}": rng.choice(TRADES) for _ in range(500)}
        roster.update(list(changes), [states.get(trade) for trade in changes.values()])
        present = {name: trade for name, trade in (present | changes).items() if trade}
    lure = roster.lure(shop.model.catalogue.items.find(keys_of(["nurse0"]))[0])
    pulls = roster.pull(lure, 0, roster.table.size, shop.now)
    assert roster.table.size < 7000
    assert set(roster.ids.data[np.flatnonzero(pulls > -np.inf)]) == present.keys()
    assert set(roster.ids.data[np.flatnonzero(pulls > 1)]) == {
        name for name, trade in present.items() if trade == "nurse"
    }
