import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shelfwise.models.bandits.lints import PRIOR_PRECISION
from shelfwise.streams.entries import Entry, Tick
from shelfwise.streams.intake import EventReader, Intake
from shop import CONFIG, NOW, Shop, action, ids, impression, listed

SHELF = ["jazz0", "rock1", "folk2", "soul3"]
REWARDS = {"click": 0.2, "play": 1.0, "view": 0.0, "delete": -1.0}
HOUR = 3600

slots = st.integers(0, len(SHELF) - 1)
feedback = st.tuples(
    st.integers(0, 2),
    st.one_of(st.none(), st.sets(slots, min_size=1), st.tuples(slots, st.sampled_from(list(REWARDS)))),
)


@given(st.lists(feedback, min_size=1, max_size=14), st.randoms(use_true_random=False), st.booleans())
def test_any_order_and_duplication_gives_the_posterior_of_one_batch_solve(given_feedback, random, with_ids):
    shop = Shop()
    shop.publish(*(action("play", name, user=f"u{number}") for number, name in enumerate(SHELF)))
    shelves = [shop.rank(candidates=SHELF, user=f"u{number}") for number in range(3)]
    features = [shop.logged_features(shelf["decision"]).astype(float) for shelf in shelves]

    events, whole, seen, earned = [], set(), set(), {}
    for index, (number, what) in enumerate(given_feedback):
        decision, items = shelves[number]["decision"], ids(shelves[number])
        common = {"user": f"u{number}", "id": f"e{index}" if with_ids else None}
        if what is None:
            events.append(impression(decision, **common))
            whole.add(number)
        elif isinstance(what, set):
            events.append(impression(decision, seen=[items[slot] for slot in what], **common))
            seen |= {(number, slot) for slot in what}
        else:
            events.append(action(what[1], items[what[0]], decision, **common))
            earned.setdefault((number, what[0]), []).append(REWARDS[what[1]])
    sent = [event for event in events for _ in range(random.randint(1, 3))]
    random.shuffle(sent)
    for event in sent:
        shop.send(event)
        if random.random() < 0.4:
            shop.checkpoint()
            if random.random() < 0.3:
                shop.restart()
    shop.checkpoint()

    rows = []
    for number in range(3):
        for slot in range(len(SHELF)):
            if number in whole or (number, slot) in seen | earned.keys():
                decay = 0.5 if number in whole and (number, slot) not in seen else 0.2
                rewards = earned.get((number, slot), [0.0])
                rows.append(
                    (features[number][slot], (slot + 1) ** -decay, min(rewards) if min(rewards) < 0 else max(rewards))
                )
    x, bias, reward = map(np.array, zip(*rows, strict=True))
    posterior = shop.model.statistics.posterior("search")
    prior = shop.model.extractor.prior.weights * posterior.rate.spread
    prior[0] = posterior.rate.mean
    precision = PRIOR_PRECISION * np.eye(len(prior)) + (x.T * bias) @ x
    np.testing.assert_allclose(shop.moments().gram, (x.T * bias) @ x, atol=1e-9)
    np.testing.assert_allclose(
        posterior.mean, np.linalg.solve(precision, PRIOR_PRECISION * prior + reward @ x), atol=1e-9
    )
    np.testing.assert_allclose(posterior.deviations() ** 2, posterior.noise**2 * np.diag(np.linalg.inv(precision)))
    assert shop.totals() == (len(rows), pytest.approx(reward.sum()))
    ledger = shop.ledger()
    assert ledger["applied"] + ledger.get("duplicate", 0) == ledger["received"] == len(SHELF) + len(sent)
    if with_ids:
        assert ledger["applied"] == len(SHELF) + len(events)


@pytest.mark.parametrize("clicks_first", [False, True])
@pytest.mark.parametrize("timed", [False, True])
def test_a_lists_own_clicks_never_reach_its_features(clicks_first, timed):
    def features_of_the_list(clicked):
        shop = Shop()
        shop.publish(listed("earlier", SHELF, time=NOW - 600), action("play", "rock1", "earlier", time=NOW - 590))
        clicks = [action("play", name, "list", time=NOW - 5 if timed else None) for name in clicked]
        shown = [listed("list", SHELF, time=NOW - 10 if timed else None)]
        for event in clicks + shown if clicks_first else shown + clicks:
            shop.publish(event)
        assert shop.totals() == (8, 1 + len(clicked))
        return shop.logged_features("ann\x1elist"), shop.model.extractor.names

    (without, names), (with_clicks, _) = features_of_the_list([]), features_of_the_list(["jazz0", "soul3"])
    np.testing.assert_array_equal(with_clicks, without)
    assert without[1, names.index("affinity_long(field.genre)")] > 0, "the earlier list's click does count"


def test_a_list_does_not_see_what_the_user_did_after_it():
    shop = Shop()
    shop.publish(action("play", "jazz0", time=NOW - 5), listed("list", SHELF, time=NOW - 60))
    assert not shop.logged_features("ann\x1elist")[:, shop.model.extractor.names.index("affinity_long(item)")].any()


def test_an_early_click_waits_through_a_restart_and_then_counts():
    shop = Shop()
    shop.publish(action("play", "jazz0", "list"), action("play", "jazz0", "list"))
    assert shop.ledger() == {"received": 2, "waiting": 1, "duplicate": 1}
    assert shop.features(["jazz1"])["affinity_long(field.genre)"] > 0, "history does not wait"
    shop.restart()
    shop.publish(listed("list", SHELF))
    assert shop.ledger() == {"received": 3, "applied": 2, "duplicate": 1}
    assert shop.totals() == (4, 1)


