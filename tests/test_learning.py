"""What the service learns from simulated visitors whose behaviour is known."""

import json
import random

import numpy as np
import pytest
from harness import run_command
from music import music
from shop import ids
from visitors import BEST, error_of_the_position_bias, shares_of_the_right_genre, visit


@pytest.mark.parametrize("seeds", [["genre"], []])
def test_it_learns_the_best_genre_of_each_device_and_follows_when_they_swap(seeds):
    _, _, before, _, _, after = shares_of_the_right_genre(seeds)
    assert min(before, after) > 0.7


def test_a_known_position_bias_is_recovered_within_a_tenth():
    assert error_of_the_position_bias(20_000, "explore = 0.5") < 0.1


def test_the_order_of_the_shelves_is_learned_for_each_device():
    genres = ("metal", "jazz", "folk", "soul")
    shop = music("".join(f'[templates.{genre}]\nwhere = {{ genre = "{genre}" }}\nsize = 4\n' for genre in genres))
    rng, right = random.Random(0), []
    for _ in range(1200):
        device = rng.choice(list(BEST))
        page = shop.page(user=None, context={"device": device})

        def chance(shelf, *_, best=BEST[device], page=page):
            return (0.12 if shelf["template"] == best else 0.04) * 0.8 ** page.index(shelf)

        visit(shop, rng, page, chance)
        right.append(page[0]["template"] == BEST[device])
    assert np.mean(right[-200:]) > 0.8


def test_an_item_whose_appeal_no_field_shows_rises_to_the_top():
    shop, rng, first = music("[templates.t]\nsize = 5"), random.Random(0), []
    for _ in range(2500):
        shelf = shop.rank("t", user=None)
        visit(shop, rng, [shelf], lambda _, slot, name: (0.4 if name == "metal4" else 0.04) / (1 + slot) ** 0.5)
        first.append(ids(shelf)[0] == "metal4")
    assert np.mean(first[-200:]) > 0.9


def test_in_simulation_the_bandit_wins_both_experiments():
    arguments = ["--seeds", 2, "--items", 1000, "--listeners", 300, "--visits", 1500, "--json"]
    report = json.loads(run_command("simulate", *arguments).stdout)
    assert report["simulated"]
    for control, *others, bandit in report["experiments"].values():
        assert bandit["plays_per_user"] > max(arm["plays_per_user"] for arm in (control, *others))
        assert bandit["plays_lift"]["low"] < bandit["plays_lift"]["value"] < bandit["plays_lift"]["high"]
