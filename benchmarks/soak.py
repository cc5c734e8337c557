"""Memory and disk under users who each come once, with every retention cut to seconds."""

import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import cyclopts
import psutil
from harness import Broker, Service
from shop import action, ids, impression, records

CONFIG = """
item_fields = { genre = "category" }
templates.home = { reward_window = "5s" }
retention = { idle_users = "15s", logs = "15s" }
memory = { remembered_ids = 10_000 }
"""
PROMPT_BROKER = [
    "log.retention.check.interval.ms=1000",
    "log.cleaner.backoff.ms=500",
    "log.segment.delete.delay.ms=500",
]
MEGABYTE = 1024 * 1024


def disk(folder, pattern):
    total = 0
    for path in folder.glob(pattern):
        try:
            total += path.stat().st_size
        except FileNotFoundError:
            continue
    return total


def visit(worker, user):
    shelf = worker.rank("home", user=user)
    play = action("play", ids(shelf)[0], shelf["decision"], user, id=1)
    worker.publish([impression(shelf["decision"], user), play], wait=False)


def main(*, seconds: int = 180, visits_per_second: int = 50):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        broker = Broker(folder, PROMPT_BROKER).start()
        try:
            with closing(Service(folder)) as alone, closing(Service(folder, broker.ready())) as on_kafka:
                workers = {
                    alone.worker(CONFIG): "data/*",
                    on_kafka.worker(CONFIG): f"kafka/log/{on_kafka.prefix}*/*.log",
                }
                for worker in workers:
                    worker.ready().publish(records())
                print("   users  embedded: MiB in memory, on disk   Kafka: in memory, on disk")
                start = time.monotonic()
                for number in count(1):
                    for worker in workers:
                        visit(worker, f"visitor-{number}")
                    time.sleep(max(0.0, start + number / visits_per_second - time.monotonic()))
                    if number % (20 * visits_per_second) == 0:
                        sizes = [
                            size / MEGABYTE
                            for worker, files in workers.items()
                            for size in (psutil.Process(worker.process.pid).memory_info().rss, disk(folder, files))
                        ]
                        print(f"{number:8}" + "".join(f"{size:15.1f}" for size in sizes), flush=True)
                    if number >= seconds * visits_per_second:
                        break
        finally:
            broker.kill()


if __name__ == "__main__":
    cyclopts.run(main)
