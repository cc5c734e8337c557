"""Examples from a log. It is played through the shard, so each list is described before any of its own feedback."""

import math
import random
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable

import msgspec

from ...models.keys import keys_of
from ...schemas import events
from ...schemas.config import Config
from ...schemas.errors import InvalidInput
from ...streams.entries import Accepted, Acted, Event, Listed, Seen, Update
from ...streams.intake import EventReader
from ...streams.reported import known_until
from ..bare_shard import BareShard
from ..formats.lines import Line
from ..formats.reader import Problems
from .examples import NO_ACTIONS, Examples, Gathered, Shown

_NEGATIVES, _RECENT_ITEMS = 4, 2000
_EVENTS_PER_CHECKPOINT, _CHECKPOINT_S = 500, 3600.0
_FEWEST_PER_CHECKPOINT = 50
_CLOSED = (-math.inf, None)


def from_log(
    lines: Iterable[Line],
    config: Config,
    problems: Problems,
    seed: int,
    is_held: Callable[[str], bool] = lambda _: False,
) -> Examples:
    """`lines` are in time order. What is done with a held item reaches no history and no count, so it stays cold.

    In a log that has no lists, each interaction is set against a few items that others met at about that time.
    """
    player = _Player(config, seed, is_held)
    for place, raw in lines:
        try:
            player.play(events.decode_event(raw))
        except InvalidInput as error:
            problems.add(place, str(error))
    return (player.sampled or player.listed).examples()


class _Player:
    def __init__(self, config: Config, seed: int, is_held: Callable[[str], bool]) -> None:
        self.listed = Gathered(config)
        self.sampled: Gathered | None = Gathered(config)
        self._shard = BareShard(config, counts_reactions=True)
        self._engine = self._shard.engine
        self._reader = EventReader(config, partitions=1)
        self._windows = {name: template.reward_window_s for name, template in config.templates.items()}
        self._is_held = is_held
        self._fading = [column.fades for column in self._engine.model.scoring.describer.columns]
        self._chance = random.Random(seed)
        self._open: OrderedDict[str, tuple[float, Shown]] = OrderedDict()
        self._early: OrderedDict[str, list[Seen | Acted]] = OrderedDict()
        self._known: set[int] = set()
        self._recent: deque[str] = deque(maxlen=_RECENT_ITEMS)
        self._now = self._checkpoint_at = 0.0
        self._events_since, self._catalogue_changed = 0, False

    def play(self, event: events.Event) -> None:
        fact = self._reader.read(event, self._now, math.inf)[0][1]
        assert isinstance(fact, Accepted)
        if not self._is_news(fact.identity):
            return
        self._now = max(self._now, fact.time)
        if isinstance(fact, Listed):
            self._list(fact)
        if isinstance(fact, Seen | Acted):
            self._label(fact)
        if isinstance(fact, Acted) and fact.user and self.sampled:
            self._sample(fact.user, fact, self.sampled)
        if warm := self._without_held(fact):
            self._shard.apply(warm, self._now)
        self._catalogue_changed |= isinstance(event, events.Item | events.Value)
        self._events_since += 1
        waited = self._now - self._checkpoint_at > _CHECKPOINT_S and self._events_since >= _FEWEST_PER_CHECKPOINT
        if not isinstance(fact, Update) and (waited or self._events_since >= _EVENTS_PER_CHECKPOINT):
            self._checkpoint()

    def _is_news(self, name: object) -> bool:
        known = len(self._known)
        self._known.add(hash(name))
        return name is None or len(self._known) > known

    def _checkpoint(self) -> None:
        self._engine.checkpoint(self._now)
        self._checkpoint_at, self._events_since, self._catalogue_changed = self._now, 0, False
        while self._open and next(iter(self._open.values()))[0] < self._now:
            self._open.popitem(last=False)
        while self._early and next(iter(self._early.values()))[0].time < self._now - max(self._windows.values()):
            self._early.popitem(last=False)

    def _shown(self, user: str | None, items: list[str], time: float, until: float) -> Shown:
        if self._catalogue_changed:
            self._checkpoint()
        model, keys = self._engine.model, keys_of(items)
        visit = model.visit(self._engine.shard.users.state(user), {}, time, until)
        return Shown(model.pairs(visit, keys, model.catalogue.items.find(keys)), user, items, time, {})

    def _list(self, fact: Listed) -> None:
        """A list that comes again after its window is another sight."""
        self.sampled = None
        if fact.time > self._open.get(fact.decision, _CLOSED)[0]:
            early = self._early.pop(fact.decision, [])
            self.listed.add(shown := self._shown(fact.user, list(fact.ranked), fact.time, known_until(fact, early)))
            self._open[fact.decision] = (fact.time + self._windows[fact.template], shown)
            self._open.move_to_end(fact.decision)
            for feedback in early:
                self._label(feedback)

    def _label(self, fact: Seen | Acted) -> None:
        last, shown = self._open.get(fact.decision or "", _CLOSED)
        if shown is None and fact.decision:
            self._early.setdefault(fact.decision, []).append(fact)
        if shown is None or fact.time > last:
            return
        named = [fact.item] if isinstance(fact, Acted) else fact.seen
        wanted = set(shown.items if named is None else named)
        for slot in (slot for slot, item in enumerate(shown.items) if item in wanted):
            done = shown.actions.get(slot, NO_ACTIONS)
            shown.actions[slot] = done | {fact.action} if isinstance(fact, Acted) else done

    def _sample(self, user: str, fact: Acted, sampled: Gathered) -> None:
        """Drawn as often as they were met, the other items are as popular as this one, so popularity tells little.

        Items' histories are left out: only the one that was acted on can have none.
        """
        drawn = self._chance.choices(self._recent, k=2 * _NEGATIVES) if self._recent else []
        if self._is_news((user, fact.item)):
            others = [item for item in dict.fromkeys(drawn) if hash((user, item)) not in self._known][:_NEGATIVES]
            shown = self._shown(user, [fact.item, *others], fact.time, fact.time)
            shown.pairs.numbers[:, self._fading] = 0
            shown.actions = dict.fromkeys(range(len(shown.items)), NO_ACTIONS) | {0: frozenset([fact.action])}
            sampled.add(shown)
            self._recent.append(fact.item)

    def _without_held(self, fact: Event) -> Event | None:
        if isinstance(fact, Listed):
            warm = [item for item in fact.ranked if not self._is_held(item)]
            return msgspec.structs.replace(fact, ranked=warm) if warm else None
        return None if isinstance(fact, Acted) and self._is_held(fact.item) else fact
