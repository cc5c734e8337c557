"""One shard's own statistics, by time bucket, as records that every worker sums.

Each change is a small run. Runs of a bucket merge when they are of like size, as in a log-structured
tree, so a checkpoint writes what changed and not a million items.

What is undone, or comes in a pause, is PARKED: the shard keeps it, and no worker sums it.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator

import msgspec
import numpy as np

from ..models.bandits.moments import Moments
from ..models.kernel import FloatTable, Keys
from ..models.keys import KeyTable, add_rows
from ..models.statistics import decay, half_lives
from ..schemas.config import Config
from ..schemas.operations import Controls
from .buckets import bucket_of, home_of
from .checkpoint import COUNTS, MOMENTS, PARKED, Changes, Checkpoint, Records
from .entries import Control

_UNDONE_FOR_S = 90 * 86_400
_PAGE_ROWS = 8192
_ALWAYS_MERGED_BYTES = 2048
_NEGLIGIBLE = 1e-9


class Page(msgspec.Struct, array_like=True, gc=False):
    """Sums over the buckets from `since` to `time`, weighted as of `time`.

    For MOMENTS, `name` is a template, `head` a layout and `body` packed moments.
    For COUNTS, `name` is a table, `head` packed keys and `body` a float64 row for each.
    """

    name: str
    since: int
    time: int
    head: bytes
    body: bytes

    def moments(self) -> Moments:
        return Moments.unpack(self.head, self.body)

    def counts(self) -> tuple[Keys, FloatTable]:
        keys = np.frombuffer(self.head, np.uint64)
        return keys, np.frombuffer(self.body).reshape(len(keys), -1)


decode_page = msgspec.msgpack.Decoder(Page).decode
_encode = msgspec.msgpack.Encoder().encode

Run = list[bytes]
Stack = tuple[str, str, int]  # MOMENTS or COUNTS with PARKED before it or not, name, bucket


class Tally:
    def __init__(self, config: Config, stored: Records, controls: Controls) -> None:
        self._half_life_s = config.learning.half_life_s
        self._column_half_lives = half_lives(config)
        self._controls = controls
        self._stacks: dict[Stack, list[Run]] = defaultdict(list)
        self._unmerged: dict[Stack, list[Page]] = defaultdict(list)
        self._changes: Changes = {}
        self._now = 0
        pages = (
            (*_place(table + key), page)
            for table in (MOMENTS, COUNTS, PARKED)
            for key, page in stored.get(table, {}).items()
        )
        for stack, depth, _, page in sorted(pages):
            if depth == len(runs := self._stacks[stack]):
                runs.append([])
            runs[depth].append(page)

    def add_moments(self, template: str, bucket: int, moments: Moments) -> None:
        self._add(MOMENTS, Page(template, bucket, bucket, moments.layout, moments.packed()))

    def add_counts(self, table: str, bucket: int, keys: Keys, values: FloatTable) -> None:
        if len(keys):
            self._add(COUNTS, Page(table, bucket, bucket, keys.tobytes(), values.tobytes()))

    def restore(self, key: str, page: bytes) -> None:
        """Adds a record of another shard. Its bucket stays until the controls that came with it are known."""
        self._unmerged[_place(key)[0]].append(decode_page(page))

    def obey(self, control: Control, now: float) -> None:
        controls = self._controls
        if control.order in ("pause", "resume"):
            controls.paused_since = (controls.paused_since or now) if control.order == "pause" else None
        elif control.order == "undo":
            controls.undone = sorted({*controls.undone, *control.ranges})
        else:
            controls.undone = sorted(set(controls.undone) - set(control.ranges))
        self.settle()

    def settle(self) -> None:
        """Parks what is undone and, unless paused, gives back the rest."""
        for kind, name, bucket in self._stacks.keys() | self._unmerged:
            if self._is_undone(bucket):
                self._move((kind, name, bucket), (PARKED + kind[-1], name, bucket))
            elif self._controls.paused_since is None:
                self._move((kind, name, bucket), (kind[-1], name, bucket))

    def advance(self, now: float) -> None:
        """Moves the runs of aged buckets into wider ones. An undo that is old enough becomes final."""
        if bucket_of(now) <= self._now:
            return
        self._now, controls = bucket_of(now), self._controls
        final = [one for one in controls.undone if one.end < now - _UNDONE_FOR_S]
        for kind, name, bucket in self._stacks.keys() | self._unmerged:
            if kind[0] == PARKED and any(one.start <= bucket < one.end for one in final):
                self._move((kind, name, bucket), None)
            else:
                self._move((kind, name, bucket), (kind, name, home_of(bucket, self._now, controls.undone)))
        controls.undone = [one for one in controls.undone if one not in final]

    def merge(self) -> Iterator[None]:
        """Call it before `take_changes`. It pauses between slices of work, and is done when exhausted."""
        for stack, pages in self._unmerged.items():
            runs, size = self._stacks[stack], _size(pages)
            while runs and (below := sum(map(len, runs[-1]))) <= max(2 * size, _ALWAYS_MERGED_BYTES):
                pages, size = self._pop(stack) + pages, size + below
            if run := (yield from self._merged(stack, pages)):
                self._changes.update(zip(_keys(stack, len(runs), run), run, strict=True))
                runs.append(run)
        self._unmerged.clear()

    def take_changes(self, checkpoint: Checkpoint) -> None:
        for key, page in self._changes.items():
            (checkpoint.private if key[0] == PARKED else checkpoint.shared)[key] = page
        self._changes = {}

    def _is_undone(self, bucket: int) -> bool:
        return any(one.start <= bucket < one.end for one in self._controls.undone)

    def _add(self, kind: str, page: Page) -> None:
        is_parked = self._controls.paused_since is not None or self._is_undone(page.time)
        home = home_of(page.time, self._now, self._controls.undone)
        self._unmerged[PARKED * is_parked + kind, page.name, home].append(page)

    def _move(self, source: Stack, target: Stack | None) -> None:
        if source != target:
            pages = self._unmerged.pop(source, [])
            while self._stacks[source]:
                pages += self._pop(source)
            del self._stacks[source]
            if target and pages:
                self._unmerged[target] += pages

    def _pop(self, stack: Stack) -> list[Page]:
        run = self._stacks[stack].pop()
        self._changes.update(dict.fromkeys(_keys(stack, len(self._stacks[stack]), run)))
        return list(map(decode_page, run))

    def _merged(self, stack: Stack, pages: list[Page]) -> Generator[None, None, Run]:
        kind, name, _ = stack
        since, time = min(page.since for page in pages), max(page.time for page in pages)
        if kind[-1] == MOMENTS:
            # Keeping every feature of every layout lets workers with different configurations take turns.
            layouts = dict.fromkeys(page.head for page in pages)
            total = Moments.zero(b"".join({one[at : at + 4]: 0 for one in layouts for at in range(0, len(one), 4)}))
            for page in pages:
                total.add(page.moments(), decay(time - page.time, self._half_life_s))
            return [_encode(Page(name, since, time, total.layout, total.packed()))]
        table, half_lives = KeyTable(sum(len(page.head) for page in pages) // 8), self._column_half_lives[name]
        sums, run = np.zeros((len(table.keys), len(half_lives))), []
        for page in pages:
            keys, values = page.counts()
            add_rows(sums, table.intern(keys), values, decay(time - page.time, half_lives))
            yield
        for start in range(1, table.size, _PAGE_ROWS):
            keys, values = (one[start : min(start + _PAGE_ROWS, table.size)] for one in (table.keys, sums))
            if not (kept := np.abs(values) @ np.ones(len(half_lives)) > _NEGLIGIBLE).all():
                keys, values = keys[kept], values[kept]
            run += [_encode(Page(name, since, time, keys.tobytes(), values.tobytes()))] if len(keys) else []
            yield
        return run


def _size(pages: list[Page]) -> int:
    return sum(len(page.head) + len(page.body) for page in pages)


def _keys(stack: Stack, depth: int, run: Run) -> list[str]:
    kind, name, bucket = stack
    return [f"{kind}{bucket}/{depth}/{page}/{name}" for page in range(len(run))]


def _place(key: str) -> tuple[Stack, int, int]:
    """A key's stack, its run's depth there, and its page's number in that run."""
    kind = key[: 1 + (key[0] == PARKED)]
    bucket, depth, page, name = key[len(kind) :].split("/", 3)
    return (kind, name, int(bucket)), int(depth), int(page)


def check_record(key: str, page: bytes) -> None:
    """Raises for one that a shard could not read."""
    {MOMENTS: Page.moments, COUNTS: Page.counts}[_place(key)[0][0][-1]](decode_page(page))
