"""Cases from another system's log. It is played through the service's loop, which gives each option its features."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...models.bandits.position import LEARNED_SLOTS
from ...models.context import DistinctValues, parse_context
from ...models.keys import keys_of
from ...schemas import events
from ...schemas.answers import Outcome
from ...schemas.config import Config
from ...schemas.errors import InvalidInput, shown
from ...schemas.values import parse_number
from ..formats.lines import CANDIDATES, CHANCE, PLACE, Line
from ..formats.reader import Log, Problems
from ..playback import ListKey, Playback
from .cases import Case, Cases

_CHECKPOINT_S = 3600.0


def logged(log: Log, config: Config, problems: Problems, seed: int) -> tuple[str, Cases]:
    """A log with propensities gives one slot of each choice. In any other, a list's own items are its options."""
    waiting: dict[ListKey, Case] = {}
    cases: dict[str, list[Case]] = defaultdict(list)
    distinct, every_item = DistinctValues(), _items(log, config) if log.reading.format == "open-bandit" else []

    def describe(key: ListKey, event: events.Impression, template: str) -> None:
        model, context, ranked = (
            run.engine.model,
            event.context or {},
            list(dict.fromkeys(map(str, event.ranked or ()))),
        )
        decay = config.template(template).position_decay
        if CHANCE in context:
            options, place = context.get(CANDIDATES, every_item), int(parse_number(context.get(PLACE, 1), "position"))
            if not 0 < (chance := parse_number(context[CHANCE], "propensity")) <= 1 or not 0 < place <= len(options):
                problems.add(
                    f"decision {shown(key[1])}", "its propensity is not between 0 and 1, or its position is odd"
                )
                return
            slots = [options.index(ranked[0])], [chance], [1.0], None, np.arange(place) == place - 1, 1
        else:
            options = ranked[:LEARNED_SLOTS]
            curve = np.arange(1.0, len(options) + 1) ** -decay
            slots = np.arange(len(options)), np.ones(len(options)), curve, None, curve, len(options)
        keys = keys_of(options)
        visit = model.visit(run.engine.shard.users.state(key[0]), parse_context(context, config, distinct), run.now)
        features = model.features(visit, template, keys, model.catalogue.items.find(keys))
        waiting[key] = Case(
            run.now, key[0], features.astype(np.float16), np.arange(len(options), dtype=np.float32), *slots
        )

    def close(outcome: Outcome) -> None:
        if case := waiting.pop((outcome.user, outcome.decision), None):
            rewards = [slot.reward for slot in outcome.items[: len(case.shown)]]
            cases[outcome.template].append(case._replace(rewards=np.array(rewards)))

    run = Playback(config, seed, describe, close, _CHECKPOINT_S)
    run.play(log.read(config, problems, "by time"), problems)
    template = log.reading.template or max(cases, key=lambda name: len(cases[name]), default="")
    if not cases[template]:
        raise InvalidInput(
            "the files hold no list of that template that could be read; for the service's own shelves, give "
            f"--outcomes or --format outcomes. {' '.join(problems.first[:1])}"
        )
    return template, Cases.of(cases[template], run.engine.model.extractor.prior.layout)


def _items(log: Log, config: Config) -> list[str]:
    """Any of them could have filled any slot."""

    def named(lines: Iterator[Line]) -> Iterator[Any]:
        for event in (events.decode_event(line.raw) for line in lines):
            yield from [event.item] if isinstance(event, events.Item) else getattr(event, "ranked", None) or ()

    return sorted(set(map(str, named(log.read(config, Problems())))))
