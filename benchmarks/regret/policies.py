"""The contestants. Each gets the same fields and clicks, and `rank` gives positions in `candidates`."""

import math
import random
from typing import NamedTuple

import msgspec
import vowpalwabbit
from shelfwise.schemas.config_file import parse_config
from shelfwise.schemas.requests import RankRequest
from shelfwise.streams.engine import Engine

from .worlds import SECONDS_PER_SLATE, SHOWN, TRAITS

_START = 1_798_761_600.0
_SLATES_PER_CHECKPOINT = 10


class Shelfwise:
    """The whole service, through its events. It is told the fields' types, the position bias where that is known, and
    a reward window that holds late clicks. All else is the default."""

    def __init__(self, kind, seed):
        items, context = (
            [f'{category} = "category"'] if kind.categorical else [f'{prefix}{n} = "number"' for n in range(TRAITS)]
            for category, prefix in (("genre", "i"), ("segment", "u"))
        )
        template = ['sources = ["request"]', 'reward_window = "6h"' if kind.delay else "position_decay = 1"]
        config = ["[item_fields]", *items, "[context_fields]", *context, "[templates.t]", *template]
        self._engine, self._shelves = Engine(parse_config("\n".join(config)), seed), []

    def add_items(self, slate, items):
        self._publish(slate, [{"type": "item", "item": item, "fields": fields} for item, fields in items.items()])
        self._engine.checkpoint(_time(slate))

    def rank(self, slate, fields, candidates):
        shelf = self._engine.rank(RankRequest("t", candidates, SHOWN, context=fields), _time(slate))
        self._shelves.append((shelf.decision, [one.item for one in shelf.items]))
        return list(map(candidates.index, self._shelves[-1][1]))

    def learn(self, slate, clicks):
        events = [{"type": "impression", "decision": self._shelves[slate][0]}]
        for served, slot in clicks:
            decision, items = self._shelves[served]
            events.append({"type": "interaction", "action": "click", "decision": decision, "item": items[slot]})
        self._publish(slate, events)
        if slate % _SLATES_PER_CHECKPOINT == 0:
            self._engine.checkpoint(_time(slate))

    def _publish(self, slate, events):
        assert not self._engine.publish(map(msgspec.json.encode, events), _time(slate))


def _time(slate):
    return _START + SECONDS_PER_SLATE * slate


class Settings(NamedTuple):
    """
    squarecb  its gamma_scale, or 0 for ε-greedy slots
    ids       whether an item's id is a feature
    logs      whether numbers are given as logarithms, less the mean of those so far
    wait      the slates for which a slate's clicks are awaited before it is learned
    """

    loss: str = "logistic"
    rate: float = 0.5
    power_t: float = 0.5
    epsilon: float = 0.01
    squarecb: int = 0
    ids: bool = False
    logs: bool = False
    wait: int = 0


class Vowpal:
    """Its contextual bandit with action features and user × item terms. Each slot is learned with its position."""

    def __init__(self, settings, seed):
        self._settings, self._chance = settings, random.Random(seed)
        explorer = f"--cb_explore_adf --squarecb --gamma_scale {settings.squarecb}" if settings.squarecb else "--cb_adf"
        self._vw = vowpalwabbit.Workspace(
            f"{explorer} --cb_type mtr -q ui --loss_function {settings.loss} -l {settings.rate} "
            f"--power_t {settings.power_t} --random_seed {seed} --quiet"
        )
        self._texts, self._examples, self._open, self._sums = {}, {}, {}, {}

    def add_items(self, slate, items):
        for item, fields in items.items():
            self._texts[item] = f"|i {self._text(fields)}" + f" |d {item}" * self._settings.ids
            self._examples[item] = self._vw.example(self._texts[item])

    def rank(self, slate, fields, candidates):
        shared = f"shared |u {self._text(fields)}"
        scores = self._vw.predict([self._vw.example(f"{shared} |p 0th"), *map(self._examples.get, candidates)])
        if self._settings.squarecb:  # these are chances: a draw without replacement
            keys = [self._chance.expovariate(max(chance, 1e-12)) for chance in scores]
            shown = sorted(range(len(scores)), key=keys.__getitem__)[:SHOWN]
        else:  # and these costs
            order = sorted(range(len(scores)), key=scores.__getitem__)
            explores = (self._chance.random() < self._settings.epsilon for _ in range(SHOWN))
            shown = [order.pop(self._chance.randrange(len(order)) if one else 0) for one in explores]
        self._open[slate] = shared, [candidates[index] for index in shown], set()
        return shown

    def learn(self, slate, clicks):
        for served, slot in clicks:
            if served in self._open:
                self._open[served][2].add(slot)
        if closed := self._open.pop(slate - self._settings.wait, None):
            shared, items, clicked = closed
            for slot, item in enumerate(items):
                cost = -1 if slot in clicked else int(self._settings.loss == "logistic")
                self._vw.learn([f"{shared} |p {slot}th", f"0:{cost}:1 {self._texts[item]}"])

    def _text(self, fields):
        def feature(name, value):
            if isinstance(value, str):
                return value
            if self._settings.logs:
                value, (total, count) = math.log(max(value, 1e-4)), self._sums.get(name, (0, 0))
                self._sums[name] = total + value, count + 1
                value -= (total + value) / (count + 1)
            return f"{name}:{value:.4g}"

        return " ".join(feature(*named) for named in fields.items())
