"""Senders that know exactly what they sent."""

import http.client
import json
import math
import random
import threading
import time
from collections import Counter, defaultdict

from shop import action, ids, impression, listed

PRICES = {f"item-{number}": 2 * math.sinh(1 + number / 20) for number in range(40)}  # even levels
TOPICS = {"alias": "users", "impression": "impressions", "interaction": "interactions"}
AWAY = (OSError, http.client.HTTPException)


class Traffic:
    """`workers` holds those that are expected to answer.

    slots   (item, position, reward) of every item that was seen
    played  by user, the items of their interactions; `seen` likewise
    """

    def __init__(self, service, workers, seed):
        self.events = self.resent = 0
        self.slots, self.played, self.seen = [], defaultdict(Counter), defaultdict(Counter)
        self.probes, self.slowest_s, self.logged, self.failures = Counter(), 0.0, [], []
        self._service, self._workers = service, workers
        self._producer = service.producer(enable_idempotence=True, delivery_timeout_ms=600_000, max_block_ms=600_000)
        self._deliveries, self._counting, self._stopping = [], threading.Lock(), threading.Event()
        steps = self._over_topics, self._over_http, self._probe
        self._threads = [
            threading.Thread(target=self._repeat, args=(step, random.Random(f"{seed}/{number}")), daemon=True)
            for number, step in enumerate(steps)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self):
        self._stopping.set()
        for thread in self._threads:
            thread.join(120)
        self._producer.flush(120)
        assert all(delivery.succeeded() for delivery in self._deliveries)
        self._producer.close()

    def _repeat(self, step, rng):
        try:
            while not self._stopping.wait(0.03):
                step(rng)
        except Exception as error:
            self.failures.append(repr(error))

    def _over_topics(self, rng):
        """No event has an id, so nothing but the journal's offsets keeps it from counting twice."""
        user, name, items = f"u{rng.randrange(3000)}", f"list-{rng.getrandbits(64)}", rng.sample(list(PRICES), 4)
        visitor = user if rng.random() < 0.8 else f"visitor-{name}"
        clicked, alone = rng.sample(items, rng.randrange(3)), rng.choice(items)
        events = [listed(name, items, visitor), action("play", alone, user=visitor)]
        events += [action("play", item, name, visitor) for item in clicked]
        events += [{"type": "alias", "user": user, "was": visitor}] * (visitor != user)
        rng.shuffle(events)
        for event in events:
            topic = self._service.topic(TOPICS[event["type"]])
            self._deliveries.append(self._producer.send(topic, json.dumps(event).encode()))
        self._count(user, items, clicked, [alone], len(events))

    def _over_http(self, rng):
        user = f"u{rng.randrange(3000)}"
        shelf = self._rank(rng, template="search", user=user, candidates=rng.sample(list(PRICES), 4))
        if shelf and shelf["logged"]:
            name, clicked = shelf["decision"], rng.sample(ids(shelf), rng.randrange(3))
            events = [impression(name, user, id=name), *(action("play", n, name, user, id=name + n) for n in clicked)]
            while not self._acknowledged(rng.choice(self._workers.copy()), events):
                self.resent += len(events)
                time.sleep(0.1)
            self._count(user, ids(shelf), clicked, [], len(events))

    def _probe(self, rng):
        if shelf := self._rank(rng, template="probe", user=f"u{rng.randrange(3000)}"):
            self.probes.update(answers=1, degraded=shelf["degraded"], unlogged=not shelf["logged"])
            self.logged += [shelf["decision"]] * shelf["logged"]

    def _rank(self, rng, **request):
        worker, start = rng.choice(self._workers.copy()), time.monotonic()
        try:
            status, shelf = worker.call("POST", "/v1/rank", request)
        except AWAY as error:
            status, shelf = None, repr(error)
        if worker in self._workers and worker.trusted_since < start:  # no fault hit it meanwhile
            self.slowest_s = max(self.slowest_s, time.monotonic() - start)
            if status != 200 or len(shelf["items"]) != 4:
                self.failures.append(f"{worker.url} answered {status} {shelf}")
        return shelf if status == 200 else None

    def _acknowledged(self, worker, events):
        try:
            return worker.call("POST", "/v1/events", events)[0] == 200
        except AWAY:
            return False

    def _count(self, user, items, clicked, alone, events):
        with self._counting:
            self.events += events
            self.slots += [(item, position, item in clicked) for position, item in enumerate(items, 1)]
            self.played[user].update(clicked + alone)
            self.seen[user].update(items)
