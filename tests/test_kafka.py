"""What only happens on Kafka: input topics, request topics, and several workers."""

import asyncio
import json
import random
import re
import time
from statistics import mode

import pytest
from aiokafka import AIOKafkaProducer
from harness import ROOT, eventually, read_events, run_command
from kafka.admin import KafkaAdminClient
from shop import CONFIG, action, balanced, ids, item, listed, records

TOPICS = {"item": "items", "user": "users", "impression": "impressions", "interaction": "interactions"}
STATES = ("received", "applied", "waiting", "duplicate", "late", "orphan", "rejected")
SHELF = ["jazz0", "rock0", "folk0", "soul0"]


def produce(service, events, **options):
    """As a plain producer would: no keys."""
    producer = service.producer(**options)
    for event in events:
        raw = event if isinstance(event, bytes) else json.dumps(event).encode()
        producer.send(service.topic(TOPICS[json.loads(raw)["type"]]), raw)
    producer.flush()
    producer.close()


def stats_once_received(worker, count):
    eventually(lambda: worker.stats()["ledger"]["received"] >= count, 120)
    time.sleep(0.6)  # anything counted twice would show by now
    return worker.stats()


def test_ranklens_through_kafka_ends_like_embedded_mode_and_a_request_is_answered(on_kafka, embedded, public_data):
    log, config = public_data("ranklens/events.jsonl.gz"), (ROOT / "examples/ranklens/shelfwise.toml").read_text()
    alone, worker = embedded.worker(config).ready(), on_kafka.worker(config).ready()
    run_command("import", log, "--format", "metarank", "--url", alone.url)
    produce(on_kafka, [line.raw for line in read_events([log], config, format="metarank")])

    stats = stats_once_received(worker, 43_045)
    assert stats == alone.stats()
    assert stats["templates"] == {"films": {"impressions": 7123 * 24, "reward": 33_410}}
    assert stats["ledger"]["applied"] == stats["ledger"]["received"] == 43_045

    producer = on_kafka.producer()
    request = {"type": "rank", "id": "r1", "template": "films", "user": "u", "candidates": ["3", "4"]}
    producer.send(on_kafka.topic("requests"), json.dumps(request).encode()).get(10)
    producer.close()
    ((key, shelf),) = on_kafka.read("responses", 1)
    assert (key, shelf["id"], shelf["logged"]) == (b"r1", "r1", True)
    assert {one["title"] for one in shelf["items"]} == {"Grumpier Old Men", "Waiting to Exhale"}


def test_bad_records_go_to_the_dead_letters_and_bad_requests_get_errors(on_kafka):
    worker = on_kafka.worker(CONFIG).ready()
    producer = on_kafka.producer()
    for value in (None, b"{broken", json.dumps(action("play", "a")).encode()):
        producer.send(on_kafka.topic("interactions"), value, key=b"k")
    for request in (b"{broken", b'{"id": 7, "type": "rank", "template": "hom"}', b'{"id": "x", "type": "rnk"}'):
        producer.send(on_kafka.topic("requests"), request)
    producer.flush()
    producer.close()

    assert sorted(letter["event"] for _, letter in on_kafka.read("dead-letters", 2)) == ["", "{broken"]
    ledger = stats_once_received(worker, 3)["ledger"]
    assert (ledger["applied"], ledger["rejected"]) == (1, 2)
    responses = dict(on_kafka.read("responses", 3))
    assert responses[b"7"] == {"id": 7, "error": "unknown template 'hom'; did you mean 'home'?"}
    assert "did you mean 'rank'" in responses[b"x"]["error"]
    assert "malformed" in responses[None]["error"]


def test_events_with_no_ids_count_once_though_workers_are_killed_while_they_drain(on_kafka):
    first, second = on_kafka.worker(CONFIG), on_kafka.worker(CONFIG)
    first.ready(), second.ready()
    events, rng = [], random.Random(3)
    for number in range(6000):
        user = f"u{number % 500}"
        events += [listed(number, SHELF, user), action("play", "jazz0", number, user), action("click", "a", user=user)]
    rng.shuffle(events)
    produce(on_kafka, events[:9000], compression_type="gzip")
    first.kill()
    produce(on_kafka, events[9000:])
    eventually(lambda: second.stats()["ledger"]["received"] > 14_000, 60, pause=0.005)
    second.kill()

    stats = stats_once_received(first.start().ready(), len(events))
    assert stats["templates"]["search"] == {"impressions": 24_000, "reward": 6000}
    assert stats["ledger"]["applied"] == stats["ledger"]["received"] == len(events)


def test_in_a_backlog_clicks_do_not_outrun_their_lists_and_get_dropped(on_kafka):
    worker = on_kafka.worker(CONFIG + "[memory]\nwaiting_mb = 4", partitions=1).ready()
    worker.stop()
    producer, start = on_kafka.producer(), time.time() - 1800
    for number in range(12_000):
        sent_at = {"timestamp_ms": int(1000 * (start + number / 10))}
        long_list = json.dumps(listed(number, SHELF, "ann")).encode().ljust(1000)
        producer.send(on_kafka.topic("impressions"), long_list, **sent_at)
        producer.send(on_kafka.topic("interactions"), json.dumps(action("play", "jazz0", number)).encode(), **sent_at)
    producer.flush()
    producer.close()
    stats = stats_once_received(worker.start().ready(), 24_000)
    assert (stats["evictions"]["waiting"], stats["templates"]["search"]["reward"]) == (0, 12_000)