def test_a_click_whose_decision_never_comes_ends_as_an_orphan():
    shop = Shop()
    shop.publish(action("play", "jazz0", "nothing"))
    shop.checkpoint(after_s=HOUR + 1)
    assert shop.ledger() == {"received": 1, "orphan": 1}
    assert shop.totals() == (0, 0)


def test_feedback_on_an_item_that_was_not_shown_is_an_orphan():
    shop = Shop()
    shop.publish(listed("list", SHELF), action("play", "jazz4", "list"), impression("list", seen=["jazz4"]))
    assert shop.ledger() == {"received": 3, "applied": 1, "orphan": 2}
    assert shop.totals() == (4, 0)


def test_a_closed_window_gives_an_outcome_and_later_feedback_is_late():
    shop = Shop()
    shop.publish(
        listed("list", SHELF, seen=SHELF[:2]), action("play", "rock1", "list"), action("click", "rock1", "list")
    )
    shop.checkpoint(after_s=HOUR + 1)
    (outcome,) = shop.outcomes
    assert (outcome["decision"], outcome["user"], outcome["template"]) == ("list", "ann", "search")
    assert [(slot["seen"], slot["reward"], slot["actions"]) for slot in outcome["items"]] == [
        (True, 0, []),
        (True, 1, ["click", "play"]),
        (False, 0, []),
        (False, 0, []),
    ]
    shop.restart()
    shop.publish(action("play", "jazz0", "list"), listed("list", SHELF))
    assert shop.ledger() == {"received": 5, "applied": 3, "late": 2}
    assert shop.totals() == (2, 1)


def test_an_imported_click_is_late_by_its_own_time():
    shop = Shop()
    shop.publish(listed("list", SHELF, time=NOW - 9 * HOUR), action("play", "jazz0", "list", time=NOW - 7 * HOUR))
    assert shop.ledger() == {"received": 2, "applied": 1, "late": 1}


def test_a_window_stays_open_while_a_source_is_behind():
    shop = Shop()
    shop.publish(listed("list", SHELF))
    shop.engine.shard.apply(Entry(NOW, [Tick({"clicks": NOW})]))
    shop.checkpoint(after_s=5 * HOUR)  # an outage
    shop.publish(action("play", "jazz0", "list", time=NOW + 60))
    assert (shop.totals(), shop.outcomes) == ((4, 1), [])
    for _ in range(200):  # a source that stays silent is given up
        shop.checkpoint(after_s=2)
    assert len(shop.outcomes) == 1


def test_two_users_may_use_the_same_decision_id_and_event_id():
    shop = Shop()
    for user in ("ann", "bob"):
        shop.publish(listed(1, SHELF, user, id=1), action("play", "jazz0", "1", user, id=1))
    assert shop.totals() == (8, 2)


def test_one_decision_id_cannot_name_two_lists():
    shop = Shop()
    shop.publish(listed("list", SHELF), listed("list", SHELF[::-1]))
    assert shop.ledger() == {"received": 2, "applied": 1, "rejected": 1}
    assert "another list" in shop.dead_letters[0]["reason"]


def test_a_click_after_logging_in_rewards_the_decision_and_joins_the_users_history():
    shop = Shop()
    shelf = shop.rank(candidates=SHELF, user=None)
    shop.publish(*[action("play", "jazz0", shelf["decision"], user="bob")] * 2)
    once = Shop()
    once.publish(action("play", "jazz0", user="bob"))
    assert shop.engine.shard.users.state("bob") == once.engine.shard.users.state("bob")
    assert (shop.totals(), shop.ledger()) == ((1, 1), {"received": 2, "applied": 1, "duplicate": 1})


def test_what_intake_appends_twice_counts_once():
    shop = Shop()
    for offsets in (range(5), range(3, 8), range(2)):
        intake = Intake(EventReader(shop.model.config, 1), NOW, "clicks[0]")
        for offset in offsets:
            intake.add(b'{"type": "interaction", "action": "play", "user": "ann", "item": "jazz0"}', NOW, offset)
        shop.engine.shard.apply(intake.entries[0])
        shop.checkpoint()
        shop.restart()
    assert shop.ledger() == {"received": 8, "applied": 8}


def test_a_long_list_is_counted_whole_and_learned_from_its_top():
    shop = Shop()
    ranked = [f"item{number}" for number in range(300)]
    for name in ("one", "two"):
        shop.send(listed(name, ranked), action("play", "item3", name), action("play", "item250", name))
    shop.checkpoint()
    assert shop.totals() == (600, 4)
    assert shop.moments().target[0] == 2


def test_budgets_evict_the_oldest_and_count_it():
    shop = Shop(CONFIG + "[memory]\nopen_decisions_mb = 0.02\nwaiting_mb = 0.005\nremembered_ids = 40")
    for number in range(60):
        shop.now += 1
        shop.publish(listed(number, SHELF, id=number), action("play", "jazz0", f"none-{number}"))
    evictions = shop.engine.tables.stats().evictions
    assert evictions.decisions == len(shop.outcomes) > 40
    assert shop.outcomes[0]["decision"] == "0"
    assert evictions.waiting == shop.ledger()["orphan"] > 40
    assert evictions.ids > 40
    assert shop.totals() == (240, 0)


def test_ids_are_remembered_across_pages_and_restarts():
    shop = Shop()
    plays = [action("play", "jazz0", user=f"u{number % 50}", id=number) for number in range(2500)]
    for start in range(0, 2500, 700):
        shop.publish(*plays[start : start + 700])
        shop.restart()
    shop.publish(*plays)
    assert shop.ledger() == {"received": 5000, "applied": 2500, "duplicate": 2500}
