"""`where`, and the indexes that it is answered from."""

import random

import pytest
from music import DAY, genre_of, music
from shelfwise.schemas.errors import InvalidInput
from shop import NOW, Shop, action, ids, item, user, value

STORE = """
[item_fields]
tag = "category"
state = "category"
about = "text"
stock = "number"
released = "date"
note = "stored"

[user_fields]
states = "category"

[context_fields]
budget = "number"

[templates.all]
sources = ["popular", "personal", "new", "request"]
size = 2000
explore = 1
"""


def found(shop, where, **request):
    return set(ids(shop.rank("all", where=where, **request)))


@pytest.fixture(scope="module")
def store():
    return Shop(
        STORE,
        [
            item("a", tag=["x", "y"], stock=0, released=NOW - 10 * DAY, state="ny", about="Night nurse, ward 4"),
            item("b", tag="Y", stock=5, released="1971-06-22", state="ca", about="Day nurse") | {"kind": "job"},
            item("c", stock=9, released="1971-12-31T23:00:00Z"),
            item("d"),
            user("ann", states=["ca", "tx"]),
        ],
    )


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"tag": "x"}, "a"),
        ({"tag": ["X", "no such"]}, "a"),
        ({"tag": []}, ""),
        ({"tag": {"not": "x"}}, "bcd"),
        ({"kind": ["job"]}, "b"),
        ({"stock": {"min": 1}}, "bc"),
        ({"stock": {"min": 0, "max": "5"}}, "ab"),
        ({"stock": [0, 9]}, "ac"),
        ({"stock": {"min": 1}, "state": "ca"}, "b"),
        ({"released": {"min": "-30d"}}, "a"),
        ({"released": {"max": "-30d"}}, "bc"),
        ({"released": 1971}, "bc"),
        ({"released": {"max": "1971-06"}}, "b"),
        ({"about": "NURSE"}, "ab"),
        ({"about": "nurse night"}, "a"),
        ({"state": "{user.states}"}, "b"),
        ({"stock": {"max": "{context.budget}"}}, "ab"),
    ],
)
def test_each_form_of_condition(store, where, expected):
    assert found(store, where, context={"budget": 5}) == set(expected)


def test_a_missing_value_matches_nothing(store):
    assert found(store, {"state": "{user.states}"}, user="bob") == set()
    assert found(store, {"state": "{user.states}"}, user=None) == set()
    assert found(store, {"stock": {"max": "{context.budget}"}}) == set()
    assert found(store, {"stock": {"min": 0}}, candidates=["not in the catalogue"]) == set("abc")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"stok": 1}, "did you mean 'stock'"),
        ({"note": "x"}, "is stored"),
        ({"stock": {"mn": 1}}, "did you mean 'min'"),
        ({"stock": "many"}, "finite number"),
        ({"tag": {"min": 1}}, "min and max are for"),
        ({"tag": None}, "expected a value"),
        ({"state": "{user.state}"}, "did you mean 'user.states'"),
        ({"released": {"min": "last week"}}, "ISO 8601"),
    ],
)
def test_a_bad_condition_says_what_would_be_right(store, where, message):
    with pytest.raises(InvalidInput, match=message):
        found(store, where)


def test_a_request_narrows_its_templates_filter_and_cannot_widen_it():
    shop = music('[templates.t]\nwhere = { genre = ["jazz", "folk"] }\nsize = 100')
    assert set(map(genre_of, ids(shop.rank("t", where={"genre": ["folk", "soul"]})))) == {"folk"}


@pytest.mark.parametrize("seed", range(3))
def test_retrieval_agrees_with_a_scan_while_the_catalogue_changes(seed):
    rng, items, parents = random.Random(seed), {}, {}
    tags = [f"t{number}" for number in range(300)]
    shop = Shop(STORE.replace("2000", "30").replace(', "request"', ""), [])

    def change(name):
        own = {tags[int(len(tags) * rng.random() ** 3)] for _ in range(rng.randrange(4))}
        items[name] = (own, rng.choice([None, rng.randrange(2000)]), rng.random() < 0.1)
        return item(name, tag=sorted(own), stock=items[name][1]) | {"hidden": items[name][2]}

    def lineage(tag):
        return {tag} | (lineage(parents[tag]) if parents.get(tag) else set())

    def passes(name, wanted, barred, low, high):
        own, stock, hidden = items[name]
        held = set().union(*map(lineage, own))
        in_range = low is None or (stock is not None and low <= stock <= high)
        return not hidden and in_range and (not wanted or held & set(wanted)) and not held & set(barred)

    queries = []
    for _ in range(25):
        low = rng.choice([None, rng.randrange(2000)])
        wanted, barred = rng.sample(tags, rng.randrange(3)), [] if rng.random() < 0.7 else tags[:2]
        queries.append(([] if barred else wanted, barred, low, low is not None and low + rng.choice([0, 9, 900])))
    shop.publish(*map(change, range(4000)))
    for _ in range(4):
        child = rng.randrange(1, len(tags))
        parents[tags[child]] = rng.choice([None, *tags[:child][-20:]])
        shop.now += 1
        shop.publish(value("tag", tags[child], parent=parents[tags[child]]), *map(change, rng.sample(range(4400), 300)))
        shop.publish(*(action("play", rng.randrange(4000), user=rng.choice(["ann", "bob"])) for _ in range(200)))
        for wanted, barred, low, high in queries:
            where = {"tag": {"not": barred} if barred else wanted} if wanted or barred else {}
            where |= {} if low is None else {"stock": {"min": low, "max": high}}
            expected = {str(name) for name in items if passes(name, wanted, barred, low, high)}
            shown = found(shop, where)
            assert shown <= expected
            assert len(shown) == min(30, len(expected)), where


@pytest.fixture(scope="module")
def haystack():
    hay = (item(number, tag=f"t{number % 2}", state=f"s{number % 2}", stock=number % 1000) for number in range(99_999))
    shop = Shop(STORE.replace("2000", "10") + "[templates.tag]\nseeds = ['tag']", [])
    shop.publish(item("needle", tag="t0", state="s1", stock=-1, about="rare") | {"time": NOW - DAY}, *hay)
    shop.publish(*(action("play", number) for number in range(2000)))
    return shop


@pytest.mark.parametrize(
    "where",
    [{"about": "rare"}, {"stock": {"max": -1}}, {"tag": "t0", "state": "s1"}, {"tag": "t0", "state": {"not": "s0"}}],
)
def test_a_filter_that_one_item_in_100_000_passes_returns_that_item(haystack, where):
    assert found(haystack, where) == {"needle"}
    assert ids(haystack.rank("tag", where=where)) == ["needle"]
    assert [ids(shelf) for shelf in haystack.page(where=where)] == [["needle"]]
