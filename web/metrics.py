"""Prometheus metrics. Every label takes its values from the configuration or from a fixed list."""

from collections.abc import Iterator
from typing import Any, get_args

import msgspec
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..schemas.answers import Shelf
from ..schemas.operations import AlarmName
from ..schemas.requests import REQUEST_TYPES
from ..streams.monitor import Monitor
from ..streams.worker import Worker

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0)


class Metrics(Collector):
    def __init__(self, worker: Worker, monitor: Monitor) -> None:
        self._worker, self._monitor, self._registry = worker, monitor, CollectorRegistry()
        own: dict[str, Any] = {"namespace": "shelfwise", "registry": self._registry}
        seconds = Histogram("answer_seconds", "Time to answer, on this worker.", ["kind"], buckets=_BUCKETS_S, **own)
        self._seconds = {kind: seconds.labels(kind) for kind in REQUEST_TYPES}
        self._degraded = Counter("degraded_answers", "Answers of this worker that lacked the user's history.", **own)
        self._unlogged = Counter(
            "unlogged_answers", "Answers of this worker whose decisions were not durable in time.", **own
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)
        worker.on_answer = self._count

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield _family("ready", "Whether this worker should get traffic.", {(): self._worker.unready() is None})
        if not self._worker.tables_loaded.is_set():
            return
        now, model = self._monitor.overview(), self._worker.model
        ledger, templates = (
            msgspec.structs.asdict(now.stats.ledger),
            {name: now.stats.templates[name] for name in model.config.templates},
        )
        waiting, received, firing = (
            ledger.pop("waiting"),
            ledger.pop("received"),
            {(one.alarm, one.template or "") for one in now.alarms},
        )
        alarms = [(name, one) for name in get_args(AlarmName) for one in (templates if name == "reward_drop" else [""])]
        live, evictions = self._worker.tables.total().live, msgspec.structs.asdict(now.stats.evictions)
        yield _family("events_received_total", "Events, in the whole service.", {(): received})
        yield _family("events_total", "Events by their final state, in the whole service.", ledger, "state")
        yield _family("events_waiting", "Events that came before their decision.", {(): waiting})
        yield _family("evictions_total", "What a memory budget dropped early.", evictions, "of")
        for name, text in (
            ("served", "Shelves served"),
            ("seen", "Items seen"),
            ("successes", "Items with a positive reward"),
        ):
            counts = {one: getattr(live[one], name) if one in live else 0 for one in templates}
            # A negative action takes a success back, and a counter that falls would be read as a restart.
            yield _family(name + "_total" * (name != "successes"), f"{text}, but for imports.", counts, "template")
        yield _family(
            "reward", "The sum of all rewards.", {name: one.reward for name, one in templates.items()}, "template"
        )
        yield _family(
            "seed_consistency",
            "Seeds that were the likeliest.",
            {name: one.consistency for name, one in now.stats.seeds.items()},
            "template",
        )
        yield _family(
            "lag_seconds",
            "The wait of the oldest event not yet learned.",
            {one.source: one.seconds for one in now.lags},
            "source",
        )
        yield _family("alarm", "Whether it is raised.", {key: key in firing for key in alarms}, "alarm", "template")
        yield _family("paused", "Whether learning is paused.", {(): now.controls.paused_since is not None})
        yield _family("shards", "Shards that this worker holds.", {(): len(self._worker.learner.shards())})
        yield _family("catalogue_items", "Items in the catalogue.", {(): model.catalogue.size})

    def _count(self, kind: str, seconds: float, shelves: list[Shelf]) -> None:
        self._seconds[kind].observe(seconds)
        if shelves and shelves[0].degraded:
            self._degraded.inc()
        if shelves and not shelves[0].logged:
            self._unlogged.inc()


def _family(name: str, text: str, values: dict[Any, Any], *labels: str) -> Metric:
    family = (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
        f"shelfwise_{name}", text, labels=labels
    )
    for key, value in values.items():
        family.add_metric([key] if isinstance(key, str) else key, float(value))
    return family
