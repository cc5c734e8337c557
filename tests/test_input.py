import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shelfwise.schemas import limits
from shelfwise.schemas.config_file import load_config, parse_config
from shelfwise.schemas.errors import InvalidInput
from shelfwise.schemas.events import split_json
from shelfwise.schemas.values import parse_date, parse_time
from shop import CONFIG, NOW, Shop, action, ids, impression, item, listed

BAD_EVENTS = [
    (b"", "empty"),
    (b"{broken", "malformed"),
    (b"null", "JSON object"),
    (b'{"type": "item", "item": "\xff"}', "UTF-8"),
    (b'{"item": "a"}', "`type` is missing"),
    (b'{"type": "item", "item": "a", "fields": {"price": NaN}}', "NaN is not a finite number"),
    (b'{"type": "item", "item": "a", "fields": {"price": 1e999}}', "out of range"),
    (b'{"type": "item", "item": "a", "fields": {"x": ' + b"[" * 50_000 + b"]" * 50_000 + b"}}", "nested"),
    ({"type": "impresion"}, "did you mean 'impression'"),
    (item("a", price="nan"), "`price` is 'nan'"),
    (item("a", price=10**400), "finite number"),
    (item("a", released="02/06/1971"), "`released`"),
    (item("a", genre={"a": 1}), "`genre`"),
    (item("a", note="x" * limits.EVENT_BYTES), "limit"),
    (item("é" * 129), "longer than 256 bytes"),
    (item("a\0b"), "NUL"),
    (item(1.5), "$.item"),
    (action("clik", "a"), "did you mean 'click'"),
    (action("play", ""), "`item` is empty"),
    (action("play", "a", user=None), "`user`"),
    (action("play", "a", count=0), "$.count"),
    (action("play", "a", time="yesterday"), "ISO 8601"),
    (action("play", "a", decison="x"), "did you mean 'decision'"),
    (impression("x", ranked=["a"]), "needs a `template`"),
    (listed("x", ["a"], template="serch"), "did you mean 'search'"),
    (listed("x", []), "`ranked` is empty"),
    (listed("x", list(range(2001))), "limit is 2000"),
    (listed("x", ["a"], context={"hour": 24}), "0 to 23"),
    (listed("sw" + "0" * 30, ["a"]), "this decision is ours"),
    ({"type": "value", "field": "genres", "value": "x"}, "did you mean 'genre'"),
]


@pytest.mark.parametrize(("event", "reason"), BAD_EVENTS, ids=[reason for _, reason in BAD_EVENTS])
def test_a_bad_event_gets_its_reason_and_a_dead_letter_and_costs_no_other(event, reason):
    shop = Shop()
    (given_reason,) = shop.send(action("play", "jazz0"), event, action("play", "jazz1"))
    shop.checkpoint()
    assert reason in given_reason
    assert shop.ledger() == {"received": 3, "applied": 2, "rejected": 1}
    (letter,) = shop.dead_letters
    assert letter["reason"] == given_reason
    if isinstance(event, dict):
        assert letter["event"] == json.dumps(event)[: limits.EVENT_BYTES]


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
anything = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3), max_leaves=4)
fields = st.dictionaries(st.sampled_from(["genre", "price", "released", "country", "device", "hour", "kind"]), anything)
GOOD_EVENTS = [
    item("a"),
    listed("list", ["a", "b"]),
    action("play", "a", "list"),
    {"type": "user", "user": "ann"},
    {"type": "value", "field": "genre", "value": "jazz"},
]
KEYS = [
    "id",
    "time",
    "item",
    "user",
    "decision",
    "seen",
    "ranked",
    "count",
    "fields",
    "context",
    "title",
    "kind",
    "parent",
]


@given(
    st.lists(
        st.tuples(st.sampled_from(GOOD_EVENTS), st.sampled_from(KEYS), anything | fields), min_size=10, max_size=30
    )
)
def test_no_event_breaks_the_shard(changes):
    shop = Shop()
    shop.send(*(event | {key: value} for event, key, value in changes))
    shop.checkpoint()
    shop.restart()
    assert shop.ledger()["received"] == len(changes)
    assert len(shop.rank(candidates=["a", "b", "jazz0"])["items"]) == 3


