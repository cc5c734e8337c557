"""The shard without its bandits: it joins a log's feedback, and keeps histories and counts."""

from ..models.decision import Decision
from ..models.keys import keys_of
from ..schemas.config import Config, Template
from ..streams.engine import Engine
from ..streams.entries import Entry, Event, Fact, Listed, Seen
from ..streams.join import another_list


class BareShard:
    def __init__(self, config: Config, counts_reactions: bool = False) -> None:
        scorers = ["logistic"] * counts_reactions  # any will do
        self.engine = Engine(
            config.for_logged_lists(
                lambda one: Template(sources=["request"], scorers=scorers, reward_window=one.reward_window)
            )
        )

    def apply(self, fact: Event, now: float) -> None:
        self.engine.shard.apply(Entry(now, self._without_features(fact) if isinstance(fact, Listed) else [fact]))

    def _without_features(self, fact: Listed) -> list[Fact]:
        sight, shard = Seen(fact.route, fact.identity, fact.time, fact.decision, fact.seen), self.engine.shard
        if (known := shard.open_decision(fact.decision)) and known.items != fact.ranked:
            raise another_list(known.items)
        if shard.knows(fact.decision):
            return [sight]
        blank = keys_of(fact.ranked).tobytes(), b"", b"", b"", bytes(16 * len(fact.ranked)), b""
        return [Decision(fact.decision, fact.user, fact.template, fact.time, fact.ranked, *blank), sight]
