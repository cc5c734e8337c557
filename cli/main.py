"""The entry point."""

import atexit
import gc
import sys
from importlib.metadata import version

from cyclopts import App, Parameter

from ..client.errors import ServiceError
from ..schemas.errors import InvalidInput
from ..streams.checkpoint import IncompatibleStore
from ..streams.kafka.local_broker import BrokerUnavailable
from . import audience, controls, demo, evaluate, evidence, files, operations, service, simulate, start, studies, train
from .logs import explain_waits

app = App(
    name="shelfwise",
    help="A recommender that fills a home page with shelves and learns from each click.",
    default_parameter=Parameter(negative=""),
    version=lambda: version("shelfwise"),
)
app.command(demo.demo)
app.command(start.init)
app.command(service.serve)
app.command(service.broker)
app.command(files.validate)
app.command(files.import_files, name="import")
app.command(files.replay)
app.command(evaluate.evaluate)
app.command(evidence.show_report, name="report")
app.command(evidence.export)
app.command(train.train)
app.command(studies.features)
app.command(studies.compare)
app.command(audience.audience)
app.command(studies.score)
app.command(simulate.simulate)
app.command(start.schema)
app.command(controls.status)
app.command(controls.pause)
app.command(controls.resume)
app.command(controls.undo)
app.command(operations.topics)
app.command(operations.backup)
app.command(operations.restore)


def main() -> None:
    atexit.register(gc.freeze)  # the last collections would take half a second
    explain_waits()
    try:
        app()
    except (InvalidInput, IncompatibleStore, ServiceError, BrokerUnavailable) as error:
        sys.exit(f"shelfwise: {error}")
