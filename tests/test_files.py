"""`import` and `replay`."""

import gzip
import json
import random

import pytest
from harness import ROOT, run_command
from shelfwise.offline.formats.options import Reading
from shelfwise.offline.formats.reader import Log
from shelfwise.offline.replay import replay
from shelfwise.schemas.config_file import parse_config
from shelfwise.schemas.errors import InvalidInput
from shop import CONFIG, GENRES, NOW, action, item, listed, records


def lines(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def click_log(choose, lists=300):
    """Lists of 20 in random order, each with one click, which `choose(rng, user, ranked)` picks."""
    rng, events = random.Random(1), [event | {"time": NOW - 10**8} for event in records()]
    for number in range(lists):
        user, time = number % 20, NOW - 10**8 + 60 * number
        ranked = rng.sample([event["item"] for event in records()], 20)
        events.append(listed(number, ranked, user, time=time))
        events.append(action("play", choose(rng, user, ranked), number, user, time=time + 5))
    return events


def favourite_genre(rng, user, ranked):
    return rng.choice([name for name in ranked if name.startswith(GENRES[user % 4])])


def replayed(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return replay(Log([path]), parse_config(CONFIG))


def test_ranklens_reaches_an_ndcg_of_060(public_data):
    log, config = public_data("ranklens/events.jsonl.gz"), ROOT / "examples/ranklens/shelfwise.toml"
    report = json.loads(run_command("replay", log, "--config", config, "--format", "metarank", "--json").stdout)
    assert report["ndcg_at_10"] >= 0.60
    assert report["logged_ndcg_at_10"] == pytest.approx(0.374, abs=0.001)
    assert (report["lists"], report["ledger"]["applied"]) == (7123, 43_045)


def test_replay_learns_a_taste_and_cannot_foresee_random_clicks(tmp_path):
    learnable = replayed(tmp_path / "log.jsonl", lines(click_log(favourite_genre, 1000)))
    noise = replayed(tmp_path / "log.jsonl", lines(click_log(lambda rng, _, ranked: rng.choice(ranked), 1000)))
    assert (learnable.lists, learnable.scored_lists) == (1000, 200)
    assert learnable.ndcg_at_10 == pytest.approx(0.59, abs=0.06), "one click among the top five"
    assert noise.ndcg_at_10 == pytest.approx(0.227, abs=0.06), "one click among twenty"


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("windows.jsonl", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("blank.jsonl", lambda text: "\n \n" + text.replace("\n", "\n\n").rstrip()),
        ("packed.jsonl.GZ", lambda text: gzip.compress(text.encode())),
        ("array.json", lambda text: json.dumps([json.loads(line) for line in text.splitlines()], indent=2)),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_result(tmp_path, name, save):
    text = lines(click_log(favourite_genre, 30))
    assert replayed(tmp_path / name, save(text)) == replayed(tmp_path / "clean.jsonl", text)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("wide.jsonl", lines(records()).encode("utf-16"), "UTF-8"),
        ("pretty.json", json.dumps(item("a"), indent=2), "several lines"),
        ("cut.jsonl.gz", gzip.compress(lines(records()).encode())[:-20], "cannot read"),
    ],
    ids=["utf-16", "pretty", "cut"],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        replayed(tmp_path / name, content)


def test_import_names_bad_lines_and_is_safe_to_run_twice(embedded, tmp_path):
    worker = embedded.worker(CONFIG).ready()
    events = [*click_log(favourite_genre, 50), action("play", "jazz0"), action("play", "jazz0")]
    (tmp_path / "log.jsonl").write_text(lines(events) + "{broken\n")
    for run in range(2):
        report = json.loads(run_command("import", tmp_path / "log.jsonl", "--url", worker.url, "--json").stdout)
        assert (report["accepted"], report["rejected"]) == (122, 1)
        assert "log.jsonl:123: " in report["problems"][0]
        stats = worker.stats()
        assert stats["templates"]["search"] == {"impressions": 1000, "reward": 50}
        assert stats["ledger"]["duplicate"] == 102 * run


def test_metarank_lists_need_a_template_when_there_are_several(tmp_path):
    ranking = {"event": "ranking", "id": "r", "timestamp": "1636993835000", "session": "s", "items": [{"id": 1}]}
    click = {"event": "interaction", "id": "c", "type": "play", "ranking": "r", "session": "s", "item": "1"}
    (tmp_path / "log.jsonl").write_text(lines([ranking, click]))
    with pytest.raises(InvalidInput, match="--template: search, home"):
        replay(Log([tmp_path / "log.jsonl"], Reading(format="metarank")), parse_config(CONFIG))
    assert (
        replay(
            Log([tmp_path / "log.jsonl"], Reading(format="metarank", template="home")), parse_config(CONFIG)
        ).ndcg_at_10
        == 1
    )
