"""How the time and the memory of `validate` and `import` grow with the rows. The log is a year of generated lists."""

import csv
import random
import tempfile
import time
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL

import cyclopts
import psutil
from harness import SHELFWISE, Service
from sizing import MEGABYTE, load_catalogue, memory
from workload import CONFIG, Workload

YEAR_S, ITEMS, USERS = 365 * 86_400, 10_000, 10_000


def write_tables(folder, rows, seed):
    """In no order of time. One has a row for each slot of a list, and the other for each play."""
    rng, now = random.Random(seed), time.time()
    with (folder / "lists.csv").open("w") as lists, (folder / "plays.csv").open("w") as plays:
        shown, played = csv.writer(lists), csv.writer(plays)
        shown.writerow(["request id", "user id", "item id", "position", "clicked", "device", "timestamp"])
        played.writerow(["user id", "item id", "event", "timestamp"])
        for row in range(rows):
            if row % 10 == 0:
                user, start = f"user-{rng.randrange(USERS)}", int(now - rng.random() * YEAR_S)
            item, clicked = f"item-{rng.randrange(ITEMS)}", int(rng.random() < 0.1)
            shown.writerow([row // 10, user, item, row % 10, clicked, "phone", start])
            played.writerow([user, item, "play", start - 200 * (row % 10)])


def measured(*arguments):
    start, process, peak = time.perf_counter(), psutil.Popen([SHELFWISE, *map(str, arguments)], stdout=DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0
    return f"{time.perf_counter() - start:.1f} s in {peak / MEGABYTE:.0f} MiB"


def main(*, rows: int = 100_000, seed: int = 1):
    for count in (rows, 10 * rows):
        with tempfile.TemporaryDirectory() as scratch:
            write_tables(Path(scratch), count, seed)
            for name in ("lists", "plays"):
                (folder := Path(scratch, name)).mkdir()
                with closing(Service(folder)) as service:
                    worker = service.worker(CONFIG).ready()
                    load_catalogue(worker, Workload(ITEMS, USERS, seed))
                    options, before = (folder.with_suffix(".csv"), "--template", "search"), memory(worker)
                    checked = measured("validate", *options, "--config", worker.arguments[3])
                    loaded = measured("import", *options, "--url", worker.url)
                    grown = (memory(worker) - before) / MEGABYTE
                    print(
                        f"{count:,} rows of {name}: validate {checked}, import {loaded}, worker +{grown:.0f} MiB",
                        flush=True,
                    )


if __name__ == "__main__":
    cyclopts.run(main)
