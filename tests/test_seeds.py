"""Seeds, the taxonomy and titles."""

import csv
import json
from collections import Counter

import pytest
from music import FIELDS, LEAVES, artist_of, catalogue, genre_of, music
from shelfwise.schemas.errors import InvalidInput
from shop import Shop, action, ids, impression, item, user, value

GENRE = '[templates.genre]\ntitle = "{genre} for you"\nseeds = ["genre"]\nsize = 100\n'


def genres(shelf):
    return set(map(genre_of, ids(shelf)))


def seeds_offered(shop, template="genre", times=200, **request):
    return Counter(next(iter(shop.rank(template, **request)["seed"].values())) for _ in range(times))


def test_a_seed_takes_in_the_values_below_it_and_follows_changes_of_the_tree():
    shop = music(GENRE)
    shelf = shop.rank("genre", seed="rock")
    assert (shelf["title"], shelf["seed"]) == ("Rock for you", {"genre": "rock"})
    assert genres(shelf) == {"punk", "hardcore", "metal"}
    shop.publish(value("genre", "punk", parent="folk"))
    assert genres(shop.rank("genre", seed="rock")) == {"metal"}
    assert genres(shop.rank("genre", seed="folk")) == {"folk", "punk", "hardcore"}
    shop.restart(FIELDS + GENRE)
    assert genres(shop.rank("genre", seed="folk")) == {"folk", "punk", "hardcore"}


def test_a_loop_in_the_tree_harms_nothing():
    shop = music(GENRE)
    shop.publish(value("genre", "rock", parent="hardcore"))
    assert genres(shop.rank("genre", seed="punk")) == {"punk", "hardcore", "metal"}
    assert ids(shop.rank("genre"))


@pytest.mark.parametrize("seed", [25, "25", "pUNK  rock", "OI!", {"genre": "Punk Rock"}])
def test_a_seed_is_matched_by_value_title_or_alias_in_any_case(seed):
    described = value("genre", 25, title="Punk Rock", aliases=["oi!"])
    shelf = Shop(FIELDS + GENRE, [described, item("a", genre=25), item("b", genre=26)]).rank("genre", seed=seed)
    assert (shelf["title"], shelf["seed"], ids(shelf)) == ("Punk Rock for you", {"genre": "25"}, ["a"])


def test_a_title_keeps_the_braces_in_a_users_text():
    shop = Shop(FIELDS + GENRE, [value("genre", "g", title=r"{genre} \1 <b>"), item("a", genre="g")])
    assert shop.rank("genre")["title"] == r"{genre} \1 <b> for you"


@pytest.mark.parametrize(
    ("template", "seed", "message"),
    [
        ("genre", "rok", "the nearest is 'Rock'"),
        ("genre", {"genr": "rock"}, "did you mean 'genre'"),
        ("genre", "", "is empty"),
        ("both", "rock", "as an object"),
        ("plain", "rock", "takes no `seed`"),
        ("plain", 0, "takes no `seed`"),
    ],
)
def test_a_bad_seed_says_what_would_be_right(template, seed, message):
    shop = music(GENRE + '[templates.both]\nseeds = ["genre", "kind"]\n[templates.plain]')
    with pytest.raises(InvalidInput, match=message):
        shop.rank(template, seed=seed)


def test_two_seeds_both_hold_and_the_request_may_fix_one():
    shop = music('[templates.t]\ntitle = "{genre} {kind}s"\nseeds = ["genre", "kind"]\nexplore = 1')
    shelves = [shop.rank("t", seed={"genre": "jazz"}) for _ in range(40)]
    assert {shelf["title"] for shelf in shelves} == {"Jazz albums", "Jazz playlists"}
    for shelf in shelves:
        assert (genres(shelf), {one["kind"] for one in shelf["items"]}) == ({"jazz"}, {shelf["seed"]["kind"]})


def test_like_an_artist_resembles_them_and_leaves_their_own_items_out():
    shop = music('[templates.t]\ntitle = "More like {artist}"\nlike = "artist"\nsize = 8\nexplore = 0')
    shelf = shop.rank("t", seed="HARDCORE-A")
    assert shelf["title"] == "More like hardcore-a"
    artists = Counter(artist_of(name) for _ in range(20) for name in ids(shop.rank("t", seed="hardcore-a")))
    assert {artist for artist, _ in artists.most_common(2)} == {"hardcore-b", "hardcore-c"}
    assert {artist[:-2] for artist in artists} <= {"hardcore", "punk", "metal"}
    assert "hardcore-a" not in artists


def test_like_an_item_is_found_by_id_or_title_and_a_hidden_one_is_never_the_seed():
    shop = music('[templates.t]\ntitle = "Like {item}"\nlike = "item"\nsize = 11\nexplore = 1')
    for seed in ("jazz3", "jazz no. 3"):
        shelf = shop.rank("t", seed=seed)
        assert (shelf["title"], shelf["seed"]) == ("Like Jazz No. 3", {"item": "jazz3"})
        assert set(ids(shelf)) == {f"jazz{number}" for number in range(12)} - {"jazz3"}
    shop.publish(*(action("play", name) for name in ("jazz1", "jazz2", "jazz3")), action("delete", "jazz1"))
    shop.publish(item("jazz2") | {"hidden": True})
    assert seeds_offered(shop, "t", 400).keys() & {"jazz1", "jazz2", "jazz3"} == {"jazz3"}


