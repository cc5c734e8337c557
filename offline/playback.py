"""Plays a log through the whole learning loop on its own clock, and stops before each list that is new."""

from collections.abc import Callable, Iterable

import msgspec

from ..schemas import events
from ..schemas.answers import Outcome
from ..schemas.config import Config, Template
from ..schemas.errors import InvalidInput
from ..schemas.values import parse_time
from ..streams.engine import Engine
from .formats.lines import Line
from .formats.reader import Problems

ListKey = tuple[str | None, str]
"""A user, and the id of their list."""

_LISTS_PER_CHECKPOINT = 20
_EVENTS_PER_CHECKPOINT = 20_000


class Playback:
    """`checkpoint_s` is how far the tables may fall behind the log, unless many lists come in that time."""

    def __init__(
        self,
        config: Config,
        seed: int,
        on_list: Callable[[ListKey, events.Impression, str], None],
        on_outcome: Callable[[Outcome], None],
        checkpoint_s: float = 1.0,
    ) -> None:
        self.engine = Engine(config.for_logged_lists(_reordering), seed)
        self.now = 0.0
        self._on_list, self._on_outcome, self._checkpoint_s = on_list, on_outcome, checkpoint_s
        self._checkpoint_at = self._lists_since = self._events_since = 0
        self._catalogue_changed = False

    def play(self, lines: Iterable[Line], problems: Problems) -> None:
        """To the end of every reward window."""
        for place, raw in lines:
            self._prepare(raw)
            for rejection in self.engine.publish([raw], self.now):
                problems.add(place, rejection.reason)
        self._checkpoint(self.now + max(one.reward_window_s for one in self.engine.model.config.templates.values()))

    def _prepare(self, raw: bytes) -> None:
        try:
            event = events.decode_event(raw)
            if event.time is not None:
                self.now = max(self.now, parse_time(event.time))
            self._catalogue_changed |= isinstance(event, events.Item | events.Value)
            if isinstance(event, events.Impression) and event.ranked and event.template:
                self._before_list(event, event.template)
        except InvalidInput:
            pass  # publishing gives the reason, and counts it
        self._events_since += 1
        if self._events_since >= _EVENTS_PER_CHECKPOINT:
            self._checkpoint(self.now)

    def _before_list(self, event: events.Impression, template: str) -> None:
        key = (None if event.user is None else str(event.user), str(event.decision))
        overdue = self.now - self._checkpoint_at >= self._checkpoint_s or self._lists_since >= _LISTS_PER_CHECKPOINT
        if overdue or self._catalogue_changed:
            self._checkpoint(self.now)
        if not self.engine.knows(*key):
            self._lists_since += 1
            self._on_list(key, event, template)

    def _checkpoint(self, now: float) -> None:
        for _, outcome in self.engine.checkpoint(now).outcomes:
            self._on_outcome(msgspec.json.decode(outcome, type=Outcome))
        self._checkpoint_at, self._lists_since, self._events_since, self._catalogue_changed = now, 0, 0, False


def _reordering(template: Template) -> Template:
    """A logged list is reordered, whatever its template would retrieve."""
    kept = {name: getattr(template, name) for name in ("reward_window", "position_decay", "explore", "policy")}
    return Template(sources=["request"], **kept)
