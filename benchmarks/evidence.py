"""Simulated checks: what is learned, the intervals' coverage, false alarms, and the order of three configurations."""

import asyncio
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cyclopts
import numpy as np
import uvloop
from harness import Service, run_command
from shelfwise.client import AsyncClient
from shelfwise.offline.local import Recommender
from threadpoolctl import threadpool_limits
from visitors import error_of_the_position_bias, shares_of_the_right_genre
from worlds import CONFIGS, Shoppers, coverage, daily_reports, raises_alarm

app = cyclopts.App()


@app.command
def learning(*, runs: int = 10, first_seed: int = 10_000):
    for seeds in (["genre"], []):
        shares = np.array([shares_of_the_right_genre(seeds, first_seed + run) for run in range(runs)])
        found = "; ".join(f"{one.mean():.0%}, {one.min():.0%}" for one in shares.T)
        print(f"the right genre with seeds {seeds}, the mean and the worst after each 1,000 pages: {found}", flush=True)
    for shelves, setting in ((20_000, "explore = 0.5"), (150_000, "")):
        error = error_of_the_position_bias(shelves, setting, first_seed)
        print(f"position bias after {shelves:,} shelves with {setting or 'the default'}: off by {error:.0%}")


@app.command
def intervals(*, runs: int = 1000, first_seed: int = 10_000):
    seeds = range(first_seed, first_seed + runs)
    for of, choices in (("slots", 2000), ("seeds", 50_000)):
        print(
            f"coverage for {of}, IPS, SNIPS and DR:",
            *(f"{one:.1%}" for one in coverage(seeds, of, choices)),
            flush=True,
        )
    for users in (2000, 50_000):
        alarms = np.mean([raises_alarm(daily_reports(seed, users)) for seed in seeds])
        print(f"A/A of {users} users, read on 28 days: {alarms:.1%}")
    found = np.mean([raises_alarm(daily_reports(seed, 50_000, lift=0.1)) for seed in seeds[:200]])
    print(f"a true lift of 10% among 50,000 users is found in {found:.0%}")


def served_value(config, seed, candidates, shelves=20_000):
    """The reward of a slot in the second half, when this configuration does the serving."""
    shoppers, service, rewards = Shoppers(seed, candidates), Recommender(config, seed), []
    service.publish(shoppers.events())
    for _ in range(shelves // 100):
        requests = [shoppers.request() for _ in range(100)]
        events = [event for one in requests for event in shoppers.feedback(one["user"], service.rank("search", **one))]
        rewards.append((service.publish(events).accepted - 100) / 1000)
    return np.mean(rewards[len(rewards) // 2 :])


async def visit(url, shoppers, shelves):
    async def keep_visiting():
        for _ in range(shelves // 32):
            request = shoppers.request()
            client.track(*shoppers.feedback(request["user"], await client.rank("search", **request)))

    async with AsyncClient(url) as client:
        await client.publish(shoppers.events(), wait=True)
        await asyncio.gather(*(keep_visiting() for _ in range(32)))


@app.command
def order(*, shelves: int = 100_000, candidates: int = 50, seed: int = 11):
    with tempfile.TemporaryDirectory() as scratch, closing(Service(Path(scratch))) as service:
        worker = service.worker(CONFIGS["good"]).ready()
        uvloop.run(visit(worker.url, Shoppers(seed, candidates), shelves))
        time.sleep(8)
        for name, config in CONFIGS.items():
            Path(scratch, name).write_text(config)
        policies = [part for name in CONFIGS for part in ("--policy", name)]
        report = json.loads(
            run_command("evaluate", "--outcomes", "--url", worker.url, *policies, "--json", cwd=scratch).stdout
        )
    for one in report["policies"]:
        found = "; ".join(
            "{} {value:.3f} [{low:.3f}, {high:.3f}]".format(name, **one[name]) for name in ("ips", "snips", "dr")
        )
        served = served_value(CONFIGS[one["policy"]], seed, candidates)
        print(f"{one['policy']}: serves {served:.3f}; {found}; {one['verdict']}")


if __name__ == "__main__":
    with threadpool_limits(1):
        app()
