"""The time of every call and command at three sizes, each ten times the last. Run it with `make growth`."""

import json
import random
import statistics
import tempfile
import time
import urllib.request
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path

import cyclopts
from driving import post_events
from harness import ROOT, Broker, Service, run_command
from shelfwise.client import Client, Interaction
from shelfwise.offline.simulator.jobs import Jobs
from workload import CONFIG, Workload

SCALES = (1, 10, 100)
ITEMS, LISTS, OWN_EVENTS, CANDIDATES, LOGGED_LISTS = 10_000, 500, 1000, 20, 100  # at scale 1; a tenth as many artists
SHELVES = """
[templates.search]
sources = ["request"]
size = 10
reward_window = "5s"

[templates.push]
audience = {}

[pages.five]
templates = ["genre_for_you", "mood_for_you", "more_like", "for_you", "new_releases"]
"""


def configuration(scale):
    """The page `wide` has `scale` templates."""
    usual = CONFIG.replace('[templates.search]\nsources = ["request"]\nsize = 10\n', "")
    more = [
        f'[templates.t{n}]\nseeds = ["artist"]\nwhere = {{ mood = "mood-{n % 8}" }}\nmin_size = 1\n'
        for n in range(scale)
    ]
    return "".join([usual, SHELVES, *more, f"[pages.wide]\nsize = 5\ntemplates = {[f't{n}' for n in range(scale)]}\n"])


class Times(defaultdict):
    def take(self, name, call, repeats=9):
        """The median of `repeats`."""
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        self[name].append(statistics.median(seconds))

    def commands(self, size, commands):
        for name, arguments in commands.items():
            self.take(f"shelfwise {name}: {size}", partial(run_command, name, *arguments), 1)

    def show(self):
        print(f"{'ms, at scale':56}" + "".join(f"{scale:>12}" for scale in SCALES))
        for name, seconds in self.items():
            print(f"{name:56}" + "".join(f"{1000 * one:12,.1f}" for one in seconds))


def _fill(times, worker, workload, scale, rng):
    plays = [
        json.dumps({"type": "interaction", "action": "play", "user": "heavy", "item": f"item-{rng.randrange(ITEMS)}"})
        for _ in range(OWN_EVENTS * scale)
    ]
    bodies = {
        "10,000 items × scale": workload.catalogue(),
        "1,000 events × scale": [event for _, event in workload.feedback(2 * LISTS * scale)],
        "1,000 events × scale of one user": [event.encode() for event in plays],
    }
    for name, events in bodies.items():
        times.take(f"POST /v1/events: {name}", partial(post_events, worker, events), 1)


def _requests(times, worker, scale, rng):
    def item():
        return f"item-{rng.randrange(ITEMS * scale)}"

    def user():
        return f"user-{rng.randrange(LISTS * scale // 5)}"

    few, many = ([item() for _ in range(count)] for count in (200, CANDIDATES * scale))
    decision, recent = (
        worker.rank("search", user=user(), candidates=few)["decision"],
        {"from": time.time() - 60, "to": time.time()},
    )
    calls = {
        "rank: 200 candidates": lambda: worker.rank("search", user=user(), candidates=few),
        "rank: for the user with the most events": lambda: worker.rank("search", user="heavy", candidates=few),
        "rank: 20 candidates × scale": lambda: worker.rank("search", user=user(), candidates=many),
        "rank: all of those in order": lambda: worker.rank("search", user=user(), candidates=many, size=len(many)),
        "rank: excluding as many": lambda: worker.rank("for_you", user=user(), exclude=many),
        "rank: a named seed": lambda: worker.rank("more_like", seed=f"artist-{rng.randrange(1000)}"),
        "rank: an unknown seed": lambda: worker.call("POST", "/v1/rank", {"template": "more_like", "seed": "nobody"}),
        "page: 5 templates": lambda: worker.page(user=user(), page="five"),
        "page: for the user with the most events": lambda: worker.page(user="heavy", page="five"),
        "page: 1 item in 100 passes": lambda: worker.page(user=user(), page="five", where={"price": {"min": 100}}),
        "page: one artist passes": lambda: worker.page(user=user(), page="five", where={"artist": "artist-7"}),
        "page: 1 template × scale": lambda: worker.page(user=user(), page="wide"),
        "one event, until it is learned": lambda: worker.publish([{"type": "item", "item": item(), "title": "New"}]),
        "preview": lambda: worker.ok("POST", "/v1/preview", {"user": user(), "page": "five"}),
        "audience": lambda: worker.ok("POST", "/v1/audience", {"item": item(), "size": 50}),
        "audience/send": lambda: worker.ok("POST", "/v1/audience/send", {"items": [item()], "size": 50}),
        "erase a user": lambda: worker.ok("DELETE", f"/v1/users/{user()}"),
        "a receipt": lambda: worker.ok("GET", f"/v1/decisions/{decision}"),
        "pause and resume": lambda: [worker.ok("POST", f"/v1/{order}") for order in ("pause", "resume")],
        "undo, and take it back": lambda: [
            worker.ok("POST", "/v1/undo", recent | {"take_back": back}) for back in (False, True)
        ],
    }
    for name, call in calls.items():
        times.take(name, call)
    paths = ("stats", "status", "timeline", "report", "declared", "dead-letters", "scorers", "outcomes", "audiences")
    for path in (*(f"/v1/{one}" for one in (*paths, "templates/search/weights", "pages/wide/weights")), "/metrics"):
        times.take(f"GET {path}", lambda path=path: urllib.request.urlopen(worker.url + path).read(), 3)
    with Client(worker.url) as client:
        clicks = [Interaction("click", item(), user()) for _ in range(100 * scale)]
        times.take("Client.rank: 20 candidates × scale", lambda: client.rank("search", user=user(), candidates=many))
        times.take("Client.page", lambda: client.page(user=user(), page="five"))
        times.take("Client.publish: 100 events × scale", lambda: client.publish(clicks), 1)
        times.take(
            "Client.track and flush: as many", lambda: ([client.track(one) for one in clicks], client.flush()), 1
        )


