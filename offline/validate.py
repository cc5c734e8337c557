"""Reads files as an import would, and reports what would be rejected or would hurt learning."""

import time
from collections import Counter

import msgspec

from ..models.decision import route_in
from ..schemas import events
from ..schemas.answers import Outcome
from ..schemas.config import Config
from ..schemas.errors import InvalidInput
from ..streams.entries import Acted, Seen
from ..streams.intake import EventReader
from . import checks
from .bare_shard import BareShard
from .formats.reader import Log, Problems

_EVENTS_PER_CHECKPOINT = 5000


class Finding(msgspec.Struct):
    check: str
    message: str


class Report(msgspec.Struct):
    """`join_rate` is the share of the interactions that find their list."""

    events: dict[str, int]
    rejected: int
    problems: list[str]
    join_rate: float | None
    warnings: list[Finding]


def validate(log: Log, config: Config) -> Report:
    joins, unclicked, problems, counts = checks.JoinRate(), checks.UnclickedLists(), Problems(), Counter[str]()
    fields = checks.UndeclaredFields(config), checks.EmptyFields(config)
    every: list[checks.Check] = [joins, unclicked, checks.UnknownItems(), *fields, checks.TwoKinds(), checks.Times()]
    reader, shard, now = EventReader(config, partitions=1), BareShard(config), 0.0

    def checkpoint(at: float) -> None:
        for _, raw in shard.engine.checkpoint(at).outcomes:
            unclicked.add(msgspec.json.decode(raw, type=Outcome))

    for number, (place, raw) in enumerate(log.read(config, problems, "catalogue first"), 1):
        try:
            event = events.decode_event(raw)
            fact = reader.read(event, now, time.time())[0][1]
            if isinstance(fact, Seen | Acted) and fact.decision and route_in(fact.decision) is None:
                shard.apply(fact, now := max(now, fact.time))
        except InvalidInput as error:
            problems.add(place, str(error))
            continue
        counts[str(event.__struct_config__.tag)] += 1
        for check in every:
            check.see(place, event)
        if number % _EVENTS_PER_CHECKPOINT == 0:
            checkpoint(now)
    checkpoint(now + max(template.reward_window_s for template in config.templates.values()))
    ledger = shard.engine.tables.stats().ledger
    warnings = [Finding(check.name, message) for check in every for message in check.findings(ledger)]
    return Report(dict(counts), problems.count, problems.first, joins.rate(ledger), warnings)
