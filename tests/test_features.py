import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shelfwise.models import history
from shelfwise.models.keys import KeyTable, key_of, keys_of
from shelfwise.schemas.errors import InvalidInput
from shop import CONFIG, NOW, Shop, action, item, listed, records, signals_of

DAY = 86_400


def test_keys_never_change_because_stored_state_holds_them():
    assert keys_of(["a1", "é"]).tolist() == [key_of("a1"), key_of("é")] == [17135775524899415246, 4045206853816349640]


def test_a_million_similar_ids_get_a_million_rows():
    table, keys = KeyTable(), keys_of([f"sku-{number}" for number in range(1_000_000)])
    for part in np.array_split(keys, 7):
        table.intern(part)
    assert table.find(keys).tolist() == list(range(1, 1_000_001))


def test_short_affinity_fades_within_a_day_and_long_affinity_lasts():
    shop = Shop()
    shop.publish(action("play", "jazz0", time=NOW - DAY, count=3), action("play", "rock0"))
    features = shop.features(["jazz1", "rock1", "folk1"])
    jazz, rock, folk = features["affinity_short(field.genre)"]
    assert rock > 100 * jazz >= folk == 0
    jazz, rock, folk = features["affinity_long(field.genre)"]
    assert jazz > rock > folk == 0
    assert not features["affinity_long(item)"].any()
    assert shop.features(["jazz0"])["affinity_long(item)"] > 0


def test_affinity_covers_kinds_words_numbers_and_vectors():
    config = '[item_fields]\nblurb="text"\nbpm="number"\nsound="vector"\n[templates.search]\nsources=["request"]'
    alike = {"blurb": "Late night PIANO", "bpm": 70, "sound": [1, 0.1]}
    catalogue = [
        item("played", blurb="piano, solo", bpm=60, sound=[2, 0]) | {"kind": "album"},
        item("alike", **alike) | {"kind": "album"},
        item("unlike", blurb="loud guitars", bpm=180, sound=[0, 3]) | {"kind": "station"},
    ]
    shop = Shop(config, catalogue)
    shop.publish(action("play", "played"))
    features = shop.features(["alike", "unlike"])
    for name in ("affinity_long(field.kind)", "affinity_long(field.blurb)", "closeness(bpm)", "cosine(sound)"):
        assert features[name][0] > max(0, features[name][1]), name


def test_being_ignored_and_being_deleted_count_against_a_genre():
    shop = Shop()
    shop.publish(listed(1, ["jazz0", "rock0", "rock1"]), action("play", "jazz0", 1), action("delete", "folk0"))
    features = shop.features(["jazz2", "rock2", "folk2"])
    assert np.sign(features["affinity_lift(field.genre)"]).tolist() == [1, -1, 0]
    assert np.sign(features["dislike(field.genre)"]).tolist() == [0, 0, 1]


def test_click_rate_and_popularity_come_from_everyone():
    shop = Shop()
    for user in range(30):
        shop.publish(listed(1, ["jazz0", "rock0"], user), action("play", "rock0", 1, user))
    features = shop.features(["jazz0", "rock0", "never heard of"], user="new")
    assert np.sign(features["click_rate"]).tolist() == [-1, 1, 0]
    assert np.sign(features["popularity"]).tolist() == [0, 1, 0]


def test_a_genre_gets_less_credit_for_one_hit_than_for_the_same_plays_spread_over_it():
    def credit(played):
        shop, shown = Shop(catalogue=records(20)), [f"{genre}{at}" for at in range(10) for genre in ("jazz", "rock")]
        for user in range(300):
            shop.publish(
                listed(1, shown[user % 20 :] + shown[: user % 20], user), action("play", played(user), 1, user)
            )
        return shop.features(["jazz19"], user="new")["click_rate(genre)"][0]

    assert credit(lambda _: "jazz0") < 0.8 * credit(lambda user: f"jazz{user * 7 % 10}")


