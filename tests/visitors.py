"""Simulated visitors whose behaviour is known, for the tests of learning and for `make evidence`."""

import random

import numpy as np
from music import genre_of, music
from shelfwise.models.bandits.position import WHOLE_SHELF
from shop import action, ids, impression

BIAS = [1, 0.55, 0.45, 0.6, 0.3]  # the default gives 1, 0.71, 0.58, 0.5 and 0.45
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


def shares_of_the_right_genre(seeds, seed=0):
    """After each 1,000 pages, in the worse device's last 150. The devices' best genres swap after 3,000."""
    shop = music(f"[templates.t]\nseeds = {seeds}\n[pages.home]\nsize = 1", per_genre=30, seed=seed)
    rng, right, shares = random.Random(seed), {device: [] for device in BEST}, []
    for best in [BEST] * 3 + [SWAPPED] * 3:
        for _ in range(1000):
            device = rng.choice(list(best))
            page, genre = shop.page(user=None, context={"device": device}), best[device]
            visit(shop, rng, page, lambda _, slot, n, g=genre: (0.1 if genre_of(n) == g else 0.03) / (1 + slot) ** 0.5)
            right[device].append(genre_of(ids(page[0])[0]) == genre)
        shares.append(min(np.mean(shown[-150:]) for shown in right.values()))
    return shares


def error_of_the_position_bias(shelves, setting, seed=0):
    """Relative, in the worst slot."""
    shop, rng = music(f'[templates.t]\nsources = ["request"]\n{setting}', seed=seed), random.Random(seed)
    appeal = {"jazz0": 0.9, "folk0": 0.7, "soul0": 0.6, "metal0": 0.5, "punk0": 0.4}
    for _ in range(shelves):
        shelf = shop.rank("t", user=None, candidates=list(appeal))
        visit(shop, rng, [shelf], lambda _, slot, name: BIAS[slot] * appeal[name])
    shop.checkpoint(after_s=60)
    return np.abs(shop.model.positions.curve("t", 0.5, shop.now)[:5, WHOLE_SHELF] / BIAS - 1).max()
