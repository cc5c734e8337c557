"""Shelfwise beside its peers, in one run. Run it with `make bench`, on a machine that does nothing else."""

import importlib
import tempfile
from pathlib import Path
from typing import Literal, get_args

import cyclopts
import report
from harness import Broker
from threadpoolctl import threadpool_limits

Part = Literal["bandit", "learning", "serving", "latency", "users", "ranklens", "regret"]
_ON_KAFKA = ("learning", "serving", "latency")


def main(*parts: Part, seed: int = 11):
    """Without `parts`, all of them."""
    report.header()
    for part in parts or get_args(Part):
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            broker = Broker(Path(scratch)).start() if part in _ON_KAFKA else None
            try:
                importlib.import_module(part).measure(Path(scratch), broker and broker.ready(), seed)
            finally:
                broker and broker.kill()


if __name__ == "__main__":
    cyclopts.run(main)