def _operations(times, worker, config, folder, broker):
    def command(name, *arguments, url=worker.url):
        times.take(f"shelfwise {name}", lambda: run_command(name, *arguments, "--url", url, check=name != "status"), 1)

    command("status")
    command("report")
    command("audience", "item-1", "--size", 50)
    command("export", folder / "outcomes.jsonl")
    command("backup", folder / "backup")
    times.take("stop", worker.stop, 1)
    times.take("start, until ready", lambda: worker.start().ready(), 1)
    worker.kill()
    times.take("start after kill -9, until ready", lambda: worker.start().ready(), 1)
    worker.kill()
    (folder / "restored").mkdir()
    with closing(Service(folder / "restored", broker)) as other:
        command("restore", folder / "backup", url=other.worker(config, 8).ready().url)


def _files(times, folder, scale, seed):
    workload, now = Workload(10 * LOGGED_LISTS * scale, LOGGED_LISTS * scale // 5, seed), time.time()
    catalogue, feedback = workload.catalogue(), [event for _, event in workload.feedback(2 * LOGGED_LISTS * scale)]
    timed = [json.loads(event) | {"time": now - 30 * (len(feedback) - at)} for at, event in enumerate(feedback)]
    log, table, config = folder / "log.jsonl", folder / "items.jsonl", folder / "shelfwise.toml"
    log.write_bytes(b"\n".join([*catalogue, *(json.dumps(event).encode() for event in timed)]))
    table.write_text("\n".join(json.dumps({"id": one["item"], **one["fields"]}) for one in map(json.loads, catalogue)))
    config.write_text(CONFIG)
    commands = {
        "init": ["--from", table, "--config", folder / "drafted.toml"],
        **{name: [log, "--config", config] for name in ("validate", "replay", "features")},
        "evaluate": [log, "--policy", config],
        "train": [log, "--config", config, "--model", "weighted_borda", "--out", folder / "model.safetensors"],
    }
    (folder / "imported").mkdir()
    with closing(Service(folder / "imported")) as service:
        commands["import"] = [log, "--url", service.worker(CONFIG).ready().url]
        times.commands("1,000 items and 100 lists × scale", commands)


def _studies(times, folder, scale, seed):
    users, submission = 100 * scale, folder / "submission.txt"
    tables = Jobs(seed, users, users, end=time.time()).write(folder / "jobs")
    submission.write_text("".join(f"{job}\t{','.join(map(str, range(1, 101)))}\n" for job in range(1, users + 1)))
    world = ["--items", users, "--listeners", users, "--visits", users]
    commands = {
        "compare": [*tables, "--format", "xing", "--config", ROOT / "examples/jobs/shelfwise.toml"],
        "score": [submission, *tables],
        "simulate": ["--experiment", "seed", "--seeds", 2, *world],
    }
    times.commands("100 items and 100 users × scale", commands)


def main(*, seed: int = 11, kafka: bool = False, files: bool = True):
    times, rng = Times(list), random.Random(seed)
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch)).start() if kafka else None
        try:
            for scale in SCALES:
                (folder := Path(scratch, str(scale))).mkdir()
                with closing(Service(folder, broker and broker.ready())) as service:
                    worker = service.worker(config := configuration(scale), 8).ready()
                    _fill(times, worker, Workload(ITEMS * scale, LISTS * scale // 5, seed), scale, rng)
                    _requests(times, worker, scale, rng)
                    _operations(times, worker, config, folder, broker)
                if files:
                    _files(times, folder, scale, seed)
                    _studies(times, folder, scale, seed)
        finally:
            times.show()
            broker and broker.kill()


if __name__ == "__main__":
    cyclopts.run(main)
