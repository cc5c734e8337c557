"""Runs `shelfwise compare` on RankLens, MovieLens and the generated jobs.

python benchmarks/cold_start.py DATA [ranklens] [movielens] [jobs]

DATA holds ranklens/events.jsonl.gz and movielens-latest-small/.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ROOT, SHELFWISE
from shelfwise.offline.simulator.jobs import Jobs

EXAMPLES = ROOT / "examples"


def ranklens(data, scratch):
    """With the films' words too, which the bandit's example leaves out."""
    config = (EXAMPLES / "ranklens/shelfwise.toml").read_text()
    (scratch / "ranklens.toml").write_text(config.replace("[item_fields]", '[item_fields]\ndescription = "text"'))
    return [data / "ranklens/events.jsonl.gz", "--format", "metarank", "--config", scratch / "ranklens.toml"]


def movielens(data, scratch):
    """Without its tags: viewers added them, so a new film would have none."""

    def rows(name):
        with (data / "movielens-latest-small" / name).open(newline="", encoding="utf-8") as file:
            yield from csv.DictReader(file)

    with (scratch / "movielens.jsonl").open("w") as out:
        for film in rows("movies.csv"):
            title, year = re.fullmatch(r"(.*?)(?: ?\((\d{4})\))?\s*", film["title"]).groups()
            fields = {"genres": film["genres"].split("|"), "year": year}
            print(json.dumps({"type": "item", "item": film["movieId"], "title": title, "fields": fields}), file=out)
        for row in rows("ratings.csv"):
            action = "like" if float(row["rating"]) >= 4 else "dislike" if float(row["rating"]) <= 2 else "rate"
            event = {"action": action, "user": row["userId"], "item": row["movieId"], "time": row["timestamp"]}
            print(json.dumps({"type": "interaction", **event}), file=out)
    return [scratch / "movielens.jsonl", "--config", EXAMPLES / "movielens/shelfwise.toml"]


def jobs(data, scratch, seed=0):
    files = Jobs(seed, users=5000, items=3000, end=1_800_000_000).write(scratch)
    return [*files, "--format", "xing", "--config", EXAMPLES / "jobs/shelfwise.toml"]


if __name__ == "__main__":
    for prepare in (ranklens, movielens, jobs):
        if prepare.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print(f"\n# {prepare.__name__}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                subprocess.run([SHELFWISE, "compare", *prepare(Path(sys.argv[1]), Path(scratch))], check=True)
