"""The two A/B experiments of Amazon Music's paper on seed and content bandits, run on simulated listeners."""

import heapq
import math
import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from ...schemas.config import Template
from ...schemas.config_file import load_config
from ...schemas.reports import Interval
from ...schemas.requests import RankRequest
from ...streams.engine import Engine
from ..als import DEFAULT_FACTORS, Interactions, vector_events
from ..formats.lines import Line
from ..formats.reader import Problems
from .catalogue import DAY_S, Music
from .listeners import CONFIG, Listeners
from .takeover import Takeover

Experiment = Literal["seed", "content", "challengers"]

_TEMPLATE = "genre_for_you"
_START = 1_800_000_000.0
_VISITS_PER_CHECKPOINT = 4
_BOTH = ["popular", "personal"]

ARMS: dict[Experiment, dict[str, dict[str, Any]]] = {
    "seed": {
        "control: random seed of the user's top 20": {"policy": "affinity", "seed_policy": "random"},
        "seed bandit": {"policy": "affinity"},
    },
    "content": {
        "control: popular, by affinity": {"policy": "affinity"},
        "T1: popular and personal, by affinity": {"policy": "affinity", "sources": _BOTH},
        "T2: popular and personal, round robin": {"policy": "round_robin", "sources": _BOTH},
        "T3: popular and personal, ranking bandit": {"sources": _BOTH},
    },
    "challengers": {
        "control: LinTS": {"sources": _BOTH, "takes_over": ""},
        "neural LinTS": {"sources": _BOTH, "takes_over": "neural_lints"},
        "ranking network": {"sources": _BOTH, "takes_over": "ranking_network"},
    },
}
"""The settings of the genre shelf in each arm. The first is the control.

With `takes_over`, LinTS serves the first half of the time, a challenger warms up on that, and only the rest counts.
"""


class World(NamedTuple):
    """`visits` are those of each arm."""

    items: int
    listeners: int
    visits: int
    days: float


class Arm(msgspec.Struct):
    """Lifts are relative to the control of the same seed."""

    arm: str
    users_with_a_play: float
    plays_per_user: float
    decision_consistency: float | None
    users_lift: Interval | None
    plays_lift: Interval | None


class Report(msgspec.Struct):
    seeds: list[int]
    world: dict[str, float]
    experiments: dict[str, list[Arm]]
    simulated: bool = True


def simulate(
    experiments: Iterable[Experiment], world: World, seeds: list[int], advance: Callable[[int], None] = lambda _: None
) -> Report:
    """Each arm has a service of its own, and meets the same listeners at the same moments."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        runs: dict[str, list[Any]] = {}
        for settings in (settings for experiment in experiments for settings in ARMS[experiment].values()):
            if str(settings) not in runs:  # one experiment's treatment is the other's control
                runs[str(settings)] = [pool.submit(run_arm, settings, world, seed) for seed in seeds]
                for run in runs[str(settings)]:
                    run.add_done_callback(lambda _: advance(1))
        results = {name: np.array([run.result() for run in by_seed]) for name, by_seed in runs.items()}
    return Report(seeds, world._asdict(), {one: _compared(ARMS[one], results) for one in experiments})


def runs_per_seed(experiments: Iterable[Experiment]) -> int:
    return len({str(settings) for experiment in experiments for settings in ARMS[experiment].values()})


def _compared(arms: dict[str, dict[str, Any]], results: dict[str, Any]) -> list[Arm]:
    control, compared = results[str(next(iter(arms.values())))], []
    for name, settings in arms.items():
        result = results[str(settings)]
        users, plays, consistency = result.mean(axis=0).tolist()
        comparable = result is not control and control[:, 0].all()
        lifts = [_interval(result[:, at] / control[:, at] - 1) if comparable else None for at in (0, 1)]
        compared.append(Arm(name, users, plays, None if "seed_policy" in settings else consistency, lifts[0], lifts[1]))
    return compared


def _interval(samples: Any) -> Interval:
    margin = float(stats.t.ppf(0.975, len(samples) - 1) * samples.std(ddof=1) / math.sqrt(len(samples)))
    return Interval(float(samples.mean()), float(samples.mean()) - margin, float(samples.mean()) + margin)


def run_arm(settings: dict[str, Any], world: World, seed: int) -> tuple[float, float, float]:
    """The share of visitors with a play from the shelf, the plays for each visitor, and the decision consistency."""
    with threadpool_limits(1):
        return _Arm(settings, world, seed).run()


class _Arm:
    """The service learns of the listeners only through events, as a real one would."""

    def __init__(self, settings: dict[str, Any], world: World, seed: int) -> None:
        self._world = world
        self._rng = np.random.default_rng(seed)
        music = Music(self._rng, world.items, _START)
        self._listeners = Listeners(np.random.default_rng([seed, 1]), music, world.listeners, _START)
        settings = dict(settings)
        challenger = settings.pop("takes_over", None)
        templates = {_TEMPLATE: Template(seeds=["genre"], **settings)}
        config = msgspec.structs.replace(load_config(CONFIG), templates=templates, pages={})
        self._engine = Engine(config, seed)
        self._takeover = None if challenger is None else Takeover(self._engine, _TEMPLATE, challenger, self._rng)
        self._due: list[tuple[float, bytes]] = []

        past = [msgspec.json.encode(event) for event in self._listeners.past(_START)]
        interactions = Interactions(config)
        interactions.read((Line("", event) for event in past), Problems(), _START)
        vectors = vector_events(interactions.vectors(DEFAULT_FACTORS, seed, threads=1), _START)
        self._engine.publish([*map(msgspec.json.encode, music.events()), *past, *vectors], _START)

    def run(self) -> tuple[float, float, float]:
        plays: dict[str, int] = {}
        times = _START + np.sort(self._rng.random(self._world.visits)) * self._world.days * DAY_S
        for count, now in enumerate(times.tolist()):
            while self._due and self._due[0][0] <= now:
                sent_at, event = heapq.heappop(self._due)
                self._engine.publish([event], sent_at)
            if count % _VISITS_PER_CHECKPOINT == 0:
                checkpoint = self._engine.checkpoint(now)
                if self._takeover:
                    self._takeover.learn(checkpoint)
            if self._takeover and count == len(times) // 2:
                self._takeover.start()
                plays.clear()
            visitor = self._listeners.arrive(now)
            shelf = self._engine.rank(RankRequest(_TEMPLATE, user=visitor.user, context=visitor.context), now)
            if self._takeover:
                self._takeover.served(shelf.decision)
            feedback = self._listeners.browse(visitor, [shelf])
            for delay_s, event in feedback:
                heapq.heappush(self._due, (now + delay_s, msgspec.json.encode(event)))
            plays[visitor.user] = plays.get(visitor.user, 0) + sum(one.is_play for one in feedback)
        counts = np.array(list(plays.values()))
        return (
            float((counts > 0).mean()),
            float(counts.mean()),
            self._engine.tables.stats().seeds[_TEMPLATE].consistency,
        )
