"""Puts load on real workers, and reads what it cost them."""

import asyncio
import signal
import time
from contextlib import closing, contextmanager
from typing import NamedTuple

import aiohttp
import psutil
import uvloop
from aiokafka import AIOKafkaProducer
from harness import Service, eventually
from workload import CONFIG, Workload

PARTITIONS, ITEMS, USERS, WARM_UP_EVENTS, ROUNDS = 8, 100_000, 20_000, 100_000, 3


class Rate(NamedTuple):
    per_second: float
    per_cpu_second: float


def rate(count, work, *workers):
    """Of `count` operations that `work` brings about, with the processor time of all the workers' threads."""

    def spent():
        return sum(sum(psutil.Process(one.process.pid).cpu_times()[:2]) for one in workers)

    wall, cpu = time.perf_counter(), spent()
    work()
    return Rate(count / (time.perf_counter() - wall), count / (spent() - cpu))


def post_all(url, bodies, at_once):
    async def post():
        queue = iter(bodies)
        async with aiohttp.ClientSession() as session:

            async def keep_posting():
                for body in queue:
                    async with session.post(url, data=body) as response:
                        assert response.status == 200, await response.text()
                        await response.read()

            await asyncio.gather(*(keep_posting() for _ in range(at_once)))

    uvloop.run(post())


def received(worker):
    """It counts the events that a durable checkpoint holds."""
    return worker.stats()["ledger"]["received"]


def until_received(worker, count):
    eventually(lambda: received(worker) >= count, 900, pause=0.1)


def post_events(worker, events):
    goal = received(worker) + len(events)
    bodies = [b"[%b]" % b",".join(events[at : at + 500]) for at in range(0, len(events), 500)]
    post_all(worker.url + "/v1/events", bodies, at_once=4)
    until_received(worker, goal)


def queue_up(service, records):
    """While the workers are frozen, so that they find all of it waiting. It must take less than their session."""

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=service.broker.address, linger_ms=20) as producer:
            for topic, value in records:
                await producer.send(service.topic(topic), value)

    for worker in service.workers:
        worker.process.send_signal(signal.SIGSTOP)
    uvloop.run(send())
    for worker in service.workers:
        worker.process.send_signal(signal.SIGCONT)


@contextmanager
def warm_service(folder, broker, seed, workers=1, config=CONFIG):
    """With default settings, a catalogue, and some history for each user. Yields it and its workload."""
    workload = Workload(ITEMS, USERS, seed)
    with closing(Service(folder, broker)) as service:
        first, *others = [service.worker(config, PARTITIONS).ready() for _ in range(workers)]
        for worker in (first, *others):
            eventually(lambda worker=worker: len(worker.ok("GET", "/v1/status")["workers"]) == workers)
            worker.ready()
        post_events(first, workload.catalogue())
        post_events(first, [event for _, event in workload.feedback(WARM_UP_EVENTS)])
        yield service, workload
