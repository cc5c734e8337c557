"""How long an audience from a million users takes over HTTP, and what it does to ranking meanwhile."""

import json
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cyclopts
import numpy as np
from harness import ROOT, Broker, Service, read_events, run_command
from shelfwise.models.records import Record, encode_record
from shelfwise.offline.simulator.jobs import Jobs
from shelfwise.streams.checkpoint import PROFILE
from sizing import MEGABYTE, light_histories, memory, write_backup

CONFIG = (ROOT / "examples/jobs/shelfwise.toml").read_text().replace("on_new_item = true", "top = 10")
CONFIG += (
    '[templates.nearby]\nwhere = { region = "{user.region}", industry_id = "{user.industry_id}" }\naudience = {}\n'
)


def write_board(folder, users, items, seed):
    """A backup of users with a generated profile each, and a light history. Returns the catalogue's file."""
    tables, rng = Jobs(seed, 20_000, items, time.time()).write(folder), random.Random(seed)
    fields = [json.loads(line.raw)["fields"] for line in read_events(tables[:1], CONFIG, format="xing")]
    histories = light_histories(users, [str(1 + number) for number in range(items)], seed)
    profiles = {
        name: encode_record(Record(name, 0, {}, {key: (value, 0) for key, value in rng.choice(fields).items()}))
        for name in histories
    }
    write_backup(folder / "backup", histories, {PROFILE: profiles})
    return tables[1]


def timed(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def measure(worker, title, template, rng, users, items):
    def rank():
        time.sleep(0.01)
        return timed(worker.rank, "nearby", user=f"user-{rng.randrange(users)}")

    def audiences():
        bodies = [{"item": 1 + rng.randrange(items), "template": template} for _ in range(20)]
        return [timed(worker.ok, "POST", "/v1/audience", body) for body in bodies]

    idle, busy = [rank() for _ in range(200)], []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(audiences)
        while not running.done():
            busy.append(rank())
    ranks = (f"{1000 * np.median(one):.0f} ms, worst {1000 * max(one):.0f}" for one in (idle, busy))
    print(f"{title}: median {np.median(running.result()):.2f} s, worst {max(running.result()):.2f} s", end="; ")
    print("a rank takes {} when idle, and {} meanwhile".format(*ranks), flush=True)


def main(*, users: int = 1_000_000, items: int = 20_000, seed: int = 1, kafka: bool = False):
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), random.Random(seed)
        catalogue, broker = write_board(folder, users, items, seed), Broker(folder).start() if kafka else None
        try:
            with closing(Service(folder, broker and broker.ready())) as service:
                worker = service.worker(CONFIG, 8).ready()
                common = "--url", worker.url, "--format", "xing"
                run_command("restore", folder / "backup", "--url", worker.url)
                run_command("import", catalogue, *common, "--template", "job_alert")
                worker.stop()
                worker.start().ready()
                before = memory(worker)
                waited = timed(worker.ok, "POST", "/v1/audience", {"item": "1"})
                print(
                    f"the first after a start: {waited:.1f} s, and {(memory(worker) - before) / MEGABYTE:.0f} MiB more"
                )
                measure(worker, "untrained", "job_alert", rng, users, items)
                measure(worker, "with a filter that about 1 user in 140 passes", "nearby", rng, users, items)
                log = Jobs(seed + 1, 1500, 1000, time.time()).write(folder / "log")
                run_command("train", *log, *common, "--config", worker.arguments[3], "--model", "weighted_borda")
                measure(worker, "with Weighted Borda", "job_alert", rng, users, items)
                for count in (1, 10):
                    body = {"items": rng.sample(range(1, items), count), "template": "job_alert"}
                    seconds = timed(worker.ok, "POST", "/v1/audience/send", body)
                    print(f"sending {count} to 250 users each: {seconds:.1f} s")
        finally:
            broker and broker.kill()


if __name__ == "__main__":
    cyclopts.run(main)
