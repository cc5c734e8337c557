"""Keeps a worker's in-memory tables in step with the checkpoints of all shards, its own included."""

from collections.abc import Iterator

import msgspec

from ..models.experiments.report import live_report
from ..models.experiments.sums import Sums, added
from ..models.model import Model
from ..schemas.answers import DeadLetter, SeedTotals, Stats, TemplateTotals
from ..schemas.reports import LiveReport
from .checkpoint import (
    COUNTS,
    HIDES,
    ITEM,
    MOMENTS,
    PROGRESS,
    REJECTS,
    SCORERS,
    SUMS,
    VALUE,
    Changes,
    Progress,
    decode_progress,
)
from .model_parts import whole_model
from .tally import decode_page
from .trials import decode_sums


class Tables:
    def __init__(self, model: Model, partitions: int) -> None:
        self.model = model
        self.progress = [Progress(partitions) for _ in range(partitions)]
        self._pages: dict[tuple[int, str], bytes] = {}
        self._model_parts: dict[str, bytes] = {}
        self._sums: dict[str, dict[int, bytes]] = {}
        self._rejects: dict[int, bytes] = {}

    def apply(self, shard: int, changes: Changes) -> Iterator[None]:
        """Takes in whole checkpoints. It pauses between slices of work, and is done when exhausted."""
        progress = changes.get(PROGRESS)
        progress = decode_progress(progress, len(self.progress)) if progress else self.progress[shard]
        values, items = ([one for key, one in changes.items() if key[0] == table and one] for table in (VALUE, ITEM))
        yield from self.model.update_catalogue(values, items)
        for key, value in changes.items():
            if key[0] in (MOMENTS, COUNTS):
                self._replace_page(shard, key, value)
            elif key[0] == HIDES and value:
                self.model.hidden_by_user[key[1:]] = value
            elif key[0] == HIDES:
                self.model.hidden_by_user.pop(key[1:], None)
            elif key[0] == SUMS and value:
                self._sums.setdefault(key[1:], {})[shard] = value
            elif key == REJECTS:
                self._rejects[shard] = value or b"[]"
        if progress.controls.undone != self.progress[shard].controls.undone and self._pages:
            self.model.statistics.weigh_as_of(max(decode_page(page).time for page in self._pages.values()))
        self._follow_scorers({key[1:]: part for key, part in changes.items() if key[0] == SCORERS})
        self.model.settle()
        self.progress[shard] = progress

    def _follow_scorers(self, changes: Changes) -> None:
        if changes:
            self._model_parts = {name: part for name, part in (self._model_parts | changes).items() if part}
        for name in {name.partition("/")[0]: name for name, part in changes.items() if part}.values():
            if packed := whole_model(self._model_parts, name):
                self.model.scoring.adopt(packed)

    def _replace_page(self, shard: int, key: str, value: bytes | None) -> None:
        statistics = self.model.statistics
        for stored, sign in ((self._pages.pop((shard, key), None), -1), (value, 1)):
            if stored is None:
                continue
            page = decode_page(stored)
            if key[0] == MOMENTS:
                statistics.add_moments(page.name, page.moments(), page.time, sign)
            else:
                statistics.add_counts(page.name, *page.counts(), page.time, sign)
        if value is not None:
            self._pages[shard, key] = value

    def total(self) -> Progress:
        total = Progress(1, templates={name: TemplateTotals() for name in self.model.config.templates})
        for progress in self.progress:
            total.add(progress)
        return total

    def stats(self) -> Stats:
        total = self.total()
        for totals in total.templates.values():
            totals.reward = round(totals.reward, 6)  # sums of tenths differ in the last digits with their order
        counts = {name: total.seeds.get(name, (0, 0)) for name in self.model.seed_choosers}
        seeds = {name: SeedTotals(choices, best / max(1, choices)) for name, (choices, best) in counts.items()}
        return Stats(total.ledger, total.templates, total.evictions, seeds)

    def report(self, shadow_days: int = 7) -> LiveReport:
        def sums_of(name: str) -> Sums:
            return added(map(decode_sums, self._sums.get(name, {}).values()))

        return live_report(self.model.config, sums_of, shadow_days)

    def recent_dead_letters(self) -> list[DeadLetter]:
        """The latest first."""
        by_shard = (msgspec.json.decode(stored, type=list[DeadLetter]) for stored in self._rejects.values())
        return sorted((letter for letters in by_shard for letter in letters), key=lambda letter: letter.time)[::-1]
