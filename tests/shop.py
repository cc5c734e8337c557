"""A small record shop on the in-process engine, and builders of events."""

import json

import msgspec
import numpy as np
from shelfwise.models.history import signals_in
from shelfwise.models.keys import keys_of
from shelfwise.models.model import Model
from shelfwise.schemas.config_file import parse_config
from shelfwise.schemas.requests import PageRequest, RankRequest
from shelfwise.streams.backup import read_parts
from shelfwise.streams.checkpoint import fold
from shelfwise.streams.engine import Engine
from shelfwise.streams.entries import Entry, Restored
from shelfwise.streams.shard import Shard

NOW = 1_800_000_000.0
GENRES = ("jazz", "rock", "folk", "soul")

CONFIG = """
[item_fields]
genre = "category"
price = "number"
released = "date"

[user_fields]
country = "category"

[context_fields]
device = "category"

[actions]
click = 0.2
play = 1
view = 0
delete = { reward = -1, hide = true }

[templates.search]
sources = ["request"]

[templates.home]
title = "Popular"
sources = ["popular"]
size = 5
"""


def item(name, **fields):
    return {"type": "item", "item": name, "fields": fields}


def value(field, name, **rest):
    return {"type": "value", "field": field, "value": name, **rest}


def user(name, **fields):
    return {"type": "user", "user": name, "fields": fields}


def records(per_genre=5):
    return [item(f"{genre}{number}", genre=genre, price=10 + number) for genre in GENRES for number in range(per_genre)]


def impression(decision, user="ann", **rest):
    return {"type": "impression", "user": user, "decision": decision, **rest}


def listed(decision, ranked, user="ann", **rest):
    return impression(decision, user, **{"template": "search", "ranked": ranked, **rest})


def action(name, item, decision=None, user="ann", **rest):
    return {"type": "interaction", "action": name, "user": user, "item": item, "decision": decision, **rest}


def ids(shelf):
    return [one["item"] for one in shelf["items"]]


def balanced(ledger):
    return ledger["received"] == sum(count for state, count in ledger.items() if state != "received")


def signals_of(packed, now):
    return signals_in(np.frombuffer(packed, np.uint64), now, np.inf)


class Shop:
    """Keeps what its checkpoints would have stored, so that it can restart."""

    def __init__(self, config=CONFIG, catalogue=None, seed=0, folder=None):
        self.engine = Engine(parse_config(config, folder), seed)
        self.now = NOW
        self.stored, self.shared, self.outcomes, self.dead_letters = {}, {}, [], []
        self.publish(*(records() if catalogue is None else catalogue))
        self._before = self.engine.tables.stats().ledger

    @property
    def model(self) -> Model:
        return self.engine.model

    def send(self, *events):
        """Without a checkpoint. Returns the reasons of those rejected."""
        raw = [event if isinstance(event, bytes) else json.dumps(event).encode() for event in events]
        return [rejection.reason for rejection in self.engine.publish(raw, self.now)]

    def publish(self, *events):
        assert self.send(*events) == []
        self.checkpoint()

    def checkpoint(self, after_s=0):
        self.now += after_s
        checkpoint = self.engine.checkpoint(self.now)
        self.stored |= checkpoint.private | checkpoint.shared
        self.shared |= checkpoint.shared
        self.outcomes += [json.loads(outcome) for _, outcome in checkpoint.outcomes]
        self.dead_letters += map(json.loads, checkpoint.dead_letters)
        return checkpoint

    def restart(self, config=CONFIG):
        self.engine, stored = Engine(parse_config(config)), {}
        for key, value in self.stored.items():
            fold(stored, key, value)
        self.engine.shard = Shard(self.model, 1, stored, [])
        list(self.engine.tables.apply(0, self.shared))

    def restore(self, path, now):
        self.now = now
        with path.open("rb") as file:
            for part, _ in read_parts(file):
                self.engine.shard.apply(Entry(now, [Restored(part.backup, part.number, part.records)]))
        self.checkpoint()

    def rank(self, template="search", **request):
        request = msgspec.convert({"template": template, "user": "ann", **request}, RankRequest)
        return msgspec.to_builtins(self.engine.rank(request, self.now))

    def page(self, **request):
        request = msgspec.convert({"user": "ann", **request}, PageRequest)
        return msgspec.to_builtins(self.engine.page(request, self.now))

    def candidates(self, **request):
        """The pool of each shelf of a page."""
        request, drafts = msgspec.convert({"user": "ann", **request}, PageRequest), []
        self.engine._ranker.page(request, request.user, self.engine.shard.users.state(request.user), self.now, drafts)
        return [draft.pool for draft in drafts]

    def features(self, items, user="ann", context=None, template="search"):
        """By name, a value for each item."""
        visit = self.model.visit(self.engine.shard.users.state(user), context or {}, self.now)
        keys = keys_of(items)
        matrix = self.model.features(visit, template, keys, self.model.catalogue.items.find(keys))
        return dict(zip(self.model.extractor.names, matrix.T, strict=True))

    def logged_features(self, decision):
        opened = self.engine.shard._join._open.by_id[decision]
        return np.frombuffer(opened.decision.features, np.float32).reshape(-1, len(self.model.extractor.names))

    def ledger(self):
        """The states that are not empty, leaving out the catalogue."""
        now, before = (msgspec.to_builtins(one) for one in (self.engine.tables.stats().ledger, self._before))
        assert balanced(now)
        return {state: count - before[state] for state, count in now.items() if count != before[state]}

    def totals(self, template="search"):
        totals = self.engine.tables.stats().templates[template]
        return totals.impressions, totals.reward

    def moments(self, template="search"):
        return self.model.statistics.moments[template]