def test_a_genre_like_an_artist():
    shop = music('[templates.t]\ntitle = "{genre} like {artist}"\nseeds = ["genre"]\nlike = "artist"\nsize = 100')
    shelf = shop.rank("t", seed={"genre": "punk", "artist": "hardcore-a"})
    assert (shelf["title"], genres(shelf)) == ("Punk like hardcore-a", {"punk", "hardcore"})
    assert "hardcore-a" not in set(map(artist_of, ids(shelf)))
    chosen = shop.rank("t")
    assert chosen["seed"]["artist"] not in set(map(artist_of, ids(chosen))) != set()


def test_a_seed_that_cannot_fill_min_size_is_not_offered():
    shop = music(GENRE + "min_size = 13\nexplore = 1")
    assert seeds_offered(shop).keys() == {"rock", "punk"}
    assert seeds_offered(shop, exclude=[f"hardcore{number}" for number in range(12)]).keys() == {"rock"}
    assert shop.rank("genre", where={"genre": "jazz"})["items"] == []


@pytest.mark.parametrize(
    "event", [action("play", "g77-0"), action("follow", "g77-0", time=1), user("ann", genre="G77")], ids=str
)
def test_a_rare_seed_is_offered_to_the_user_who_played_followed_or_named_it(event):
    shop = Shop(FIELDS + GENRE, [item(f"g{genre}-{n}", genre=f"g{genre}") for genre in range(200) for n in range(4)])
    shop.publish(*(action("play", f"g{genre}-0", user="bob", count=9) for genre in range(30)), event)
    assert seeds_offered(shop).most_common(1)[0][0] == "g77"
    assert seeds_offered(shop, user="newcomer")["g77"] < 20


def test_logged_propensities_match_the_frequencies_of_the_seeds():
    shop = music(GENRE.replace("100", "4") + "explore = 0.1")
    shop.publish(action("play", "jazz0"), action("play", "metal0"))
    shelves = [shop.rank("genre") for _ in range(6000)]
    shop.checkpoint(after_s=3601)
    assert {(one["decision"], one["propensity"]) for one in shop.outcomes} == {
        (one["decision"], one["propensity"]) for one in shelves
    }
    counts = Counter((shelf["seed"]["genre"], shelf["propensity"]) for shelf in shelves)
    assert sorted(genre for genre, _ in counts) == sorted(["rock", *LEAVES]), "each seed has one propensity"
    assert sum(propensity for _, propensity in counts) == pytest.approx(1)
    for (_, propensity), count in counts.items():
        assert count == pytest.approx(6000 * propensity, abs=4 * (6000 * propensity * (1 - propensity)) ** 0.5)
    likeliest = max(propensity for _, propensity in counts)
    consistent = sum(count for (_, propensity), count in counts.items() if propensity == likeliest)
    totals = shop.engine.tables.stats().seeds["genre"]
    assert (totals.choices, totals.consistency) == (6000, pytest.approx(consistent / 6000))


def test_a_seed_earns_one_however_many_items_are_played_and_in_whatever_order():
    def learned(order):
        shop = music(GENRE)
        shelf = shop.rank("genre")
        events = [impression(shelf["decision"]), *(action("play", name, shelf["decision"]) for name in ids(shelf)[:3])]
        for index in order:
            shop.publish(events[index])
        return shop.moments(shop.model.seed_choosers["genre"].name)

    first, second = learned([0, 1, 2, 3]), learned([3, 1, 1, 0, 2, 0])
    assert (first.gram[0, 0], first.target[0]) == (pytest.approx(1), pytest.approx(1))
    assert first.gram == pytest.approx(second.gram)
    assert first.target == pytest.approx(second.target)


def test_a_seed_that_the_caller_names_teaches_the_seed_bandit_nothing():
    shop = Shop(FIELDS + GENRE, catalogue())
    shelf = shop.rank("genre", seed="jazz")
    shop.publish(impression(shelf["decision"]), action("play", "jazz0", shelf["decision"]))
    assert "propensity" not in shelf
    assert not shop.moments(shop.model.seed_choosers["genre"].name).gram.any()


def test_the_rock_shelf_of_the_free_music_archive_draws_on_every_sub_genre(public_data):
    """The data is by Defferrard et al. (ISMIR 2017), under CC BY 4.0."""
    with public_data("fma/genres.csv").open() as file:
        tree = {row["genre_id"]: row for row in csv.DictReader(file)}
    with public_data("fma/tracks_rock_hiphop.csv").open() as file:
        tracks = {row["track_id"]: list(map(str, json.loads(row["genres"]))) for row in csv.DictReader(file)}
    parents = {name: None if row["parent"] == "0" else row["parent"] for name, row in tree.items()}
    events = [item(name, genre=held) for name, held in tracks.items()]
    events += [value("genre", name, title=row["title"], parent=parents[name]) for name, row in tree.items()]
    shop = Shop(FIELDS + '[templates.t]\ntitle = "{genre}"\nseeds = ["genre"]\nsize = 50', events)

    def is_rock(genre):
        return genre == "12" or (genre is not None and is_rock(parents[genre]))

    shelves = [shop.rank("t", seed="rock", user=None) for _ in range(600)]
    shown = [tracks[name] for shelf in shelves for name in ids(shelf)]
    assert {shelf["title"] for shelf in shelves} == {"Rock"}
    assert all(any(map(is_rock, held)) for held in shown)
    assert {genre for held in shown for genre in held} >= set(filter(is_rock, tree))
