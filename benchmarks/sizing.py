"""What a worker, an item, a user and an open decision cost, and how long a cluster takes to recover."""

import random
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cyclopts
import psutil
from harness import Broker, Service, run_command
from shelfwise.models import history
from shelfwise.models.keys import keys_of
from shelfwise.streams.backup import MAGIC, Part, frame, grouped
from shelfwise.streams.checkpoint import HISTORY
from workload import CONFIG, Workload

PARTITIONS, MEGABYTE = 8, 1024 * 1024


def light_histories(users, items, seed):
    """Of users who each saw 2 lists of 10 and clicked 4 items."""
    rng, keys, now = random.Random(seed), keys_of(items), time.time()
    histories = {}
    for user in range(users):
        packed = b""
        for start in (rng.randrange(len(items) - 10) for _ in range(2)):
            packed = history.with_seen(packed, keys[start : start + 10].tobytes(), now)
            for key in keys[start : start + 2].tolist():
                packed = history.with_interaction(packed, key, now, 1.0)
        histories[f"user-{user}"] = packed
    return histories


def write_backup(path, histories, tables=None):
    groups = grouped({HISTORY: histories, **(tables or {})})
    parts = [Part("sizing", number, 0, records) for number, records in enumerate(groups)]
    parts[-1].last = True
    path.write_bytes(MAGIC + b"".join(map(frame, parts)))


def load_catalogue(worker, workload):
    events = workload.catalogue()
    for start in range(0, len(events), 5000):
        worker.publish(b"[%b]" % b",".join(events[start : start + 5000]))


def memory(worker):
    return psutil.Process(worker.process.pid).memory_info().rss


def costs(folder, workload, backup, counts):
    """Each is the growth of one embedded worker and of its data folder, read after a restart."""

    def sizes():
        time.sleep(6)  # until the journal is trimmed
        worker.stop()
        state = (folder / "data" / "state.sqlite").stat().st_size
        return memory(worker.start().ready()), state

    def serve():
        for request in workload.requests(counts["open decision"]):
            worker.ok("POST", "/v1/rank", request)

    stages = {
        "item": lambda: load_catalogue(worker, workload),
        "user": lambda: run_command("restore", backup, "--url", worker.url, "--merge"),
        "open decision": serve,
    }
    with closing(Service(folder)) as service:
        worker = service.worker(CONFIG).ready()
        before = sizes()
        print(f"an empty embedded worker: {before[0] / MEGABYTE:.0f} MiB")
        for name, stage in stages.items():
            stage()
            after = sizes()
            in_memory, on_disk = ((new - old) / counts[name] for old, new in zip(before, after, strict=True))
            print(
                f"one {name} of {counts[name]:,}: {in_memory:,.0f} bytes in memory, {on_disk:,.0f} on disk", flush=True
            )
            before = after


def watch(worker, event, users):
    """Asks for random users until 200 answers in a row have their history."""
    start = last_degraded = time.perf_counter()
    rng, whole, slowest = random.Random(0), 0, 0.0
    while whole < 200:
        asked = time.perf_counter()
        degraded = worker.rank("for_you", user=f"user-{rng.randrange(users)}")["degraded"]
        slowest = max(slowest, time.perf_counter() - asked)
        whole, last_degraded = (0, time.perf_counter()) if degraded else (whole + 1, last_degraded)
        time.sleep(0.02)
    print(
        f"{event}: no degraded answer after {last_degraded - start:.1f} s; slowest answer {slowest:.2f} s", flush=True
    )


def recovery(folder, workload, backup, users):
    broker = Broker(folder).start()
    try:
        with closing(Service(folder, broker.ready())) as service:
            first = service.worker(CONFIG, PARTITIONS).ready()
            print(f"an empty worker on Kafka: {memory(first) / MEGABYTE:.0f} MiB")
            run_command("restore", backup, "--url", first.url)
            load_catalogue(first, workload)
            second = service.worker(CONFIG, PARTITIONS).ready()
            first.ready()
            second.kill()
            watch(first, "kill -9 of one of two workers", users)
            second.start().ready().process.terminate()
            watch(first, "SIGTERM of one of two workers", users)
            first.stop()
            start = time.perf_counter()
            first.start().ready()
            print(f"a lone worker from nothing to ready: {time.perf_counter() - start:.1f} s")
    finally:
        broker.kill()


def main(*, users: int = 1_000_000, items: int = 100_000, decisions: int = 20_000, seed: int = 11):
    with tempfile.TemporaryDirectory() as scratch:
        folder, workload = Path(scratch), Workload(items, users, seed)
        write_backup(folder / "backup", light_histories(users, [f"item-{n}" for n in range(items)], seed))
        costs(folder, workload, folder / "backup", {"item": items, "user": users, "open decision": decisions})
        recovery(folder, workload, folder / "backup", users)


if __name__ == "__main__":
    cyclopts.run(main)
