"""Events and ranks a second, through HTTP and through Kafka, beside a stock Faust agent. Run it with `make bench`.

Each figure is for one real worker process, with default settings and durability on.
"""

import asyncio
import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import cyclopts
import numpy as np
import psutil
import uvloop
from aiokafka import AIOKafkaProducer
from harness import Broker, Service, eventually
from workload import CONFIG, Workload

PARTITIONS = 8


class Bench:
    def __init__(self, service, workload, results):
        self.service, self.workload, self.results = service, workload, results
        self.mode = "Kafka" if service.broker else "embedded"
        self.worker = service.worker(CONFIG, PARTITIONS).ready()
        self.process = psutil.Process(self.worker.process.pid)

    @contextmanager
    def measuring(self, work, count):
        wall, cpu = time.perf_counter(), sum(self.process.cpu_times()[:2])
        yield
        wall, cpu = time.perf_counter() - wall, sum(self.process.cpu_times()[:2]) - cpu
        self.results.add(f"{work}, {self.mode}", count, wall, cpu)

    def received(self):
        return self.worker.stats()["ledger"]["received"]

    def post_all(self, path, bodies, at_once):
        async def post():
            queue = iter(bodies)
            async with aiohttp.ClientSession(self.worker.url) as session:

                async def keep_posting():
                    for body in queue:
                        async with session.post(path, data=body) as response:
                            assert response.status == 200, await response.text()
                            await response.read()

                await asyncio.gather(*(keep_posting() for _ in range(at_once)))

        uvloop.run(post())

    def produce(self, records):
        """While the worker is frozen, so that the producer does not compete with it for the processor."""

        async def send():
            async with AIOKafkaProducer(bootstrap_servers=self.service.broker.address, linger_ms=20) as producer:
                for topic, value in records:
                    await producer.send(self.service.topic(topic), value)

        self.process.send_signal(signal.SIGSTOP)
        uvloop.run(send())
        self.process.send_signal(signal.SIGCONT)

    def events_over_http(self, work, events):
        bodies = [b"[%b]" % b",".join(events[at : at + 500]) for at in range(0, len(events), 500)]
        goal = self.received() + len(events)
        with self.measuring(work, len(events)):
            self.post_all("/v1/events", bodies, at_once=4)
            eventually(lambda: self.received() >= goal, 600, pause=0.05)

    def requests_over_http(self, kind, requests):
        with self.measuring(f"{kind}s over HTTP", len(requests)):
            self.post_all(f"/v1/{kind}", requests, at_once=32)
            self.worker.publish([{"type": "user", "user": "last"}])  # the decisions are learned too

    def events_over_topics(self, events):
        goal = self.received() + len(events)
        self.produce(events)
        with self.measuring("events over topics", len(events)):
            eventually(lambda: self.received() >= goal, 600, pause=0.05)

    def ranks_over_topics(self, requests):
        responses = self.service.consumer("responses")
        self.produce(("requests", request) for request in requests)
        with self.measuring("ranks over topics", len(requests)):
            answered = lambda: sum(responses.end_offsets(list(responses.assignment())).values())  # noqa: E731
            eventually(lambda: answered() >= len(requests), 600, pause=0.05)
        responses.close()

    def stock_faust(self, count):
        topics = [self.service.topic(name) for name in ("impressions", "interactions")]
        command = [sys.executable, Path(__file__).with_name("stock_faust.py"), self.service.broker.address, str(count)]
        wall, cpu = map(float, subprocess.run([*command, *topics], capture_output=True, check=True).stdout.split())
        self.results.add("events, stock Faust agent that does nothing", count, wall, cpu)

    def click_to_posterior(self, clicks=40):
        delays = []
        for number in range(clicks):
            shelf = self.worker.rank("search", user=f"user-{number}", candidates=["item-1", "item-2"])
            click = {"type": "interaction", "action": "click", "item": "item-1", "decision": shelf["decision"]}
            before, start = self.worker.weights("search"), time.perf_counter()
            self.worker.publish([click], wait=False)
            eventually(lambda before=before: self.worker.weights("search") != before, pause=0.005)
            delays.append(1000 * (time.perf_counter() - start))
        self.results.note(
            f"click to changed posterior, {self.mode}", f"{np.median(delays):.0f} ms, {max(delays):.0f} at worst"
        )


class Results:
    def __init__(self, as_json):
        self._as_json = as_json
        if not as_json:
            print(f"{'work':46}{'per second':>12}{'per CPU-second':>16}")

    def add(self, work, count, wall, cpu):
        if self._as_json:
            print(json.dumps({"work": work, "per_second": count / wall, "per_cpu_second": count / cpu}), flush=True)
        else:
            print(f"{work:46}{count / wall:12,.0f}{count / cpu:16,.0f}", flush=True)

    def note(self, work, text):
        print(json.dumps({"work": work, "note": text}) if self._as_json else f"{work:46}  {text}", flush=True)


def main(
    *,
    items: int = 100_000,
    users: int = 20_000,
    events: int = 200_000,
    ranks: int = 10_000,
    seed: int = 1,
    json: bool = False,
):
    results = Results(json)
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch)).start()
        try:
            for service in (Service(Path(scratch), broker.ready()), Service(Path(scratch))):
                workload = Workload(items, users, seed)
                try:
                    bench = Bench(service, workload, results)
                    bench.events_over_http("items over HTTP", workload.catalogue())
                    bench.events_over_http("events over HTTP", [event for _, event in workload.feedback(events)])
                    if service.broker:
                        bench.events_over_topics(workload.feedback(events))
                        bench.stock_faust(events)
                        bench.ranks_over_topics(workload.requests(ranks))
                    bench.requests_over_http("rank", workload.requests(ranks))
                    bench.requests_over_http("page", workload.pages(ranks // 5))
                    bench.click_to_posterior()
                finally:
                    service.close()
        finally:
            broker.kill()


if __name__ == "__main__":
    cyclopts.run(main)
