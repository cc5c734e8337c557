"""What the service learns from simulated visitors whose behaviour is known."""

import json
import random

import numpy as np
import pytest
from harness import run_command
from music import genre_of, music
from shelfwise.models.bandits.position import WHOLE_SHELF
from shop import action, ids, impression

BEST = {"speaker": "jazz", "phone": "folk"}
SWAPPED = {"speaker": "folk", "phone": "jazz"}


def visit(shop, rng, shelves, chance):
    """`chance(shelf, slot, item)` is that of a play. Each visitor comes once, so that no history can help."""
    events = []
    for shelf in shelves:
        played = [name for slot, name in enumerate(ids(shelf)) if rng.random() < chance(shelf, slot, name)]
        events += [impression(shelf["decision"], None), *(action("play", n, shelf["decision"], None) for n in played)]
    assert shop.send(*events) == []
    if rng.random() < 0.1:
        shop.checkpoint(after_s=30)


@pytest.mark.parametrize("seeds", [["genre"], []])
def test_it_learns_the_best_genre_of_each_device_and_follows_when_they_swap(seeds):
    shop, rng = music(f"[templates.t]\nseeds = {seeds}\n[pages.home]\nsize = 1", per_genre=30), random.Random(0)
    for best in (BEST, SWAPPED):
        right = {device: [] for device in best}
        for _ in range(3000):
            device = rng.choice(list(best))
            page, genre = shop.page(user=None, context={"device": device}), best[device]
            visit(shop, rng, page, lambda _, slot, n, g=genre: (0.1 if genre_of(n) == g else 0.03) / (1 + slot) ** 0.5)
            right[device].append(genre_of(ids(page[0])[0]) == genre)
        assert min(np.mean(shown[-150:]) for shown in right.values()) > 0.7


def test_a_known_position_bias_is_recovered_within_a_tenth():
    bias = [1, 0.55, 0.45, 0.6, 0.3]  # the default gives 1, 0.71, 0.58, 0.5 and 0.45
    shop, rng = music('[templates.t]\nsources = ["request"]\nexplore = 0.5'), random.Random(0)
    appeal = {"jazz0": 0.9, "folk0": 0.7, "soul0": 0.6, "metal0": 0.5, "punk0": 0.4}
    for _ in range(20_000):
        shelf = shop.rank("t", user=None, candidates=list(appeal))
        visit(shop, rng, [shelf], lambda _, slot, name: bias[slot] * appeal[name])
    shop.checkpoint(after_s=60)
    assert shop.model.positions.curve("t", 0.5, shop.now)[:5, WHOLE_SHELF] == pytest.approx(bias, rel=0.1)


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
