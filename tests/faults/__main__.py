import tempfile
from pathlib import Path

import cyclopts

from .suite import run


def main(*, count: int = 64, seed: int = 2):
    folder = Path(tempfile.mkdtemp(prefix="shelfwise-faults-"))
    print(f"Logs are in {folder}", flush=True)
    print(run(folder, count, seed))


cyclopts.run(main)
