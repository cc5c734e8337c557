"""Writes the store that tests open for the current format. Run it once for each: `python -m stores.make`, in `tests`.

Its data folder has a checkpoint and, after that, journal messages that no checkpoint holds.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from harness import Service, run_command
from shelfwise.streams.checkpoint import FORMAT
from shop import action, ids, impression, item, listed, records, user, value

CONFIG = """
item_fields = { genre = "category", price = "number" }
user_fields = { genre = "category" }
actions = { play = 1, delete = { reward = -1, hide = true } }
learning = { half_life = "99999w" }
retention = { idle_users = "99999w", erasures = "99999w" }

[templates]
genre = { title = "{genre}", seeds = ["genre"], reward_window = "99999w", repeat_after = "99999w", size = 4 }
again = { sources = ["history"] }
mine = { where = { genre = "{user.genre}" } }
search = { sources = ["request"], reward_window = "99999w" }
"""
PLAY = action("play", "jazz0", id="once")


def check(worker, decision):
    """Each kind of record has its effect."""
    before = worker.stats()["ledger"]
    events = [
        PLAY,
        impression(decision, "bob"),
        listed("early", ["folk0"], "cyd"),
        action("play", "soul0", user="anon"),
    ]
    worker.publish([*events, action("play", "jazz0", user="erased", time=5)])
    changes = {state: count - before[state] for state, count in worker.stats()["ledger"].items()}
    assert changes == {
        "received": 5,
        "applied": 4,
        "waiting": -1,
        "duplicate": 1,
        "late": 1,
        "orphan": 0,
        "rejected": 0,
    }
    assert sorted(ids(worker.rank("again", user="ann"))) == ["jazz0", "rock0", "rock1", "soul0"]
    assert sorted(ids(worker.rank("mine", user="ann"))) == ["folk0", "folk2", "folk3", "folk4", "late arrival"]
    shelf = worker.rank("genre", user="bob", seed="jazz")
    assert (shelf["title"], len(ids(shelf))) == ("Cool Jazz", 1)


def main():
    out = Path(__file__).with_name(f"format-{FORMAT}")
    out.mkdir()
    with tempfile.TemporaryDirectory() as scratch, closing(Service(Path(scratch))) as service:
        worker, data, copy = service.worker(CONFIG).ready(), Path(scratch, "data"), Path(scratch, "copy")
        worker.publish([*records(), value("genre", "jazz", title="Cool Jazz"), user("ann", genre="folk"), PLAY])
        worker.publish([action("play", "rock0", user="anon"), {"type": "alias", "user": "ann", "was": "anon"}])
        worker.publish([action("delete", "folk1"), action("play", "folk0", "early", "cyd")])
        for shelf in worker.page(user="dee"):
            worker.publish(
                [impression(shelf["decision"], "dee"), action("play", ids(shelf)[0], shelf["decision"], "dee")]
            )
        worker.ok("DELETE", "/v1/users/erased")
        assert worker.stop() == 0
        shutil.copytree(data, copy)

        worker.start().ready()
        decision = worker.rank("genre", user="bob", seed="jazz")["decision"]
        worker.call("POST", "/v1/events", [item("late arrival", genre="folk"), listed(1, ["rock1"]), {"type": "?"}])
        worker.publish([action("play", "rock1", 1)])
        with closing(sqlite3.connect(data / "journal.sqlite")) as journal:
            journal.backup(sqlite3.connect(copy / "journal.sqlite"))
        run_command("backup", out / "backup", "--url", worker.url)
        weights = {name: round(weight, 6) for name, weight in worker.weights("genre").items()}
        expected = {"stats": worker.stats(), "weights": weights, "open decision": decision}
        (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        shutil.make_archive(str(out / "data"), "zip", copy)


if __name__ == "__main__":
    main()
