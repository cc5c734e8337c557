"""Commands that run until they are stopped. Heavy imports wait for their command, so that `--help` is quick."""

import asyncio
import logging
import os
import signal
import sys
from pathlib import Path

import uvloop

from ..schemas.config_file import load_config
from ..schemas.errors import InvalidInput
from .logs import start_logging
from .output import DEFAULT_CONFIG, DEFAULT_PORT, ConfigFile, Flag

log = logging.getLogger("shelfwise")


def stop_signal() -> asyncio.Task[bool]:
    """Finishes at Ctrl-C or SIGTERM."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return asyncio.create_task(stop.wait())


def serve(
    *,
    config: ConfigFile = DEFAULT_CONFIG,
    port: int = DEFAULT_PORT,
    host: str = "127.0.0.1",
    data: Path | None = None,
    broker: str | None = None,
    advertise: str | None = None,
    log_json: Flag = False,
) -> None:
    """Run one worker, embedded or on Kafka.

    Parameters
    ----------
    port
        The HTTP port.
    host
        The address to listen on. Any but loopback needs SHELFWISE_TOKEN and SHELFWISE_ADMIN_TOKEN.
    data
        Run with no broker, and keep everything in this folder.
    broker
        Run on Kafka: HOST:PORT, or several with commas.
    advertise
        The URL at which other workers reach this one, if it is not its own host name and port.
    log_json
        Write the log as JSON, one object to a line.
    """
    if (data is None) == (broker is None):
        raise InvalidInput("give either --data DIR, to run embedded, or --broker HOST:PORT, to run on Kafka")
    settings = load_config(config)
    from ..web.access import ADMIN_TOKEN, TOKEN, Access

    access = Access(os.environ.get(TOKEN), os.environ.get(ADMIN_TOKEN))
    access.check_binding(host)
    from ..models.model import Model
    from ..streams.embedded import embedded_worker
    from ..streams.kafka.cluster import kafka_worker
    from ..web.server import listen, serving, until_failure, url_of

    model, listener = Model(settings), listen(host, port)
    start_logging(logging.INFO, log_json)

    async def run() -> None:
        url = advertise or url_of(listener)
        starting = embedded_worker(model, data) if data else kafka_worker(model, broker or "", url, access.token)
        async with serving(starting, listener, access) as worker:
            log.info("listening on %s", url_of(listener))
            await until_failure(worker, stop_signal())

    uvloop.run(run())


def broker(*, data: Path, port: int = 9092, override: list[str] | None = None) -> None:
    """Run a local Apache Kafka for development, in the foreground. It needs Java 17 and, once, Maven.

    Parameters
    ----------
    data
        The folder for its topics.
    port
        Its port on 127.0.0.1.
    override
        A broker setting, as NAME=VALUE. It may be given several times.
    """
    from ..streams.kafka.local_broker import broker_command

    command = broker_command(port, data, override or [])
    print(f"Starting Kafka on 127.0.0.1:{port}", file=sys.stderr, flush=True)
    os.execv(command[0], command)
