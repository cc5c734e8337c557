"""Whole pages."""

from itertools import combinations

import pytest
from music import FIELDS, PARENTS, catalogue, music
from shelfwise.schemas.config_file import parse_config
from shelfwise.schemas.errors import InvalidInput
from shop import action, ids, impression, item, user

HOME = """
[templates.genre]
title = "{genre} for you"
seeds = ["genre"]
sources = ["popular", "personal", "new"]
size = 5
explore = 1

[templates.like]
like = "artist"
size = 5
explore = 1

[templates.new]
sources = ["new"]
size = 5
explore = 1

[templates.again]
sources = ["history"]
explore = 1

[templates.search]
sources = ["request"]
"""


def templates(page):
    return [shelf["template"] for shelf in page]


def items(page):
    return [name for shelf in page for name in ids(shelf)]


def lineage(genre):
    return {genre} | (lineage(PARENTS[genre]) if PARENTS[genre] else set())


@pytest.mark.parametrize("name", ["ann", None])
def test_a_page_has_no_item_twice_no_twins_and_no_thin_shelf(name):
    shop = music(HOME)
    shop.publish(*(action("play", f"{genre}{n}") for genre in ("hardcore", "metal") for n in range(3)))
    for _ in range(60):
        page = shop.page(user=name, size=9)
        assert len(set(items(page))) == len(items(page))
        assert min(len(ids(shelf)) for shelf in page) >= 4
        assert len(page) == 9
        genres = [shelf["seed"]["genre"] for shelf in page if shelf["template"] == "genre"]
        assert not any(one in lineage(other) or other in lineage(one) for one, other in combinations(genres, 2))


def test_with_no_page_declared_it_draws_on_every_template_that_needs_no_candidates():
    shop = music(HOME, per_genre=60)
    assert set(templates(shop.page())) == {"genre", "like", "new"}
    shop.publish(*(action("play", f"jazz{number}") for number in range(30)))
    assert set(templates(shop.page())) == {"genre", "like", "new", "again"}


def test_hidden_excluded_and_filtered_items_are_on_no_shelf():
    shop = music(HOME)
    shop.publish(*(action("play", f"jazz{number}") for number in range(12)), action("delete", "jazz2"))
    shop.publish(item("jazz0") | {"hidden": True})
    pages = [shop.page(exclude=["jazz4"], where={"kind": "album"}, size=8) for _ in range(100)]
    albums = {event["item"] for event in catalogue() if event.get("kind") == "album"}
    assert {name for page in pages for name in items(page)} == albums - {"jazz0", "jazz2", "jazz4"}


def test_a_declared_page_keeps_its_fixed_shelves_first_and_its_size():
    shop = music(
        HOME + '[pages.home]\nfixed = ["new", "like"]\nsize = 3\nexplore = 1\n[pages.few]\ntemplates = ["new"]'
    )
    assert {tuple(templates(shop.page())) for _ in range(30)} == {("new", "like", "genre")}
    assert templates(shop.page(page="few")) == ["new"]
    with pytest.raises(InvalidInput, match="did you mean 'home'"):
        shop.page(page="hom")


def test_when_chooses_the_templates_that_suit_the_user_and_the_context():
    shop = music(
        '[templates.car]\nwhen = { device = "car" }\n'
        '[templates.weekend_night]\nwhen = { weekday = ["sat", "sun"], hour = { min = 20 } }\n'
        '[templates.german]\nwhen = { user.country = "de" }\n'
    )
    shop.publish(user("ann", country="DE"))
    assert templates(shop.page(context={"hour": 21, "weekday": "monday"})) == ["german"]
    assert templates(shop.page(user="bob", context={"hour": 21, "weekday": 6})) == ["weekend_night"]
    assert templates(shop.page(user=None, context={"device": "car", "hour": 9})) == ["car"]
    assert shop.page(user=None, context={"hour": 9}) == []


def test_per_page_repeats_a_template_with_other_seeds():
    page = music('[templates.genre]\nseeds = ["genre"]\nper_page = 3\n[templates.new]\nsources = ["new"]').page()
    assert sorted(templates(page)) == ["genre", "genre", "genre", "new"]


def test_an_empty_catalogue_gives_an_empty_page():
    shop = music(HOME, per_genre=0)
    assert shop.page() == []
    assert shop.rank("genre")["items"] == shop.rank("like")["items"] == []


def test_a_visitor_with_no_id_is_learned_from_and_the_outcome_names_the_page():
    shop = music(HOME)
    shelf = shop.page(user=None)[1]
    shop.publish(impression(shelf["decision"], None), action("play", ids(shelf)[0], shelf["decision"], None))
    assert shop.totals(shelf["template"]) == (5, 1)
    shop.checkpoint(after_s=3601)
    (outcome,) = (one for one in shop.outcomes if one["decision"] == shelf["decision"])
    assert (outcome["user"], outcome["page"], outcome["page_position"]) == (None, "home", 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('seeds = ["genr"]', "did you mean 'genre'"),
        ('seeds = ["released"]', "unknown category field"),
        ('seeds = ["genre"]\nlike = "genre"', "only once"),
        ('title = "{artist} hits"\nseeds = ["genre"]', "seed in the title"),
        ("max_per = { artst = 1 }", "did you mean 'artist'"),
        ("min_size = 5\nsize = 4", "more than its size"),
        ('repeat_after = "a month"', "expected a duration"),
        ("where = { prize = 1 }", "unknown field"),
        ("when = { devise = 1 }", "did you mean 'device'"),
        ('[pages.home]\nfixed = ["u"]', "unknown template"),
        ('sources = ["request"]\n[pages.home]\ntemplates = ["t"]', "brings none"),
    ],
)
def test_a_bad_template_or_page_says_what_would_be_right(text, message):
    with pytest.raises(InvalidInput, match=message):
        parse_config(f"{FIELDS}[templates.t]\n{text}")


def test_a_running_service_serves_pages_and_continues_a_shelf_at_once(service):
    worker = service.worker(FIELDS + HOME + '[templates.fresh]\nsize = 4\nrepeat_after = "1d"').ready()
    worker.publish(catalogue(per_genre=30))
    for name in ("ann", "bob", None):
        page = worker.page(user=name, size=3)
        more = worker.rank(page[0]["template"], user=name, after=page[0]["decision"])
        assert (len(page), more["seed"], more["logged"]) == (3, page[0]["seed"], True)
        assert ids(more)
        assert set(ids(more)).isdisjoint(items(page))
    assert len({name for _ in range(20) for name in ids(worker.rank("fresh", user="cyd"))}) == 80