@pytest.mark.parametrize(
    ("facet", "values"), [("device", ("phone", "speaker")), ("hour", (8, 22)), ("weekday", ("Mon", 5))]
)
def test_context_changes_the_ranking_through_crosses(facet, values):
    shop = Shop()
    for user in range(200):
        context, wanted = {facet: values[user % 2]}, ("jazz0", "rock0")[user % 2]
        order = ["jazz0", "rock0"][:: 1 if user % 4 < 2 else -1]
        shop.publish(listed(1, order, user, context=context), action("play", wanted, 1, user))
    for value, wanted in zip(values, ("jazz1", "rock1"), strict=True):
        shelf = shop.rank(candidates=["rock1", "jazz1"], user="new", context={facet: value})
        assert shelf["items"][0]["item"] == wanted


def test_a_profile_is_context_too():
    shop = Shop()
    for user in range(202):
        shop.publish({"type": "user", "user": user, "fields": {"country": ("de", "fr")[user % 2]}})
    for user in range(200):
        order = ["jazz0", "rock0"][:: 1 if user % 4 < 2 else -1]
        shop.publish(listed(1, order, user), action("play", ("jazz0", "rock0")[user % 2], 1, user))
    tops = [shop.rank(candidates=["rock1", "jazz1"], user=user)["items"][0]["item"] for user in (200, 201)]
    assert tops == ["jazz1", "rock1"]


def test_an_item_event_changes_what_it_names_and_the_later_time_wins():
    shop = Shop(catalogue=[])
    shop.publish(item("a", genre=["jazz", "soul"], price=5, note={"any": ["thing"]}) | {"title": "A", "time": NOW - 50})
    shop.publish(item("a", genre=None) | {"time": NOW - 10}, item("a", genre="rock", price=7) | {"time": NOW - 30})
    shop.restart()
    (answer,) = shop.rank("home", fields=["genre", "price", "note"])["items"]
    assert (answer["title"], answer["fields"]) == ("A", {"genre": None, "price": 7, "note": {"any": ["thing"]}})


def test_changing_an_items_labels_leaves_its_neighbours_alone():
    shop = Shop()
    shop.publish(action("play", "jazz0"), item("rock0", genre=["soul", "folk", "jazz"]), item("jazz1", genre=[]))
    affinity = shop.features(["rock0", "rock1", "jazz1", "jazz2"])["affinity_long(field.genre)"]
    assert np.sign(affinity).tolist() == [1, 0, 0, 1]


@given(st.integers(0, 2**32))
def test_a_long_history_stays_small_and_keeps_the_favourite_and_the_latest(seed):
    rng, packed = np.random.default_rng(seed), b""
    for _ in range(20):
        packed = history.with_interaction(packed, 1, NOW - 5000, 1.0)
    for step in range(3000):
        packed = history.with_interaction(packed, int(rng.integers(10, 5000)), NOW - 3000 + step, 1.0)
        packed = history.with_seen(packed, rng.integers(10, 5000, 3, np.uint64).tobytes(), NOW - 3000 + step)
    packed = history.with_interaction(packed, 2, NOW, -1.0)
    items, signals = signals_of(packed, NOW)
    assert len(packed) <= 12 * 1024
    assert signals[items == 1, history.LONG].sum() == pytest.approx(20, rel=0.01)
    assert signals[items == 2, history.DISLIKE].sum() == 1


def test_the_standard_score_of_a_contexts_number_takes_no_room_from_other_features():
    config = CONFIG.replace("[context_fields]", '[context_fields]\nspeed = "number"')
    names = Shop(config).model.extractor.names
    assert Shop(config + f"[learning]\nmax_features = {len(names) - 1}").model.extractor.names == names


def test_crosses_give_way_to_the_feature_limit_and_fields_do_not():
    everything = len(Shop().model.extractor.names)
    names = Shop(CONFIG + f"[learning]\nmax_features = {everything - 2}").model.extractor.names
    assert len(names) == everything - 2
    assert "cross(device, genre)" in names
    with pytest.raises(InvalidInput, match="max_features"):
        Shop(CONFIG + "[learning]\nmax_features = 10")
