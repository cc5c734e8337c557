"""Watches the service from one worker: it samples the totals, raises alarms, and keeps a day of history in memory."""

import asyncio
import importlib
import logging
import time
from collections import deque
from itertools import pairwise

from ..models.alarms import Alarms, Sample
from ..schemas.operations import Lag, Overview, Timeline, WorkerShards
from .worker import Worker

log = logging.getLogger(__name__)

_SAMPLE_S, _MINUTE_S, _MINUTES = 1.0, 60.0, 1440
_POINTS = 90
_SEEN_BEFORE_WATCHING = 1000


class Monitor:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._alarms = Alarms()
        self._minutes: deque[Sample] = deque(maxlen=_MINUTES)
        self._unread_since: dict[str, float] = {}
        worker.spawn(self._watch())

    def lags(self) -> list[Lag]:
        worker, now = self._worker, time.time()
        lags = []
        for shard, progress in enumerate(worker.tables.progress):
            marks = worker.written[shard]
            while marks and marks[0][0] < progress.offset:
                marks.popleft()
            lags.append(Lag(f"journal[{shard}]", now - marks[0][1] if marks else 0.0))
        through = worker.intake_through()
        # An input that has not been read to its end since it was assigned has no time yet.
        self._unread_since = {name: self._unread_since.get(name, now) for name, at in through.items() if not at}
        inputs = sorted(
            (name.partition("#")[0], at or self._unread_since[name]) for name, at in through.items() if name != "http"
        )
        return lags + [Lag(name, max(0.0, now - at)) for name, at in inputs]

    def overview(self) -> Overview:
        worker, alarms = self._worker, self._alarms
        worker.require_tables()
        if not alarms.samples:
            self._sample()
        now, earlier, (unjoined, feedback) = alarms.samples[-1], alarms.earlier(), alarms.unjoined()
        owners = [worker.peers.owners.get(shard) for shard in range(worker.store.partitions)]
        return Overview(
            status=worker.unready() or ("ready" if worker.learner.caught_up else "degraded"),
            alarms=list(alarms.active.values()),
            controls=worker.tables.total().controls,
            events_per_second=now.since(earlier, "received") / max(_SAMPLE_S, now.time - earlier.time),
            join_rate=max(0.0, 1 - unjoined / feedback) if feedback else None,
            lags=self.lags(),
            workers=[
                WorkerShards(one, [at for at, its in enumerate(owners) if its == one])
                for one in dict.fromkeys([None, *owners])
            ],
            stats=worker.tables.stats(),
            scorers=worker.model.scoring.status(),
            pages=list(worker.model.config.all_pages),
        )

    def timeline(self, seconds: float) -> Timeline:
        fine, start = self._alarms.samples, time.time() - seconds
        samples = [
            one for one in (*(one for one in self._minutes if one.time < fine[0].time), *fine) if one.time >= start
        ]
        step_s, kept = (samples[-1].time - samples[0].time) / _POINTS if samples else 0, list[Sample]()
        for sample in samples:
            if not kept or sample.time - kept[-1].time >= step_s:
                kept.append(sample)
        steps, templates = list(pairwise(kept)), self._worker.model.config.templates

        def by_template(name: str) -> dict[str, list[float]]:
            return {one: [after.since(before, name, one) for before, after in steps] for one in templates}

        rates = [after.since(before, "received") / max(1e-3, after.time - before.time) for before, after in steps]
        return Timeline([after.time for _, after in steps], rates, by_template("seen"), by_template("reward"))

    async def _watch(self) -> None:
        await self._worker.tables_loaded.wait()
        while True:
            sample = self._sample()
            if (
                not self._alarms.new_detector
                and sum(one.seen for one in sample.traffic.values()) >= _SEEN_BEFORE_WATCHING
            ):
                self._alarms.new_detector = (await asyncio.to_thread(importlib.import_module, "river.drift")).ADWIN
            await asyncio.sleep(_SAMPLE_S)

    def _sample(self) -> Sample:
        total, before = self._worker.tables.total(), self._alarms.active
        traffic = {name: one for name, one in total.live.items() if name in self._worker.model.config.templates}
        sample = Sample(
            time.time(), total.ledger, traffic, total.controls.paused_since, max(one.seconds for one in self.lags())
        )
        self._alarms.observe(sample)
        if not self._minutes or sample.time - self._minutes[-1].time >= _MINUTE_S:
            self._minutes.append(sample)
        for key in before.keys() ^ self._alarms.active.keys():
            fields, subject = {"alarm": key[0], "template": key[1]}, " of ".join(filter(None, key))
            if key in before:
                log.info("the alarm %s has cleared", subject, extra=fields)
            else:
                log.warning("alarm %s: %s", subject, self._alarms.active[key].message, extra=fields)
        return sample
