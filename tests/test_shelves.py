"""The rules of one shelf: variety, pins, continuing it, and keeping items away."""

from collections import Counter

import pytest
from music import DAY, FIELDS, artist_of, genre_of, music
from shelfwise.schemas.errors import InvalidInput
from shop import action, ids, impression, item

PLAIN = "[templates.t]\nsize = 6\nexplore = 1\n"
SEEDED = PLAIN + 'seeds = ["genre"]\n'


def test_max_per_holds_under_exploration_and_the_shelf_is_still_filled():
    shop = music(PLAIN.replace("6", "12") + "max_per = { artist = 1 }", per_genre=600)
    shop.publish(*(action("play", f"jazz{number}", user="bob") for number in range(600)))
    for _ in range(50):
        assert list(Counter(map(artist_of, ids(shop.rank("t")))).values()) == [1] * 12


def test_pins_take_their_places_and_obey_the_filters():
    shop = music(PLAIN)
    shop.publish(item("soul0") | {"hidden": True}, action("delete", "soul1"))
    names = {"jazz0": 1, "soul0": 2, "soul1": 3, "folk0": 4, "metal0": 5, "soul2": 6, "soul3": 7}
    pins = [{"item": name, "position": position} for name, position in names.items()]
    for _ in range(50):
        shown = ids(shop.rank("t", pins=pins, exclude=["metal0"], where={"genre": {"not": "folk"}}))
        assert (shown[0], shown[5], len(set(shown))) == ("jazz0", "soul2", 6)
        assert {"soul0", "soul1", "folk0", "metal0"}.isdisjoint(shown)
    with pytest.raises(InvalidInput, match="twice"):
        shop.rank("t", pins=[pins[0], pins[0] | {"position": 2}])


def test_a_pin_is_counted_but_not_learned_from():
    shop = music(SEEDED)
    shelf = shop.rank("t", where={"genre": "jazz"}, pins=[{"item": "jazz0", "position": 2}])
    shop.publish(impression(shelf["decision"]), action("play", "jazz0", shelf["decision"]))
    assert shop.totals("t") == (6, 1)
    assert shop.moments("t").totals[0] == 5
    assert not shop.moments("t").target.any()
    assert not shop.moments(shop.model.seed_choosers["t"].name).target.any()


def test_after_continues_with_the_same_seed_and_filter_and_new_items():
    shop = music(SEEDED.replace("6", "4"), per_genre=24)
    shelves = [shop.rank("t", where={"kind": "album", "genre": "jazz"}, exclude=["jazz0"])]
    while ids(shelves[-1]):
        shelves.append(shop.rank("t", after=shelves[-1]["decision"]))
    assert [shelf["seed"] for shelf in shelves] == [{"genre": "jazz"}] * 4
    assert sorted(name for shelf in shelves for name in ids(shelf)) == sorted(f"jazz{n}" for n in range(2, 24, 2))


def test_after_cannot_widen_the_filter_of_the_shelf_that_it_continues():
    shop = music(PLAIN)
    first = shop.rank("t", where={"genre": ["jazz", "folk"]})
    second = shop.rank("t", after=first["decision"], where={"genre": ["jazz", "soul"]}, size=2)
    assert set(map(genre_of, ids(shop.rank("t", after=second["decision"], size=50)))) == {"jazz"}


def test_after_counts_its_items_at_later_positions():
    shop = music(PLAIN)
    first = shop.rank("t")
    shop.publish(impression(shop.rank("t", after=first["decision"])["decision"]))
    assert shop.moments("t").gram[0, 0] == pytest.approx(sum(k**-0.5 for k in range(7, 13)))


def test_after_a_shelf_of_a_page_brings_no_item_of_its_other_shelves():
    shop = music(PLAIN + "[templates.other]\nsize = 30")
    page = {shelf["template"]: shelf for shelf in shop.page()}
    more = shop.rank("t", after=page["t"]["decision"], size=100)
    assert sorted(ids(more) + ids(page["t"]) + ids(page["other"])) == sorted(ids(shop.rank("t", size=100)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"user": "bob"}, "another user"),
        ({"template": "other"}, "not 'other'"),
        ({"seed": "folk"}, "leave `seed` out"),
        ({"after": "nothing"}, "names no shelf"),
    ],
)
def test_after_must_name_a_shelf_of_this_user_and_template(change, message):
    shop = music(SEEDED + "[templates.other]")
    with pytest.raises(InvalidInput, match=message):
        shop.rank(**{"template": "t", "after": shop.rank("t", seed="jazz")["decision"]} | change)


def test_repeat_after_keeps_a_served_item_away_from_that_user_also_over_a_restart():
    config = PLAIN.replace("6", "36") + 'repeat_after = "2d"'
    shop = music(config)
    first = ids(shop.rank("t"))
    shop.checkpoint(after_s=DAY)
    shop.restart(FIELDS + config)
    second = ids(shop.rank("t"))
    assert (len({*first, *second}), ids(shop.rank("t")), len(ids(shop.rank("t", user="bob")))) == (72, [], 36)
    shop.checkpoint(after_s=DAY + 5)
    assert set(ids(shop.rank("t"))) == set(first)


def test_fields_come_back_as_they_were_sent():
    shop = music(PLAIN)
    shop.publish(item("x", genre=["a", "b"], cover={"url": "/x.png"}))
    (one,) = shop.rank("t", where={"genre": "a"}, fields=["genre", "cover", "mood"])["items"]
    assert one["fields"] == {"genre": ["a", "b"], "cover": {"url": "/x.png"}, "mood": None}