def test_nan_in_an_array_costs_only_its_own_event():
    shop = Shop()
    body = json.dumps([item("a", price=float("nan")), item("é", price=2)]).encode()
    assert len(shop.send(*split_json(body))) == 1


@pytest.mark.parametrize(
    "spelling",
    [
        "2027-01-02T10:00:00Z",
        "2027-01-02t10:00:00z",
        "2027-01-02 10:00:00 UTC",
        "2027-01-02T11:00:00.000+01:00",
        " 2027-01-02 10:00 ",
        1798884000,
        1798884000000,
        "1798884000",
        "1798884000000",
    ],
)
def test_every_spelling_of_a_time_is_the_same_time(spelling):
    assert parse_time(spelling) == 1798884000


def test_a_date_may_be_a_year_a_month_or_before_1970():
    assert parse_date(1959, "d") == parse_date("1959-01", "d") == parse_date("19590101", "d") == -347155200


def test_a_clock_in_the_future_is_clamped_to_now():
    shop = Shop()
    shop.publish(item("jazz0") | {"title": "Stuck", "time": "2099-01-01"})
    shop.now += 1
    shop.publish(item("jazz0") | {"title": "Mended", "time": NOW + 1})
    assert shop.rank(candidates=["jazz0"])["items"][0]["title"] == "Mended"


def test_the_integer_42_is_the_id_42_and_042_is_another():
    shop = Shop(catalogue=[item(42) | {"title": "Answer"}])
    shelf = shop.rank(candidates=[42, "42", "042"])
    assert sorted((one["item"], one["title"] or "") for one in shelf["items"]) == [("042", ""), ("42", "Answer")]


def test_an_action_may_come_in_another_letter_case():
    shop = Shop()
    shop.publish(listed(1, ["jazz0"]), action("Play", "jazz0", 1))
    assert shop.totals() == (1, 1)
    assert ids(shop.rank("home"))[0] == "jazz0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no template"),
        ("[templates", "not valid TOML"),
        ("[template.a]", "unknown section 'template'; did you mean 'templates'"),
        ("[templates.a]\nsise = 3", r"\[templates.a\]: unknown key 'sise'; did you mean 'size'"),
        ("[templates.a]\nsize = 0", r"\[templates.a\].*size"),
        ('[templates.a]\nsources = ["populer"]', "did you mean 'popular'"),
        ('[templates.a]\nreward_window = "soon"', "duration"),
        ('[templates.a]\n[item_fields]\ngenre = "categorical"', "genre.*did you mean 'category'"),
        ("[templates.a]\n[actions]\nclick = nan", r"\[actions\] click"),
        ("[templates.a]\n[actions]\nskip = { rewad = 1 }", "did you mean 'reward'"),
    ],
)
def test_a_bad_configuration_says_where_and_what_would_be_right(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_config(text)


def test_a_configuration_saved_on_windows_is_the_same(tmp_path):
    (tmp_path / "shelfwise.toml").write_bytes(CONFIG.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_config(tmp_path / "shelfwise.toml") == parse_config(CONFIG, tmp_path)


@pytest.mark.parametrize("text", ["2020/03/14", "14.03.2020", "3/14/2020", "14 March 2020", "Mar 14, 2020 1:00 +0100"])
def test_a_date_that_has_one_reading_may_be_spelled_any_way(text):
    assert parse_time(text) == parse_time("2020-03-14")


@pytest.mark.parametrize(
    ("text", "message"),
    [("03/04/2020", "either way round"), ("14/03/20", "ISO"), ("March 2020", "ISO"), ("2020/03/14 9:00 CST", "zones")],
)
def test_a_date_that_has_several_readings_is_refused(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_time(text)


def test_the_type_of_an_event_may_be_in_any_case():
    assert Shop().send(item("a") | {"type": " Item"}) == []
