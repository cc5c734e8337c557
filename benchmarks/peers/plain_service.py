"""A plain aiohttp service on another library's bandit: python plain_service.py LIBRARY PORT FOLDER SEED

It has the benchmark's catalogue and histories, and gets the same features from Shelfwise's own kernels. It answers once
its decision is in SQLite, with group commit. It has no filters or receipts, and keeps no decision to learn from.
"""

import asyncio
import gc
import sqlite3
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bayesianbandits
import msgspec
import numpy as np
import sklearn
import uvloop
import vowpalwabbit
from aiohttp import web
from driving import ITEMS, USERS, WARM_UP_EVENTS
from shelfwise.models.keys import keys_of
from shelfwise.schemas.config_file import parse_config
from shelfwise.streams.engine import Engine
from threadpoolctl import threadpool_limits
from workload import CONFIG, Workload

SHOWN = 10


class Request(msgspec.Struct):
    template: str
    user: str
    context: dict[str, str]
    candidates: list[str]


def bayesian(width):
    sklearn.set_config(assume_finite=True)
    bandit, rng = bayesianbandits.NormalRegressor(alpha=1, beta=1, random_state=0), np.random.default_rng(0)
    bandit.fit(rng.normal(size=(1000, width)), rng.random(1000))
    return lambda x: bandit.sample(x)[0]


def vowpal(_):
    bandit = vowpalwabbit.Workspace("--cb_explore_adf --quiet")

    def scores(x):
        """Anonymous features, written by a JSON encoder, are its shortest and quickest text."""
        rows = msgspec.json.encode(x.astype(np.float64).round(4).tolist())[2:-2].decode()
        return np.array(
            bandit.predict(["| :" + row for row in rows.replace("],[", "\n").replace(",", " :").split("\n")])
        )

    return scores


class Log:
    def __init__(self, path):
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE decisions (body)")
        self._queue, self._thread = asyncio.Queue(), ThreadPoolExecutor(1)

    async def write(self, decision):
        self._queue.put_nowait((decision, written := asyncio.Future()))
        await written

    async def run(self):
        while True:
            group = [await self._queue.get(), *(self._queue.get_nowait() for _ in range(self._queue.qsize()))]
            body = msgspec.msgpack.encode([decision for decision, _ in group])
            await asyncio.get_running_loop().run_in_executor(self._thread, self._commit, body)
            for _, written in group:
                written.set_result(None)

    def _commit(self, body):
        with self._db:
            self._db.execute("INSERT INTO decisions VALUES (?)", (body,))


async def main(library, port, folder, seed):
    engine, workload = Engine(parse_config(CONFIG)), Workload(ITEMS, USERS, int(seed))
    for events in (workload.catalogue(), [event for _, event in workload.feedback(WARM_UP_EVENTS)]):
        engine.publish(events, time.time())
        engine.checkpoint(time.time())
    model, log = engine.model, Log(Path(folder) / f"{library}.sqlite")
    cards, item_keys = model.catalogue.cards.data, model.catalogue.items.keys
    ids = [card[0] for card in cards if card]
    row_of = dict(zip(ids, model.catalogue.items.find(keys_of(ids)).tolist(), strict=True))
    scores_of = {"bayesianbandits": bayesian, "vowpalwabbit": vowpal}[library](len(model.extractor.names))

    async def rank(call):
        request = msgspec.json.decode(await call.read(), type=Request)
        rows = np.array([row_of.get(item, 0) for item in request.candidates], np.int32)
        context = {name: [value] for name, value in request.context.items()}
        visit = model.visit(engine.shard.users.state(request.user), context, time.time())
        x = model.features(visit, request.template, item_keys[rows], rows)
        scores = scores_of(x)
        top = np.argpartition(-scores, SHOWN)[:SHOWN]
        top = top[np.argsort(-scores[top])]
        decision, shown = uuid.uuid4().hex, cards[rows[top]].tolist()
        await log.write((decision, request.user, visit.time, [card[0] for card in shown], x[top].tobytes()))
        items = [
            {"item": item, "kind": kind, "title": title, "score": score}
            for (item, kind, title), score in zip(shown, scores[top].tolist(), strict=True)
        ]
        body = msgspec.json.encode({"decision": decision, "items": items})
        return web.Response(body=body, content_type="application/json")

    app = web.Application()
    app.router.add_post("/v1/rank", rank)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port)).start()
    gc.freeze()
    gc.set_threshold(20_000)
    print("ready", flush=True)
    await log.run()


if __name__ == "__main__":
    with threadpool_limits(1):
        uvloop.run(main(*sys.argv[1:]))
