"""The scorers' features: their values, that none knows the future, and that training sees what serving saw."""

import math
import random

import numpy as np
import pytest
from jobs import BOARD, TRADES, as_lines, job, postings, seekers
from shelfwise.models.keys import keys_of
from shelfwise.offline.formats.reader import Problems
from shelfwise.offline.training.compare import cold_split
from shelfwise.offline.training.correlations import correlations
from shelfwise.offline.training.examples import from_outcomes
from shelfwise.offline.training.logs import from_log
from shelfwise.schemas.config_file import parse_config
from shop import NOW, Shop, action, impression, listed, user

DAY = 86_400
CONFIG = parse_config(BOARD)
FOUR = [
    job("a", "night nurse", state="ny", level=3),
    job("b", "senior nurse", state="tx", level=5),
    job("c", "night driver", state="ny"),
    job("d", "chef"),
]


def described(shop, items, name="ann"):
    model, keys = shop.model, keys_of(items)
    visit = model.visit(shop.engine.shard.users.state(name), {}, shop.now)
    numbers = model.pairs(visit, keys, model.catalogue.items.find(keys)).numbers
    return {column.name: values for column, values in zip(model.scoring.describer.columns, numbers.T, strict=True)}


def near(*values):
    return pytest.approx(values, abs=1e-5, nan_ok=True)


def test_profiles_are_matched_by_words_and_numbers():
    shop = Shop(BOARD, [*FOUR, user("ann", wants="Night Nurse, Ohio", level=4)])
    x = described(shop, list("abcd"))
    assert x["match_count(title, wants)"] == near(2, 1, 1, 0)
    assert x["equal(title, wants)"] == near(1, 1, 1, 0)
    assert x["jaccard(title, wants)"] == near(2 / 3, 1 / 4, 1 / 4, 0)
    assert x["gap(level, level)"] == near(-math.log(2), math.log(2), math.nan, math.nan)
    assert np.isnan(described(shop, ["a"], "nobody")["jaccard(title, wants)"]).all()


def test_ratios_windows_and_shares_follow_the_history():
    shop = Shop(BOARD, FOUR)
    shop.publish(
        action("click", "a", time=NOW - 20 * DAY),
        action("click", "c", time=NOW - 10 * DAY),
        action("delete", "b", time=NOW - DAY),
    )
    x = described(shop, list("abcd"))
    assert [x[f"user.positive_ratio{window}"][0] for window in ("", "_2w", "_1w")] == near(2 / 6, 1 / 5, 0)
    assert [x[f"user.delete_ratio{window}"][0] for window in ("", "_2w", "_1w")] == near(1 / 6, 1 / 5, 1 / 4)
    assert x["history_share(state)"] == near(2 / 4, 0, 2 / 4, math.nan)
    assert x["positive_matches(title)"] == near(2, 1, 2, 0)
    assert x["negative_matches(title)"] == near(1, 2, 0, 0)
    assert x["item.positives_1w"][0] < x["item.positives_2w"][0] < x["item.positives"][0]
    assert (x["item.delete_ratio"] > 0).tolist() == [False, True, False, False]


def test_equation_4_is_smoothed_towards_the_catalogue():
    shop = Shop(BOARD, FOUR)
    assert np.exp(described(shop, ["a", "b"])["log_share(state)"]) == near(2 / 4, 1 / 4), "with no history"
    shop.publish(*(action("click", item) for item in "ac" * 50))
    assert np.exp(described(shop, ["a", "b"])["log_share(state)"]) == near(101 / 102, 1 / 104), "an unseen value"


