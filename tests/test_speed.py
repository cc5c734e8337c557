"""What the ways of being quick must not change. Nothing here is timed."""

import asyncio
import gc
import subprocess
import sys
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from faust.types import TP
from hypothesis import given
from hypothesis import strategies as st
from shelfwise.models.bandits.order import best_first
from shelfwise.streams import pace
from shelfwise.streams.entries import Erase
from shelfwise.streams.intake import EventReader, Intake
from shelfwise.streams.kafka.faust_internals import Fetched
from shelfwise.streams.kafka.reading import Positions
from shelfwise.streams.shard import Shard
from shop import NOW, Shop, action, listed

ITEMS = [f"{genre}{number}" for genre in ("jazz", "rock", "folk") for number in range(3)] + ["never heard of"]


@given(st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 2.0]) | st.floats(-9, 9)), st.integers(0, 40))
def test_the_best_come_first_as_in_a_stable_sort(scores, count):
    scores = np.array(scores, float)
    assert best_first(scores, count).tolist() == np.argsort(-scores, kind="stable")[:count].tolist()


@given(st.lists(st.tuples(st.integers(0, 2), st.lists(st.sampled_from(ITEMS), min_size=1, unique=True)), max_size=8))
def test_lists_that_arrive_together_get_the_features_that_each_would_have_been_served_with(lists):
    together, apart, events, expected = Shop(), Shop(), [], []
    for number, (user, items) in enumerate(lists):
        context = {"device": ["phone", "speaker"][: number % 3]}
        events += [listed(number, items, f"u{user}", context=context), action("play", items[0], number, f"u{user}")]
        expected.append(np.array(list(apart.features(items, f"u{user}", context).values())).T)
        apart.send(*events[-2:])
    together.send(*events)
    for number, (user, _) in enumerate(lists):
        assert together.logged_features(f"u{user}\x1e{number}").tolist() == expected[number].tolist()


def test_a_list_and_an_erasure_of_its_user_in_one_entry_leave_nothing():
    shop = Shop()
    intake = Intake(EventReader(shop.model.config, 1), NOW)
    intake.add(b'{"type": "impression", "user": "ann", "decision": 1, "template": "search", "ranked": ["jazz0"]}', NOW)
    intake.entries[0].facts.append(Erase("ann", NOW))
    shop.engine.shard.apply(intake.entries[0])
    stored = shop.engine.checkpoint(NOW).private
    assert not [key for key, value in stored.items() if value and key[0] in "dsh"]


def test_a_discarded_shard_is_freed_without_a_garbage_collection():
    gc.disable()
    try:
        users = weakref.ref(Shard(Shop().model, 1, {}, []).users)
        assert users() is None
    finally:
        gc.enable()


def test_long_work_gives_way_to_an_answer_but_is_not_stopped_by_one_that_never_ends(monkeypatch):
    monkeypatch.setattr(pace, "_SLICE_S", -1)

    async def steps_during_an_answer(turns):
        paced, steps = pace.Pace(), []
        with paced:
            work = asyncio.create_task(paced.run(steps.append(step) for step in range(5)))
            for _ in range(turns):
                await asyncio.sleep(0)
            await (asyncio.sleep(0) if turns else work)
            during = len(steps)
        await work
        return during

    assert asyncio.run(steps_during_an_answer(0)) == 5
    monkeypatch.setattr(pace, "_GIVE_WAY_S", 60)
    assert asyncio.run(steps_during_an_answer(50)) == 1


@pytest.mark.parametrize(
    ("lists_ago_s", "lists_read_ago_s", "clicks_wait"),
    [(700, 0, True), (605, 0, False), (700, 60, False), (1e6, 0, False)],
)
def test_clicks_wait_for_older_lists_unless_those_have_stalled_or_are_a_backfill(
    monkeypatch, lists_ago_s, lists_read_ago_s, clicks_wait
):
    lists, clicks = TP("impressions", 0), TP("interactions", 0)
    topics = type("Topics", (dict,), {"sources": lambda _: {lists: "a", clicks: "b"}})(journal="journal")
    positions = Positions(topics, SimpleNamespace(positions=dict))

    async def wanted():
        await positions.wanted({lists, clicks}, 1)
        for partition, ago_s, read_ago_s in ((lists, lists_ago_s, lists_read_ago_s), (clicks, 600, 0)):
            monkeypatch.setattr(time, "time", lambda ago_s=read_ago_s: NOW - ago_s)
            positions.batch(partition, Fetched(0, 1, [SimpleNamespace(timestamp=1000 * (NOW - ago_s))], 9, NOW))
        return set(await positions.wanted({lists, clicks}, 1))

    assert asyncio.run(wanted()) == ({lists} if clicks_wait else {lists, clicks})


def test_a_kernel_is_compiled_again_when_a_helper_in_another_file_changes(tmp_path):
    imports = "from shelfwise.models.kernel import helper, kernel\n"
    (tmp_path / "outer.py").write_text(f"{imports}from inner import add\n@kernel\ndef run(x: int): return add(x)")
    for step in (1, 20):
        (tmp_path / "inner.py").write_text(f"{imports}STEP = {step}\n@helper\ndef add(x): return x + STEP")
        command = [sys.executable, "-c", "import outer; print(outer.run(1))"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == 1 + step
