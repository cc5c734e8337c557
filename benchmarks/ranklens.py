"""NDCG@10 on the last fifth of RankLens, beside LambdaMART trained on the features that Shelfwise had for each list."""

import random

import lightgbm
import numpy as np
import report
from harness import ROOT, SHARED
from shelfwise.models.experiments.sums import NDCG_CUTOFF, ndcg
from shelfwise.models.keys import keys_of
from shelfwise.offline.formats.options import Reading
from shelfwise.offline.formats.reader import Log, Problems
from shelfwise.offline.playback import Playback
from shelfwise.schemas.config_file import load_config
from shelfwise.schemas.requests import RankRequest

EVENTS = SHARED / "ranklens" / "events.jsonl.gz"
GRID = [{"num_leaves": leaves, "min_data_in_leaf": least} for leaves in (7, 15, 31) for least in (20, 200)]


def replayed(seed):
    """For each list in time order: its features and gains, and the gains in Shelfwise's order."""
    config, shuffle, lists, gains = (
        load_config(ROOT / "examples/ranklens/shelfwise.toml"),
        random.Random(seed).shuffle,
        {},
        {},
    )

    def rank(key, event, template):
        engine, items = run.engine, list(dict.fromkeys(event.ranked))
        shuffle(items)
        visit, keys = engine.model.visit(engine.shard.users.state(event.user), {}, run.now), keys_of(items)
        features = engine.model.features(visit, template, keys, engine.model.catalogue.items.find(keys))
        top = engine.preview(RankRequest(template, items, NDCG_CUTOFF, user=event.user), run.now)[1].items
        lists[key] = items, features, top

    def close(outcome):
        gains[outcome.user, outcome.decision] = {slot.item: max(0.0, slot.reward) for slot in outcome.items}

    run, problems = Playback(config, seed, rank, close), Problems()
    run.play(Log([EVENTS], Reading(format="metarank")).read(config, problems), problems)
    return [
        (features, np.array([gains[key][item] for item in items]), [gains[key][item] for item in top])
        for key, (items, features, top) in lists.items()
    ]


def _dataset(lists):
    features, gains, _ = zip(*(one for one in lists if one[1].any()), strict=True)
    return lightgbm.Dataset(np.concatenate(features), np.concatenate(gains), group=list(map(len, gains)))


def lambdamart(lists, seed):
    """Its size is chosen on the last fifth of these lists, and it is then trained on all of them."""
    usual = {"objective": "lambdarank", "eval_at": [NDCG_CUTOFF], "learning_rate": 0.05, "seed": seed, "verbosity": -1}
    cut, stop, tried = len(lists) * 4 // 5, lightgbm.early_stopping(50, verbose=False), []
    for settings in GRID:
        trees = lightgbm.train(usual | settings, _dataset(lists[:cut]), 1000, [_dataset(lists[cut:])], callbacks=[stop])
        tried.append((trees.best_score["valid_0"][f"ndcg@{NDCG_CUTOFF}"], trees.best_iteration, settings))
    _, rounds, settings = max(tried, key=lambda one: one[0])
    return lightgbm.train(usual | settings, _dataset(lists), rounds)


def scores(lists, seed):
    """Of each of the last fifth that has a click: Shelfwise's, and LambdaMART's."""
    cut = len(lists) * 4 // 5
    trees, tested = lambdamart(lists[:cut], seed), [one for one in lists[cut:] if one[1].any()]
    theirs = [ndcg(gains[np.argsort(-trees.predict(features))], gains) for features, gains, _ in tested]
    return np.array([ndcg(top, gains) for _, gains, top in tested]), np.array(theirs)


def measure(_folder, _broker, seed):
    if not EVENTS.exists():
        print(f"RankLens is skipped: there is no {EVENTS}")
        return
    ours, theirs = scores(replayed(seed), seed)
    report.compared("NDCG@10 on RankLens, against LambdaMART", ours.mean(), theirs.mean(), at_least=1)
    report.figure("  the difference", (ours - theirs).mean(), f"± {(ours - theirs).std() / len(ours) ** 0.5:.4f}")
