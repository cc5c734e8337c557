"""Receipts and previews."""

from urllib.parse import quote

import pytest
from harness import eventually
from shelfwise.models.page.why_not import why_not
from shelfwise.models.receipts import receipt_of
from shelfwise.schemas.requests import PageRequest
from shop import CONFIG, NOW, Shop, action, impression, item, listed, records

SEEDED = (
    CONFIG
    + """
[templates.genre]
title = "{genre}"
seeds = ["genre"]
sources = ["popular", "new"]
reward_window = "3s"
"""
).replace('sources = ["request"]', 'sources = ["request"]\nreward_window = "3s"')


def test_every_worker_gives_the_same_receipt_before_and_after_the_window_and_none_after_an_erasure(service):
    workers = [service.worker(SEEDED) for _ in range(2 if service.broker else 1)]
    first = workers[0]
    [worker.ready() for worker in workers]
    first.publish(records())
    eventually(lambda: workers[-1].rank("genre")["items"])
    users = ["ann", "bob", "cyd", "a/b?c"]
    shelves = {user: first.rank("genre", user=user) for user in users}
    for user, shelf in shelves.items():
        first.publish(
            [impression(shelf["decision"], user), action("play", shelf["items"][1]["item"], shelf["decision"], user)]
        )
    first.publish([listed("7/x", ["jazz0", name], user) for user, name in (("ann", "rock0"), ("bob", "folk0"))])

    def receipts(user):
        answers = [worker.ok("GET", f"/v1/decisions/{shelves[user]['decision']}") for worker in workers]
        return [(one.pop("status"), one) for one in answers]

    early = {user: receipts(user)[0][1] for user in users}
    for user, receipt in early.items():
        assert (receipt["user"], receipt["seed"]) == (user, shelves[user]["seed"])
        assert [one["item"] for one in receipt["items"]] == [one["item"] for one in shelves[user]["items"]]
        assert [one["actions"] for one in receipt["items"][:2]] == [[], ["play"]]
        assert all(one["seen"] and one["sources"] == ["popular", "new"] for one in receipt["items"])
    for user in users:
        eventually(lambda user=user: receipts(user) == [("closed", early[user])] * len(workers), pause=0.3)
    theirs = f"/v1/decisions/{quote('7/x', safe='')}?user=bob"
    eventually(lambda: first.ok("GET", theirs)["status"] == "closed", pause=0.3)
    assert all(worker.ok("GET", theirs)["items"][1]["item"] == "folk0" for worker in workers)

    first.ok("DELETE", "/v1/users/ann")
    before = first.stats()["seeds"]
    for worker in workers:
        assert worker.call("GET", f"/v1/decisions/{shelves['ann']['decision']}")[0] == 404
        for user in users:
            preview = worker.ok("POST", "/v1/preview", {"user": user})
            assert not preview["logged"]
            assert {shelf["receipt"]["status"] for shelf in preview["shelves"]} == {"preview"}
    assert first.call("GET", f"/v1/decisions/{preview['shelves'][0]['receipt']['decision']}")[0] == 404
    assert first.stats()["seeds"] == before


def test_a_receipt_names_the_taste_that_lifted_an_item_as_it_stood_when_served():
    shop = Shop()
    shop.send(*(action("play", f"jazz{number}") for number in range(3)))
    shop.checkpoint()
    shelf = shop.rank("search", user="ann", candidates=["rock4", "folk4", "jazz4"])

    def reasons():
        receipt = receipt_of(shop.model, shop.engine.shard.outcome_so_far(shelf["decision"]), "open")
        return {one.item: one.reasons[0] for one in receipt.items}

    then = reasons()
    assert "genre" in then["jazz4"].feature
    assert then["jazz4"].contribution == pytest.approx(-2 * then["rock4"].contribution, rel=1e-3)
    assert then["jazz4"].contribution > 0
    shop.send(impression(shelf["decision"]), action("play", "rock4", shelf["decision"]))
    shop.checkpoint()
    assert reasons() == then


def test_why_not_names_the_step_that_left_an_item_out():
    config = CONFIG.replace(
        "size = 5", "size = 3\nexplore = 0\nwhere = { price = { max = 13 } }\nmax_per = { genre = 1 }"
    )
    shop, drafts = Shop(config), []
    shop.send(item("gone") | {"hidden": True}, action("delete", "soul0"))
    shop.send(*(action("play", name, user=str(n)) for n in range(50) for name in ("jazz0", "jazz1")))
    shop.checkpoint()
    shop.engine._ranker.page(PageRequest(user="ann"), "ann", shop.engine.shard.users.state("ann"), NOW, drafts)
    said = {
        name: why_not(shop.model, name, drafts[0], drafts)
        for name in ("nothing", "gone", *(one["item"] for one in records()))
    }
    for name, words in {"nothing": "no item", "gone": "hidden", "soul0": "user hid", "rock4": "`where`"}.items():
        assert words in said[name]
    assert sum("It is here" in one for one in said.values()) == 3
    assert "`max_per`" in said["jazz0"] + said["jazz1"]
    assert any(" candidates, and the shelf holds 3" in one for one in said.values())