def test_equation_5_sums_cosines_with_the_actions_weights():
    shop = Shop(BOARD, FOUR)
    shop.publish(action("click", "a"), action("apply", "c"), action("delete", "b"))
    terms = {one["item"]: {*one["title"].split(), one["fields"].get("state")} - {None} for one in FOUR}
    vocabulary = sorted(set().union(*terms.values()))
    held = np.array([[term in terms[item] for term in vocabulary] for item in "abcd"])
    vectors = held * np.log(5 / held.sum(axis=0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    x = described(shop, list("abcd"))
    found = (x["similarity(title)"] + x["similarity(state)"]) * np.expm1(x["user.history_weight"])
    assert found == pytest.approx(vectors @ vectors.T @ [1, -10, 5, 0], abs=1e-4)


def log(lists, chance, seed=0):
    """Lists of five. `chance(user, item)` is that of a click."""
    rng, events = random.Random(seed), [*postings(), *seekers(10)]
    items, users = [one["item"] for one in postings()], [one["user"] for one in seekers(10)]
    for number in range(lists):
        name, ranked, time = rng.choice(users), rng.sample(items, 5), NOW + 600 * number
        events.append(listed(number, ranked, name, template="jobs", time=time))
        events += [action("click", one, number, name, time=time) for one in ranked if rng.random() < chance(name, one)]
    return events


def own_trade(name, item):
    return 0.6 if item.startswith(name.partition("-")[0]) else 0.1


def from_events(events):
    return from_log(as_lines(events), CONFIG, Problems(), seed=0)


def pearsons(events):
    return {one.feature: one.pearson for one in correlations(CONFIG, from_events(events), Problems(), 0).features}


def test_random_clicks_correlate_with_no_feature_and_a_taste_with_its_own():
    assert max(map(abs, pearsons(log(1500, lambda *_: 0.2)).values())) < 0.05
    found = pearsons(log(1500, own_trade))
    assert found["match_count(title, wants)"] > 0.4
    assert min(found["word2vec(user words)"], found["similarity(title)"]) > 0.15


def test_random_plays_with_no_lists_correlate_with_no_feature():
    rng = random.Random(0)
    plays = [action("click", rng.randrange(1000), user=rng.randrange(50), time=NOW + 60 * at) for at in range(2000)]
    assert max(map(abs, pearsons(plays).values())) < 0.05


def test_a_click_that_is_stamped_before_its_list_is_its_label_and_not_its_history():
    events = log(100, own_trade)
    skewed = [event | {"time": event["time"] - 20} if "action" in event else event for event in events]
    ours, theirs = from_events(events), from_events(sorted(skewed, key=lambda event: event.get("time", 0)))
    acted = [column.name == "acted_before" for column in Shop(BOARD, []).model.scoring.describer.columns]
    assert ours.actions.tolist() == theirs.actions.tolist()
    np.testing.assert_array_equal(ours.pairs.numbers[:, acted], theirs.pairs.numbers[:, acted])


def test_what_comes_later_changes_no_earlier_features():
    events = log(300, own_trade)
    later = [
        job("nurse0", "welder"),
        user("nurse-0", wants="chef"),
        *(action("apply", "chef1", user=f"{one}-0") for one in TRADES),
    ]
    whole, early = from_events([*events, *later]), from_events(events[:400])
    np.testing.assert_array_equal(whole.pairs.numbers[: len(early)], early.pairs.numbers)
    np.testing.assert_array_equal(whole.pairs.tokens[: len(early)], early.pairs.tokens)


def test_rehashed_ids_change_no_feature():
    events = log(200, own_trade)

    def rehashed(event):
        changed = {key: event[key][::-1] + "#" for key in ("user", "item") if key in event}
        return event | changed | ({"ranked": [one[::-1] + "#" for one in event["ranked"]]} if "ranked" in event else {})

    ours, theirs = from_events(events), from_events(map(rehashed, events))
    assert set(ours.items).isdisjoint(theirs.items)
    np.testing.assert_array_equal(ours.pairs.numbers, theirs.pairs.numbers)
    np.testing.assert_array_equal(ours.pairs.tokens, theirs.pairs.tokens)


def test_a_file_gives_the_features_and_labels_that_the_service_logged():
    shop, events = Shop(BOARD, []), log(40, own_trade)
    for event in events:
        shop.now = event.get("time", shop.now)
        shop.publish(event)
    shop.checkpoint(DAY)
    served, replayed = from_outcomes(as_lines(shop.outcomes), CONFIG, Problems()), from_events(events)
    assert (served.items.tolist(), served.actions.tolist()) == (replayed.items.tolist(), replayed.actions.tolist())
    # Items' counts reach the tables at checkpoints, which a replay takes less often.
    timely = [
        not column.name.startswith("item.") or not column.fades for column in shop.model.scoring.describer.columns
    ]
    np.testing.assert_array_equal(served.pairs.numbers[:, timely], replayed.pairs.numbers[:, timely])
    np.testing.assert_array_equal(served.pairs.tokens, replayed.pairs.tokens)


def test_an_outcome_keeps_the_features_of_its_decision_and_only_seen_items_teach():
    shop = Shop(BOARD, [*FOUR, user("ann", wants="nurse")])
    shelf = shop.rank("jobs", pins=[{"item": "d", "position": 4}])
    first = shelf["items"][0]["item"]
    before = described(shop, [first])
    shop.publish(
        impression(shelf["decision"], seen=[first, "d"]),
        action("apply", first, shelf["decision"]),
        user("ann", wants="x"),
    )
    shop.checkpoint(DAY)
    examples = from_outcomes(as_lines([*shop.outcomes, {"decision": 1}]), CONFIG, problems := Problems())
    assert (examples.rewards(CONFIG).tolist(), examples.grades(CONFIG).tolist(), problems.count) == ([5], [2], 1)
    np.testing.assert_array_equal(examples.pairs.numbers[0], np.concatenate(list(before.values())))


@pytest.mark.parametrize("lists", [True, False])
def test_the_test_items_of_a_cold_split_have_no_earlier_interaction(lists):
    events = log(600, own_trade)
    events = (
        events
        if lists
        else [event | {"decision": None} if "action" in event else event for event in events if "ranked" not in event]
    )
    training, testing = cold_split(as_lines(events), CONFIG, Problems(), seed=0)
    fading = [column.fades for column in Shop(BOARD, []).model.scoring.describer.columns]
    assert set(training.items).isdisjoint(testing.items)
    assert training.times.max() <= testing.times.min()
    assert training.pairs.numbers[:, fading].any() == lists
    assert not testing.pairs.numbers[:, fading].any()
    assert 0.1 < (testing.rewards(CONFIG) > 0).mean() < 0.35
