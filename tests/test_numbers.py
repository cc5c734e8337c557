"""Numbers of any unit and skew give the same features."""

import msgspec
import numpy as np
import pytest
from scipy.stats import norm
from shelfwise.streams.checkpoint import DECISION
from shop import Shop, action, impression, item, listed

CONFIG = """
[item_fields]
price = "number"
[context_fields]
budget = "number"
[templates.search]
sources = ["request"]
"""
BELL = norm.ppf(np.linspace(0.002, 0.998, 400))
NAMES = [f"item{number}" for number in range(len(BELL))]
SHAPES = {
    "standard scores": BELL,
    "heights in millimetres": 1700 + 10 * BELL,
    "balances around zero": 50_000 * BELL,
    "prices": 30 * np.exp(BELL),
    "small skewed shares": 0.001 * np.exp(BELL),
}


def priced(prices):
    return [item(name, price=price) for name, price in zip(NAMES, prices.tolist(), strict=True)]


def with_budgets(budgets):
    shop = Shop(CONFIG, priced(BELL))
    shop.publish(*(listed(1, NAMES[:2], at, context={"budget": one}) for at, one in enumerate(budgets.tolist())))
    return shop


def score_of(shop, budget):
    return 2 * shop.features(NAMES[:1], context={"budget": float(budget)})["z(budget)"][0]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_items_number_becomes_the_bell_behind_it(shape):
    levels = Shop(CONFIG, priced(SHAPES[shape])).features(NAMES)["level(price)"]
    assert 2 * levels[20::40] == pytest.approx(BELL[20::40], abs=0.15)


@pytest.mark.parametrize("shape", SHAPES)
def test_so_does_a_number_in_the_context_and_a_restart_keeps_its_scale(shape):
    shop = with_budgets(SHAPES[shape])
    scores = [score_of(shop, budget) for budget in SHAPES[shape][20::40]]
    assert scores == pytest.approx(BELL[20::40], abs=0.15)
    shop.restart(CONFIG)
    assert [score_of(shop, budget) for budget in SHAPES[shape][20::40]] == pytest.approx(scores, abs=1e-4)


def test_levels_depend_on_the_catalogue_and_not_on_how_it_came_about():
    shop, final = Shop(CONFIG, priced(SHAPES["balances around zero"])), priced(SHAPES["small skewed shares"])
    for start in range(0, len(final), 30):
        shop.now += 1
        shop.publish(*final[start : start + 30])
    expected = Shop(CONFIG, final).features(NAMES)["level(price)"]
    assert shop.features(NAMES)["level(price)"] == pytest.approx(expected, abs=1e-4)


def test_a_shelf_counts_once_towards_the_scale_however_often_it_is_touched():
    shop = with_budgets(BELL)
    before = score_of(shop, 1)
    shop.publish(*(action("click", NAMES[0], 1, user) for user in range(200, 400)))
    assert score_of(shop, 1) == pytest.approx(before)


def test_a_decision_that_was_stored_before_these_fields_is_still_learned_from():
    shop = Shop(CONFIG, priced(BELL))
    decision = shop.rank(candidates=NAMES[:2], context={"budget": 3})["decision"]
    shop.checkpoint()
    key = DECISION + decision
    shop.stored[key] = msgspec.msgpack.encode(msgspec.msgpack.decode(shop.stored[key])[:-2])
    shop.restart(CONFIG)
    shop.publish(impression(decision), action("click", NAMES[0], decision))
    assert shop.totals() == (2, 1)


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0.01, 0.02), (40_000, 90_000), (1990, 2010)])
def test_a_number_in_the_context_acts_alike_in_any_unit(low, high):
    shop = Shop(CONFIG, [item("cheap", price=5), item("dear", price=500)])
    for user in range(200):
        shop.publish(listed(1, ["cheap", "dear"], user, context={"budget": (low, high)[user % 2]}))
    products = [
        shop.features(["cheap", "dear"], context=context)["product(z(budget), price)"]
        for context in ({"budget": float(low)}, {"budget": float(high)}, {})
    ]
    assert np.array(products) == pytest.approx(np.array([[0.5, -0.5], [-0.5, 0.5], [0, 0]]), abs=0.01)
