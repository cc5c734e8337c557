"""Runs faults under traffic, and then compares what the service holds with what was sent."""

import json
import random
import time
from collections import Counter

import numpy as np
import pytest
from harness import eventually, run_command
from shelfwise.models import history
from shelfwise.models.counts import EXPOSURE, REWARD
from shelfwise.models.keys import key_of, keys_of
from shelfwise.models.statistics import ITEMS
from shelfwise.streams.checkpoint import HISTORY
from shop import Shop, balanced, item, signals_of

from .cluster import CONFIG, FAULTS, Cluster
from .traffic import PRICES, Traffic

MOST_WORKERS = 3


def run(folder, count, seed):
    """Each kind of fault comes once in every eight."""
    rng = random.Random(seed)
    faults = [fault for _ in range(count) for fault in rng.sample(FAULTS, len(FAULTS))][:count]
    cluster = Cluster(folder, rng)
    try:
        cluster.broker.ready()
        cluster.join()
        cluster.up[0].publish([item(name, price=price) for name, price in PRICES.items()])
        traffic = Traffic(cluster.service, cluster.up, seed)
        for number, fault in enumerate(faults, 1):
            time.sleep(rng.uniform(0.2, 3))
            print(time.strftime("%X"), number, fault.__name__, flush=True)
            fault(cluster)
            if len(cluster.up) > MOST_WORKERS:
                cluster.leave()
            assert all(worker.alive() for worker in cluster.up)
            assert traffic.failures == []
        traffic.stop()
        assert (traffic.failures, traffic.slowest_s < 5) == ([], True)
        compare(cluster, traffic, folder)
    finally:
        cluster.close()
    totals = {"faults": count, "events": traffic.events, "sent twice": traffic.resent, **traffic.probes}
    return totals | {"slowest answer, s": round(traffic.slowest_s, 2)}


def compare(cluster, traffic, folder):
    worker, sent = cluster.up[0].ready(), len(PRICES) + traffic.events
    eventually(lambda: worker.stats()["ledger"]["applied"] >= sent, 120)
    compare_outcomes(cluster.service, traffic)
    time.sleep(2)  # anything counted twice would show by now, and the last alias has arrived
    stats = worker.stats()
    ledger = stats["ledger"]
    assert (ledger["applied"], ledger["received"] - ledger["duplicate"], balanced(ledger)) == (sent, sent, True)
    assert ledger["duplicate"] <= traffic.resent
    totals = {"impressions": len(traffic.slots), "reward": sum(reward for *_, reward in traffic.slots)}
    assert stats["templates"]["search"] == totals

    run_command("backup", folder / "backup", "--url", worker.url)
    copy = Shop(CONFIG, [])
    copy.restore(folder / "backup", now=time.time())
    compare_histories(copy, traffic)
    compare_statistics(copy, traffic)
    posterior = dict(zip(copy.model.extractor.names, copy.model.statistics.posterior("search").mean, strict=True))
    for worker in cluster.up:
        assert (worker.stats(), worker.weights("search")) == (stats, pytest.approx(posterior, rel=1e-6, abs=1e-9))


def compare_outcomes(service, traffic):
    consumer, closed = service.consumer("outcomes"), Counter()

    def all_closed():
        closed.update(json.loads(one.value)["decision"] for batch in consumer.poll(200).values() for one in batch)
        return closed.keys() >= set(traffic.logged)

    eventually(all_closed, 120)
    consumer.close()
    assert set(closed.values()) == {1}


def compare_histories(copy, traffic):
    names, found = {key_of(name): name for name in PRICES}, {}
    for user, packed in copy.engine.shard.users.tables[HISTORY].items():
        keys, signals = signals_of(packed, copy.now)
        if len(keys):
            was_seen = signals[:, history.SEEN] > 0
            found[user] = [Counter(names[key] for key in keys[mask].tolist()) for mask in (~was_seen, was_seen)]
    assert found == {user: [traffic.played[user], seen] for user, seen in traffic.seen.items()}


def compare_statistics(copy, traffic):
    """The sums of those features that the sender can work out by itself."""
    items, positions, rewards = map(np.array, zip(*traffic.slots, strict=True))
    levels = np.arcsinh(np.divide(list(PRICES.values()), 2))
    z = (np.arcsinh([PRICES[name] / 2 for name in items]) - levels.mean()) / (2 * levels.std())
    x, bias = np.stack([np.ones(len(z)), z, z * z], axis=1), positions**-0.5
    columns = [copy.model.extractor.names.index(name) for name in ("bias", "level(price)", "level_squared(price)")]
    moments = copy.moments("search")
    assert moments.gram[np.ix_(columns, columns)] == pytest.approx((x.T * bias) @ x, abs=0.01)
    assert moments.target[columns] == pytest.approx(rewards @ x, abs=0.01)
    sums = copy.model.statistics.counts[ITEMS].sums.data[copy.model.catalogue.items.find(keys_of(list(PRICES)))]
    assert sums[:, EXPOSURE] == pytest.approx([bias[items == name].sum() for name in PRICES], abs=0.01)
    assert sums[:, REWARD] == pytest.approx([rewards[items == name].sum() for name in PRICES], abs=0.01)
