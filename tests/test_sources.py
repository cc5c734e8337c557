"""Where a shelf's candidates come from."""

import json
import random

import pytest
from harness import run_command
from music import FIELDS, catalogue, genre_of, music
from shelfwise.schemas.errors import InvalidInput
from shop import Shop, action, ids, impression, item, user


def template(*sources, size=5):
    return f"[templates.t]\nsources = {json.dumps(sources)}\nsize = {size}\nexplore = 0\n"


def test_personal_works_from_the_first_click_and_offers_nothing_already_played():
    shop = music(template("personal"), per_genre=300)
    assert len(ids(shop.rank("t"))) == 5
    assert shop.send(action("play", "folk17")) == []
    shown = [name for _ in range(20) for name in ids(shop.rank("t"))]
    assert set(map(genre_of, shown)) == {"folk"}
    assert "folk17" not in shown


def test_personal_follows_the_profile_before_any_click():
    shop = music(template("personal"), per_genre=300)
    shop.publish(user("ann", genre="Jazz"))
    assert set(map(genre_of, ids(shop.rank("t")))) == {"jazz"}


@pytest.mark.parametrize("source", ["personal", "similar"])
def test_a_users_own_vectors_find_neighbours_that_share_no_field(source):
    rng = random.Random(1)

    def near(axis):
        return [rng.gauss(axis == at, 0.1) for at in range(20)]

    shop = Shop(FIELDS + template(source), [item(f"{n % 20}-{n}", sound=near(n % 20)) for n in range(3000)])
    shop.publish(action("play", "7-7"))
    assert {name.split("-")[0] for name in ids(shop.rank("t"))} == {"7"}


def test_new_offers_the_latest_and_an_item_with_no_date_last():
    shop = music(template("new", size=10), per_genre=300)
    shop.publish(item("undated", genre="jazz"))
    shown = [name for _ in range(20) for name in ids(shop.rank("t"))]
    assert "undated" not in shown
    assert min(int(name.removeprefix(genre_of(name))) for name in shown) >= 260


def test_history_offers_what_the_user_played_and_did_not_delete():
    shop = music(template("history"))
    shop.publish(*(action("play", name) for name in ("jazz1", "folk2", "soul3", "gone")), action("delete", "folk2"))
    assert sorted(ids(shop.rank("t"))) == ["jazz1", "soul3"]
    assert ids(shop.rank("t", user="bob")) == ids(shop.rank("t", user=None)) == []


def test_similar_with_no_seed_follows_the_latest_plays():
    shop = music(template("similar"))
    shop.publish(*(action("play", f"jazz{number}", time=shop.now - 90_000) for number in range(5)))
    shop.publish(*(action("play", f"folk{number}") for number in range(3)))
    assert set(map(genre_of, ids(shop.rank("t")))) == {"folk"}


def test_a_python_source_is_filtered_like_any_other_and_its_failure_costs_only_itself(tmp_path, caplog):
    (tmp_path / "picks_for_test.py").write_text(
        "def staff(query):\n"
        "    assert query.user != 'bob'\n"
        "    return [*query.history, 'soul1', 'soul2', 'soul2', query.context['also']]\n"
    )
    shop = music(template("picks_for_test:staff", "history", size=9), folder=tmp_path)
    shop.publish(item("soul1") | {"hidden": True}, action("play", "jazz1"), action("play", "folk1", user="bob"))
    assert sorted(ids(shop.rank("t", context={"also": 42}))) == ["42", "jazz1", "soul2"]
    assert ids(shop.rank("t", context={"also": 42}, where={"genre": "soul"})) == ["soul2"]
    assert ids(shop.rank("t", user="bob")) == ["folk1"]
    assert "picks_for_test:staff has failed" in caplog.text


def test_a_python_source_that_cannot_be_loaded_stops_the_service_with_a_message(tmp_path):
    (tmp_path / "shelfwise.toml").write_text(template("no_such_module:picks"))
    done = run_command("serve", "--data", tmp_path / "data", "--port", 0, cwd=tmp_path, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "put its module beside the configuration" in done.stderr


def test_the_bandit_learns_which_source_to_trust():
    shop = Shop(FIELDS + template("request", "new"), [item(f"old{n}") for n in range(500)])
    rng, shares = random.Random(2), []
    for number in range(300):
        theirs = [f"old{n}" for n in rng.sample(range(500), 10)]
        shelf = shop.rank("t", user=None, candidates=theirs)
        played = [name for name in ids(shelf) if rng.random() < (0.4 if name in theirs else 0.05)]
        events = [impression(shelf["decision"], None), *(action("play", n, shelf["decision"], None) for n in played)]
        shop.publish(*events) if number % 5 == 0 else shop.send(*events)
        shares.append(len(set(theirs) & set(ids(shelf))) / 5)
    assert sum(shares[-50:]) / 50 > 0.8


def test_train_gives_personal_the_items_that_like_minded_users_played(tmp_path):
    rng = random.Random(4)
    plays = [
        action("play", f"{name % 8}-{rng.randrange(25)}", user=f"u{name}") for name in range(400) for _ in range(8)
    ]
    (tmp_path / "plays.jsonl").write_text("\n".join(map(json.dumps, plays)))
    (tmp_path / "shelfwise.toml").write_text(FIELDS + template("personal"))
    arguments = ["train", "plays.jsonl", "--out", "vectors.jsonl", "--factors", 8, "--json"]
    report = json.loads(run_command(*arguments, cwd=tmp_path).stdout)
    assert (report["users"], report["interactions"], report["items_with_vectors"]) == (400, 3200, 200)

    shop = Shop(FIELDS + template("personal"), [item(f"{group}-{n}") for group in range(8) for n in range(25)])
    shop.publish(*(tmp_path / "vectors.jsonl").read_bytes().splitlines(), action("play", "3-0"))
    assert {name[0] for name in ids(shop.rank("t"))} == {"3"}


def test_a_template_that_names_an_unknown_source_is_refused():
    with pytest.raises(InvalidInput, match="did you mean 'popular'"):
        Shop(FIELDS + template("populr"), catalogue())
