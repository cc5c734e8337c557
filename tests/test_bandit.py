import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shelfwise.models.bandits.lints import Posterior
from shelfwise.models.bandits.moments import Moments
from shelfwise.models.counts import EXPOSURE
from shelfwise.models.features.base import BOUND
from shelfwise.models.keys import keys_of
from shelfwise.models.statistics import ITEMS, POPULARITY
from shop import CONFIG, NOW, Shop, action, ids, impression, item, listed, records

DAY = 86_400
SHELF = ["jazz0", "rock0", "folk0", "soul0"]


def slots_shown(x, bias, reward):
    nothing, rows = np.zeros(len(x)), np.arange(len(x), dtype=np.int32)
    change = np.stack([nothing, bias]), np.stack([nothing, reward])
    return Moments.zero(bytes(4 * x.shape[1])).learn(x.astype(np.float32), rows, *change)


@given(st.integers(0, 2**32), st.sampled_from([1, 1000, 10**7]))
def test_a_million_collinear_updates_still_sample(seed, repeats):
    rng = np.random.default_rng(seed)
    x = np.tile(np.r_[1, rng.uniform(-BOUND, BOUND, 63)], (1000, 1)).astype(np.float32)
    thousand, total = slots_shown(x, np.ones(1000), np.arange(1000) < 100), Moments.zero(bytes(256))
    for _ in range(1000):
        total.add(thousand, repeats)
    draw = Posterior(total, np.zeros(64), 1.0).draw(rng)
    assert np.isfinite(draw).all()
    assert x[0] @ draw == pytest.approx(0.1, abs=0.002)


def test_position_bias_is_taken_out_of_the_weights():
    rng = np.random.default_rng(1)
    x = np.c_[np.ones(200_000), rng.uniform(-1, 1, (200_000, 2))]
    bias = np.where(x[:, 1] > 0, 1.0, 0.2)  # the first feature was favoured, and yet has no effect
    clicks = rng.random(len(x)) < bias * (x @ [0.2, 0.0, 0.1])
    assert Posterior(slots_shown(x, bias, clicks), np.zeros(3), 1.0).mean == pytest.approx([0.2, 0, 0.1], abs=0.01)


def test_draws_spread_as_the_posterior_says():
    rng = np.random.default_rng(2)
    x = np.c_[np.ones(500), rng.uniform(-1, 1, (500, 3))]
    posterior = Posterior(slots_shown(x, np.ones(500), rng.random(500) < 0.3), np.zeros(4), 1.0)
    assert np.std([posterior.draw(rng) for _ in range(4000)], axis=0) == pytest.approx(posterior.deviations(), rel=0.05)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=4))
def test_a_price_of_1e9_breaks_nothing(other_prices):
    dear = [item(f"dear{number}", genre="jazz", price=price) for number, price in enumerate([1e9, *other_prices])]
    shop = Shop(catalogue=records() + dear)
    candidates = SHELF + [event["item"] for event in dear]
    for _ in range(30):
        shelf = shop.rank(candidates=candidates)
        shop.publish(impression(shelf["decision"]), action("play", "rock0", shelf["decision"]))
    assert all(np.abs(column).max() <= BOUND for column in shop.features(candidates).values())
    assert np.isfinite(shop.moments().gram).all()
    assert ids(shop.rank(candidates=candidates))[0] == "rock0"


def test_each_template_learns_its_own_weights():
    shop = Shop(CONFIG + '[templates.gifts]\nsources = ["request"]')
    shown = ["jazz0", "jazz4"]  # the cheapest and the dearest
    for number in range(200):
        for template, wanted in (("search", "jazz0"), ("gifts", "jazz4")):
            user, order = f"{template}{number}", shown[:: 1 if number % 2 else -1]
            shop.publish(listed(1, order, user, template=template), action("play", wanted, 1, user))
    assert ids(shop.rank("search", candidates=["rock4", "rock0"], user="new"))[0] == "rock0"
    assert ids(shop.rank("gifts", candidates=["rock0", "rock4"], user="new"))[0] == "rock4"


def test_the_scale_of_rewards_changes_no_ranking():
    def rankings(scale):
        shop = Shop(
            f'[item_fields]\ngenre="category"\n[actions]\nplay={scale}\n[templates.search]\nsources=["request"]'
        )
        for number in range(20):
            shelf = shop.rank(candidates=SHELF, user=f"u{number % 3}")
            yield ids(shelf)
            user, decision = f"u{number % 3}", shelf["decision"]
            shop.publish(impression(decision, user), action("play", SHELF[number % 3], decision, user))

    assert list(rankings(1)) == list(rankings(1024))


def test_evidence_halves_with_each_half_life_through_every_width_of_bucket():
    shop, expected = Shop(CONFIG + '[learning]\nhalf_life = "2d"'), 0.0
    for number in range(150):
        shop.now += 3000
        expected = expected * 2 ** (-3000 / (2 * DAY)) + 1
        shop.publish(listed(number, ["jazz0"]), action("play", "jazz0", number))
    for _ in ("as followed", "as restored"):
        (row,) = shop.model.catalogue.items.find(keys_of(["jazz0"]))
        counts = shop.model.statistics.counts[ITEMS].sums.data[row]
        assert [shop.moments().gram[0, 0], counts[EXPOSURE], counts[POPULARITY]] == pytest.approx(
            [expected] * 2 + [expected * 5**0.5], rel=1e-9
        )
        shop.restart(CONFIG + '[learning]\nhalf_life = "2d"')
    assert sum(key[0] == "m" and value is not None for key, value in shop.shared.items()) < 80


def test_a_log_from_years_ago_still_teaches():
    shop = Shop()
    shop.publish(listed("old", ["jazz0"], time=NOW - 2000 * DAY), listed("new", ["jazz0"]))
    assert shop.moments().gram[0, 0] == pytest.approx(1.25)


def test_a_checkpoint_writes_what_changed_and_not_every_item():
    shop = Shop()
    shop.publish(*(action("play", f"item{number}", user=f"u{number}") for number in range(30_000)))
    shop.send(action("play", "item7"))
    assert sum(len(value or b"") for value in shop.checkpoint().shared.values()) < 2000
    assert max(len(value or b"") for value in shop.stored.values()) < 512 * 1024


def test_features_whose_definitions_match_carry_over_a_change_of_fields():
    shop = Shop()
    shop.publish(listed("closed", SHELF), action("play", "jazz0", "closed"))
    still_open = shop.rank(candidates=SHELF)
    shop.checkpoint()
    before = dict(zip(shop.model.extractor.names, shop.moments().target, strict=True))
    shop.restart(CONFIG.replace('genre = "category"', 'mood = "category"'))
    after = dict(zip(shop.model.extractor.names, shop.moments().target, strict=True))
    assert after["level(price)"] == before["level(price)"] != 0
    assert after["affinity_long(field.mood)"] == 0
    shop.publish(action("play", "rock0", still_open["decision"]))
    assert shop.moments().target[0] == 2
