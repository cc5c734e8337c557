"""What a page costs as the catalogue grows, in one process and with no HTTP."""

import json
import random
import time

import cyclopts
import numpy as np
from shelfwise.schemas.config_file import parse_config
from shelfwise.schemas.requests import PageRequest, RankRequest
from shelfwise.streams.engine import Engine
from threadpoolctl import threadpool_limits
from workload import CONFIG, Workload

USERS, PLAYS_PER_USER, CALLS_PER_ROUND, ROUNDS = 2000, 20, 100, 10
NEEDLE = {"type": "item", "item": "needle", "fields": {"genre": "genre-1", "price": 0.5, "released": "1999"}}


def filled(items, seed):
    engine, now, rng = Engine(parse_config(CONFIG), seed), time.time(), random.Random(seed)
    plays = [
        {"type": "interaction", "action": "play", "user": f"user-{user}", "item": f"item-{int(items ** rng.random())}"}
        for user in range(USERS)
        for _ in range(PLAYS_PER_USER)
    ]
    events = Workload(items, USERS, seed).catalogue() + [json.dumps(event).encode() for event in (NEEDLE, *plays)]
    for start in range(0, len(events), 20_000):
        engine.publish(events[start : start + 20_000], now)
        engine.checkpoint(now)
    return engine


def main(*, sizes: tuple[int, ...] = (10_000, 100_000, 1_000_000), seed: int = 1):
    rng = random.Random(seed)

    def page(engine, **request):
        return engine.page(PageRequest(user=f"user-{rng.randrange(USERS)}", **request), time.time())

    def rank(engine):
        candidates = [f"item-{rng.randrange(engine.model.catalogue.size)}" for _ in range(200)]
        return engine.rank(RankRequest("search", candidates, user=f"user-{rng.randrange(USERS)}"), time.time())

    calls = {
        "a rank of 200 candidates": rank,
        "a page of 5 shelves": page,
        "a page, 1 item in 100 passes": lambda engine: page(engine, where={"price": {"min": 100}}),
        "a page, 1 item passes": lambda engine: page(engine, where={"price": {"max": 0.9}}),
    }
    engines = [filled(size, seed) for size in sizes]
    print(f"{'median ms, by catalogue size':32}" + "".join(f"{size:12,}" for size in sizes))
    for name, call in calls.items():
        times = [[] for _ in engines]
        for _ in range(ROUNDS):  # in turns, so that a busy moment costs each size alike
            for engine, taken in zip(engines, times, strict=True):
                for _ in range(CALLS_PER_ROUND):
                    start = time.perf_counter()
                    assert call(engine)
                    taken.append(time.perf_counter() - start)
        print(f"{name:32}" + "".join(f"{1000 * np.median(taken):12.2f}" for taken in times), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        cyclopts.run(main)