def test_two_workers_share_what_they_learn_and_either_answers_for_any_user(on_kafka):
    config = CONFIG.replace('sources = ["request"]', 'sources = ["request"]\nexplore = 0')
    first = on_kafka.worker(config).ready()
    first.publish(records())
    second = on_kafka.worker(config).ready()
    first.ready()
    users = [f"u{number}" for number in range(16)]
    first.publish([action("play", SHELF[number % 4], user=user, count=20) for number, user in enumerate(users)])
    second.publish([listed(1, SHELF, "bob"), action("play", "rock0", 1, "bob"), action("delete", "jazz1", user="u0")])

    eventually(lambda: first.stats() == second.stats(), 2)
    assert first.weights("search") == pytest.approx(second.weights("search"))
    for worker in (first, second):
        for number, user in list(enumerate(users))[1:]:
            shelves = [
                worker.rank("search", user=user, candidates=["jazz2", "rock2", "folk2", "soul2"]) for _ in range(11)
            ]
            assert mode(ids(shelf)[0][:4] for shelf in shelves) == SHELF[number % 4][:4]
            assert not any(shelf["degraded"] for shelf in shelves)

    second.kill()
    shelves = [first.rank("search", user=user, candidates=["jazz1", "rock1"]) for user in users]
    assert {shelf["degraded"] for shelf in shelves} == {True, False}
    assert ids(shelves[0]) == ["rock1"]
    assert balanced(first.stats()["ledger"])


def test_an_input_topic_that_is_made_anew_is_read_from_its_start(on_kafka):
    worker = on_kafka.worker(CONFIG, partitions=1).ready()
    produce(on_kafka, [item(number) for number in range(5)])
    stats_once_received(worker, 5)
    worker.stop()
    admin = KafkaAdminClient(bootstrap_servers=on_kafka.broker.address)
    admin.delete_topics([on_kafka.topic("items")])
    eventually(lambda: on_kafka.topic("items") not in admin.list_topics())
    admin.close()
    worker.start().ready()
    produce(on_kafka, [item("new")])
    assert stats_once_received(worker, 6)["ledger"]["applied"] == 6


def test_the_number_of_partitions_cannot_change(on_kafka):
    on_kafka.worker(CONFIG, partitions=2).ready().stop()
    other = on_kafka.worker(CONFIG, partitions=3)
    assert other.process.wait(30) == 1
    assert "set it to 2" in other.log.read_text()


def test_producers_may_compress_and_only_their_committed_transactions_count(on_kafka):
    worker = on_kafka.worker(CONFIG).ready()
    topic, event = on_kafka.topic("interactions"), json.dumps(action("play", "a" * 200)).encode()

    async def send():
        for codec in ("gzip", "snappy", "lz4", "zstd"):
            options = {"bootstrap_servers": on_kafka.broker.address, "compression_type": codec, "linger_ms": 20}
            async with AIOKafkaProducer(**options, transactional_id=on_kafka.prefix) as producer:
                for finish in (producer.abort_transaction, producer.commit_transaction):
                    await producer.begin_transaction()
                    await asyncio.gather(*[await producer.send(topic, event) for _ in range(10)])
                    await finish()

    asyncio.run(send())
    assert stats_once_received(worker, 40)["ledger"] == dict.fromkeys(STATES, 0) | {"received": 40, "applied": 40}


def test_each_odd_record_lands_in_its_state_and_disturbs_nothing_else(on_kafka):
    worker = on_kafka.worker(re.sub(r"(\[templates.*)", r'\1\nreward_window = "4s"', CONFIG)).ready()
    worker.publish([*records(), listed(1, SHELF), action("play", "jazz0", 1)])
    before = worker.stats()["templates"], worker.weights("search")
    odd = [
        action("play", "soul1", user="bob", time="2099-01-01"),
        action("play", "jazz0", "none"),
        action("play", "x", 1),
    ]
    producer = on_kafka.producer()
    for value in (None, b'{"type": "inter', *(json.dumps(event).encode() for event in odd)):
        producer.send(on_kafka.topic("interactions"), value, key=b"k", timestamp_ms=int(time.time() + 1800) * 1000)
    producer.close()

    eventually(lambda: worker.stats()["ledger"]["orphan"] == 2)
    states = {"received": 27, "applied": 23, "orphan": 2, "rejected": 2}
    assert worker.stats()["ledger"] == dict.fromkeys(STATES, 0) | states
    assert (worker.stats()["templates"], worker.weights("search")) == (before[0], pytest.approx(before[1], rel=1e-3))


def test_workers_authenticate_their_calls_to_each_other(on_kafka):
    def degraded(worker):
        headers = {"Authorization": f"Bearer {worker.env['SHELFWISE_TOKEN']}"}
        return {
            worker.call("POST", "/v1/rank", {"template": "home", "user": n}, headers)[1]["degraded"] for n in range(20)
        }

    def start(token):
        return on_kafka.worker(CONFIG, env={"SHELFWISE_TOKEN": token * 16, "SHELFWISE_ADMIN_TOKEN": "a" * 16}).ready()

    first, second = start("s"), start("s")
    eventually(lambda: degraded(first) == degraded(second) == {False})
    stranger = start("x")
    assert True in degraded(stranger)
    assert first.call("POST", "/v1/rank", {"template": "home"}, {"Shelfwise-Forwarded": "1"})[0] == 401
