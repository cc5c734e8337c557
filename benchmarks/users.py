"""The memory that a million light users add to a worker, beside the figure that Metarank publishes."""

from contextlib import closing

import report
from harness import Service, run_command
from sizing import light_histories, memory, write_backup
from workload import CONFIG

USERS, METARANK_GIB = 1_000_000, 0.8


def measure(folder, _broker, seed):
    write_backup(folder / "backup", light_histories(USERS, [f"item-{number}" for number in range(100_000)], seed))
    with closing(Service(folder)) as service:
        empty = memory(worker := service.worker(CONFIG).ready())
        run_command("restore", folder / "backup", "--url", worker.url)
        loaded = memory(worker)
        worker.stop()
        added = [(size - empty) / 2**30 for size in (memory(worker.start().ready()), loaded)]
    report.compared("GiB for a million light users, against Metarank's own figure", added[0], METARANK_GIB, at_most=0.5)
    report.figure("  straight after loading them, before a restart", added[1])
    report.figure("  the worker itself", empty / 2**30)
