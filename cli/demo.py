"""The demo."""

import asyncio
import logging
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import uvloop
from cyclopts import Parameter, validators

from ..schemas.config_file import load_config
from ..schemas.errors import InvalidInput
from .logs import start_logging
from .output import DEFAULT_PORT, Json, Seed, report
from .service import stop_signal

_BAR_WIDTH = 30


def demo(
    *,
    port: int | None = None,
    rounds: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Run a generated music service with simulated listeners, and watch their click rate rise.

    Parameters
    ----------
    port
        The HTTP port. Without it, 8080 if that is free.
    rounds
        Stop after this many lines. Without it, the demo runs until Ctrl-C.
    seed
        For the catalogue and the listeners.
    """
    from ..client.http import HttpClient
    from ..models.model import Model
    from ..offline.simulator.demo import Demo, Round
    from ..offline.simulator.listeners import CONFIG
    from ..streams.embedded import embedded_worker
    from ..web.access import Access
    from ..web.server import listen, serving, until_failure, url_of

    try:
        listener = listen("127.0.0.1", DEFAULT_PORT if port is None else port)
    except InvalidInput:
        if port is not None:
            raise
        listener = listen("127.0.0.1", 0)
    url = url_of(listener)
    start_logging(logging.WARNING)

    def show(result: Round) -> None:
        if json:
            report(result, as_json=True)
        else:
            bar, top = "#" * round(_BAR_WIDTH * result.click_rate), "".join(result.last_page[:1])
            print(
                f"{result.pages:8}  {result.random_click_rate:6.1%}  {result.click_rate:9.1%}  {bar:{_BAR_WIDTH}}{top}"
            )
        sys.stdout.flush()

    async def run(folder: Path) -> None:
        starting = embedded_worker(Model(load_config(CONFIG)), folder)
        async with serving(starting, listener, Access(), is_demo=True) as worker, HttpClient(url) as client:
            await until_failure(worker, stop_signal(), asyncio.create_task(Demo(client, seed).run(rounds, show)))

    if not json:
        print(f"The dashboard is at {url}")
        print("The click rate of simulated listeners (pages with a play), from a cold start:\n")
        print(f"   pages  random  Shelfwise  {'':{_BAR_WIDTH}}top shelf of the last page")
    with tempfile.TemporaryDirectory(prefix="shelfwise-demo-") as folder:
        uvloop.run(run(Path(folder)))
