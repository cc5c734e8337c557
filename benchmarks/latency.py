"""How long a rank takes while a backlog of events drains, and a click takes to change another worker's ranking."""

import asyncio
import itertools
import json
import time
from contextlib import asynccontextmanager

import aiohttp
import numpy as np
import report
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from driving import post_events, queue_up, received, warm_service
from shelfwise.models.decision import route_of
from workload import CONFIG

RANKS, RANKS_PER_S, BACKLOG = 1500, 100, 300_000
CLICKS, CLICKS_PER_S, EVENTS_PER_S = 400, 10, 2000
BY_POPULARITY = '[templates.chart]\nsources = ["popular"]\npolicy = "round_robin"\nexplore = 0\n'


async def _on_schedule(calls, per_second):
    """The seconds that each took. One starts on time whether or not the last has ended."""

    async def timed(call):
        start = time.perf_counter()
        await call
        return time.perf_counter() - start

    tasks, start = [], time.perf_counter()
    for number, call in enumerate(calls):
        await asyncio.sleep(max(0.0, start + number / per_second - time.perf_counter()))
        tasks.append(asyncio.create_task(timed(call)))
    return np.array(await asyncio.gather(*tasks))


async def _post(session, url, body):
    async with session.post(url, data=body) as response:
        assert response.status == 200, await response.text()
        return await response.read()


@asynccontextmanager
async def _over_http(service):
    async with aiohttp.ClientSession() as session:
        yield lambda body: _post(session, service.workers[0].url + "/v1/rank", body)


@asynccontextmanager
async def _over_topics(service):
    servers, waiting = {"bootstrap_servers": service.broker.address}, {}
    async with (
        AIOKafkaProducer(**servers) as producer,
        AIOKafkaConsumer(service.topic("responses"), **servers) as reader,
    ):

        async def listen():
            async for message in reader:
                waiting.pop(int(message.key)).set_result(None)

        async def ask(body):
            answered = waiting[json.loads(body)["id"]] = asyncio.Future()
            await producer.send(service.topic("requests"), body)
            await answered

        await reader.seek_to_end()
        listening = asyncio.create_task(listen())
        yield ask
        listening.cancel()


def _rank_ms(way, service, requests):
    async def run():
        async with way(service) as ask:
            await _on_schedule(map(ask, requests[:50]), RANKS_PER_S)  # connections open
            return await _on_schedule(map(ask, requests[50:]), RANKS_PER_S)

    return 1000 * uvloop.run(run())


def _under_backlog(folder, broker, seed, name, way):
    with warm_service(folder, broker, seed) as (service, workload):
        _rank_ms(way, service, workload.requests(RANKS // 3))  # the broker's code is compiled as it runs
        idle, requests = _rank_ms(way, service, workload.requests(RANKS)), workload.requests(RANKS)
        before = received(*service.workers)
        queue_up(service, workload.feedback(BACKLOG))
        busy, drained = _rank_ms(way, service, requests), received(*service.workers) - before
    assert drained < BACKLOG, "the backlog must outlast the ranks"
    report.compared(
        f"p99 ms of a rank {name} in a backlog, against idle", *np.percentile([busy, idle], 99, axis=1), at_most=3
    )
    report.compared("  the median", np.median(busy), np.median(idle))
    report.figure("  events a second meanwhile", drained * RANKS_PER_S / RANKS)


async def _clicks(first, second, users, traffic):
    """Each lifts the older of two new items, which a visitor with no id on the other worker then gets first."""

    async def top(number):
        request = {"template": "chart", "where": {"artist": f"pair-{number}"}, "size": 2}
        return json.loads(await _post(session, second.url + "/v1/rank", json.dumps(request)))["items"][0]["item"]

    async def click(number, user, item):
        event = {"type": "interaction", "action": "click", "user": user, "item": item}
        await _post(session, first.url + "/v1/events", json.dumps(event))
        while await top(number) != item:  # noqa: ASYNC110 - it is another process that changes
            await asyncio.sleep(0.02)

    async with aiohttp.ClientSession() as session:
        behind = [f"pair-{number}-{int((await top(number)).endswith('0'))}" for number in range(CLICKS)]
        bodies = (b"[%b]" % b",".join(traffic[at : at + 100]) for at in range(0, len(traffic), 100))
        others = _on_schedule((_post(session, first.url + "/v1/events", body) for body in bodies), EVENTS_PER_S / 100)
        return (await asyncio.gather(_on_schedule(map(click, range(CLICKS), users, behind), CLICKS_PER_S), others))[0]


def _click_to_ranking(folder, broker, seed):
    with warm_service(folder, broker, seed, workers=2, config=CONFIG + BY_POPULARITY) as (service, workload):
        pairs = [
            {"type": "item", "item": f"pair-{number}-{nth}", "fields": {"artist": f"pair-{number}"}}
            for number in range(CLICKS)
            for nth in (0, 1)
        ]
        post_events(service.workers[1], [json.dumps(event).encode() for event in pairs])
        own, other = (set(one["shards"]) for one in service.workers[0].ok("GET", "/v1/status")["workers"])
        users = (user for n in itertools.count() if route_of(user := f"clicker-{n}") % len(own | other) in own)
        traffic = [event for _, event in workload.feedback(EVENTS_PER_S * CLICKS // CLICKS_PER_S)]
        seconds = uvloop.run(_clicks(*service.workers, users, traffic))
    report.compared(
        "p99 seconds from a click to another worker's ranking, against 1", np.percentile(seconds, 99), 1, at_most=1
    )
    report.figure("  the median", np.median(seconds))


def measure(folder, broker, seed):
    _under_backlog(folder, broker, seed, "over HTTP", _over_http)
    _under_backlog(folder, broker, seed, "over topics", _over_topics)
    _click_to_ranking(folder, broker, seed)
