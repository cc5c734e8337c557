"""The clients, other people's producers, and the schemas of the topics."""

import asyncio
import http.server
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import jsonschema_rs
import numpy as np
import pytest
from harness import eventually, run_command
from shelfwise.client import AsyncClient, Client, Impression, Interaction, InvalidInput, Item, Refused, Unreachable
from shelfwise.schemas.topics import TOPICS, topic_schema
from shelfwise.streams.kafka.local_broker import free_port
from shop import CONFIG, action, listed, records, user, value


def settings(service, worker):
    return {"broker": service.broker.address, "prefix": service.prefix} if service.broker else {"url": worker.url}


def test_importing_it_loads_no_network_or_numerics():
    program = "import sys, shelfwise.client; print({'asyncio', 'aiohttp', 'aiokafka', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_each_of_many_callers_gets_their_own_answer_and_every_event_arrives(service):
    worker = service.worker(CONFIG).ready()

    def visit(number):
        shelf = client.rank("search", user=np.int64(number), candidates=np.array([f"only{number}"]))
        client.track(Impression(shelf.decision, number), action("play", shelf.items[0].item, shelf.decision, number))
        return shelf.items[0].item

    async def visit_pages():
        async with AsyncClient(**settings(service, worker)) as client:
            pages = await asyncio.gather(*(client.page(size=1, exclude=[f"jazz{number}"]) for number in range(5)))
            client.track(*(Impression(shelf.decision) for (shelf,) in pages))

    with Client(**settings(service, worker)) as client, ThreadPoolExecutor(8) as pool:
        assert client.publish([*records(), *(Item(f"more{number}") for number in range(2500))]).accepted == 2520
        assert list(pool.map(visit, range(100))) == [f"only{number}" for number in range(100)]
        with pytest.raises(Refused, match="did you mean 'search'"):
            client.rank("serch")
        with pytest.raises(InvalidInput, match="did you mean 'candidates'"):
            client.rank("search", canditates=[])
        with pytest.raises(InvalidInput, match="missing required field `item`"):
            client.track({"type": "interaction", "action": "play"})
    eventually(lambda: worker.stats()["ledger"]["applied"] == 2720)
    asyncio.run(visit_pages())
    expected = {"search": {"impressions": 100, "reward": 100}, "home": {"impressions": 25, "reward": 0}}
    eventually(lambda: worker.stats()["templates"] == expected)


def test_a_lost_answer_is_retried_and_counts_once_and_rejections_are_told(embedded):
    worker, rejected, calls = embedded.worker(CONFIG).ready(), [], []

    class LosesEveryOtherAnswer(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(body := self.rfile.read(int(self.headers["Content-Length"])))
            _, answer = worker.call("POST", "/v1/events?wait=true", body, {"Content-Type": "application/x-ndjson"})
            if len(calls) % 2 == 0:
                self.send_response(200), self.end_headers(), self.wfile.write(json.dumps(answer).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), LosesEveryOtherAnswer) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with Client(f"127.0.0.1:{proxy.server_port}", on_rejected=lambda _, reason: rejected.append(reason)) as client:
            client.track(*[Interaction("play", "a", "ann")] * 1500, Interaction("pley", "a", "ann"))
            eventually(lambda: rejected)
            receipt = client.publish([*[action("play", "a")] * 1001, action("pley", "a")])
        proxy.shutdown()
    assert (len(calls), len(rejected), receipt.accepted, receipt.rejected[0].index) == (8, 1, 1001, 1001)
    assert (worker.stats()["ledger"]["applied"], worker.stats()["ledger"]["duplicate"]) == (2501, 2501)


