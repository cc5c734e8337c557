from statistics import mode

import pytest
from shelfwise.schemas.errors import InvalidInput
from shop import CONFIG, Shop, action, ids, item, records

ALWAYS_EXPLORING = CONFIG + "explore = 1\n"


def test_the_callers_candidates_all_come_back_once_with_the_best_first():
    shop, candidates = Shop(), [event["item"] for event in records()]
    shelf = shop.rank(candidates=[*candidates, "jazz0", "not in the catalogue"])
    assert sorted(ids(shelf)) == sorted([*candidates, "not in the catalogue"])
    scores = [one["score"] for one in shelf["items"]]
    assert scores == sorted(scores, reverse=True)
    assert len(ids(shop.rank(candidates=candidates, size=3))) == 3
    assert ids(shop.rank(candidates=[])) == []


def test_popular_finds_the_played_items_in_a_large_catalogue():
    shop = Shop(catalogue=records(per_genre=500))
    played = ["soul499", "jazz250", "folk7"]
    shop.publish(*(action("play", name, user=user) for name in played for user in range(20)))
    shop.publish(action("play", "not in the catalogue", count=1000, user="bob"))
    shelf = shop.rank("home")
    assert (shelf["title"], len(ids(shelf))) == ("Popular", 5)
    assert mode(frozenset(ids(shop.rank("home"))[:3]) for _ in range(20)) == set(played)


def test_hidden_deleted_and_excluded_items_never_appear_even_when_exploring():
    shop = Shop(ALWAYS_EXPLORING)
    shop.publish(item("jazz0") | {"hidden": True}, action("delete", "jazz1"))
    shown = {name for _ in range(300) for name in ids(shop.rank("home", exclude=["jazz2"]))}
    assert shown == {event["item"] for event in records()} - {"jazz0", "jazz1", "jazz2"}
    assert ids(shop.rank(candidates=["jazz0", "jazz1"])) == []
    assert ids(shop.rank(candidates=["jazz0", "jazz1"], user="bob")) == ["jazz1"]
    shop.publish(item("jazz0") | {"hidden": False})
    assert ids(shop.rank(candidates=["jazz0", "jazz1"])) == ["jazz0"]


@pytest.mark.parametrize(
    ("template", "request_body", "message"),
    [
        ("hom", {}, "did you mean 'home'"),
        ("search", {}, "send `candidates`"),
        ("home", {"candidates": ["a"]}, "takes no `candidates`"),
        ("search", {"candidates": ["a", ""]}, r"`candidates\[1\]` is empty"),
        ("search", {"candidates": ["a"] * 10_001}, "limit is 10000"),
        ("home", {"context": {"weekday": "mondy"}}, "did you mean 'monday'"),
    ],
)
def test_a_bad_request_says_what_would_be_right(template, request_body, message):
    with pytest.raises(InvalidInput, match=message):
        Shop().rank(template, **request_body)