def test_tracked_events_outlast_an_outage_a_fork_and_the_end_of_the_program(embedded):
    worker = embedded.worker(CONFIG)
    program = f"""
import multiprocessing, os, sys
from shelfwise.client import Client, Interaction
client = Client("{worker.url}")
client.track(Interaction("play", "a", "parent"))
if (child := os.fork()) == 0:
    client.track(Interaction("play", "a", "a/../child"))
    sys.exit()
os.waitpid(child, 0)
multiprocessing.get_context("fork").Process(target=client.track, args=[Interaction("play", "a", "process")]).start()
again = Client("{worker.url}", on_rejected=lambda *_: again.track(Interaction("play", "a", "second try")))
again.track(Interaction("undeclared", "a", "second try"))
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)  # while the worker is still starting
    with Client(worker.url) as client:
        eventually(lambda: client.stats().ledger.applied == 4)
        client.erase("a/../child")
        client.publish([action("play", "a", user=name, time=1) for name in ("a/../child", "child")], wait=True)
        assert (client.stats().ledger.received, client.stats().ledger.late) == (7, 1)


@pytest.mark.parametrize("way", ["url", "broker"])
def test_a_service_that_stays_away_is_an_error_that_says_what_was_lost(way):
    client = Client(**{way: f"127.0.0.1:{free_port()}"}, timeout_s=0.3, patience_s=0.2)
    client.track(Interaction("play", "a", "ann"))
    with pytest.raises(Unreachable, match=r"127\.0\.0\.1"):
        client.page()
    with pytest.raises(Unreachable, match="1 tracked events were not sent"):
        client.close()


def test_confluent_kafka_and_kcat_give_the_same_totals_as_our_client(on_kafka, program):
    producers = ("ours", "confluent", "kcat")
    worker = on_kafka.worker(
        CONFIG + "".join(f'[templates.{name}]\nsources = ["request"]\n' for name in producers)
    ).ready()

    def events(name):
        lists = [listed(f"{name}{n}", ["jazz0", "rock0", "folk0"], f"user{n % 37}", template=name) for n in range(300)]
        return {
            "interactions": [action("play", "rock0", one["decision"], one["user"]) for one in lists[::3]],
            "impressions": lists,
        }

    with Client(**settings(on_kafka, worker)) as client:
        client.publish(event for some in events("ours").values() for event in some)
    producer = confluent_kafka.Producer({"bootstrap.servers": on_kafka.broker.address})
    for topic, some in events("confluent").items():
        for event in some:
            producer.produce(on_kafka.topic(topic), json.dumps(event), event["user"])
    assert producer.flush(30) == 0
    for topic, some in events("kcat").items():
        command = [program("kcat"), "-P", "-b", on_kafka.broker.address, "-t", on_kafka.topic(topic), "-K", "\t"]
        subprocess.run(
            command, input="".join(f"{one['decision']}\t{json.dumps(one)}\n" for one in some), text=True, check=True
        )
    eventually(lambda: worker.stats()["ledger"]["applied"] == 1200)
    assert [worker.stats()["templates"][name] for name in producers] == [{"impressions": 900, "reward": 100}] * 3


def test_the_records_of_every_topic_fit_its_schema(on_kafka):
    config = CONFIG + 'reward_window = "1s"\nscorers = ["deep"]\n[templates.alert]\naudience = {}'
    worker = on_kafka.worker(config).ready()
    with Client(**settings(on_kafka, worker)) as client:
        client.publish(
            [
                *records(),
                value("genre", "jazz"),
                user("ann", country="de"),
                {"type": "alias", "user": "ann", "was": "x"},
            ]
        )
        client.publish([listed("a", ["jazz0"]), action("play", "jazz0", "a"), action("pley", "a")])
        eventually(lambda: worker.stats()["ledger"]["received"] == 26)
        client.page(user="ann"), client.rank("home", fields=["genre"])
        with pytest.raises(Refused):
            client.rank("nothing")
    worker.ok("POST", "/v1/audience/send", {"items": ["rock0"], "publish": True})
    for topic in TOPICS:
        validator = jsonschema_rs.validator_for(worker.ok("GET", f"/schemas/{topic}"))
        for _, record in on_kafka.read(topic, 3 if topic in ("requests", "responses") else 1):
            validator.validate(record)
        assert not validator.is_valid({"type": "rank", "template": "home"})
    assert json.loads(run_command("schema", "items").stdout) == topic_schema("items")
    assert json.loads(run_command("schema", "openapi").stdout) == worker.ok("GET", "/openapi.json")
