"""One shard's own statistics, by time bucket, as records that every worker sums.

Each change is a small run. Runs of a bucket merge when they are of like size, as in a log-structured
tree, so a checkpoint writes what changed and not a million items. Buckets widen with age: ten minutes,
an hour after three hours, and one base after three days.
"""

from collections import defaultdict

import msgspec
import numpy as np

from ..models.bandits.moments import Moments
from ..models.kernel import FloatTable, Keys
from ..models.keys import summed_by_key
from ..models.statistics import decay, half_lives
from ..schemas.config import Config
from .checkpoint import COUNTS, MOMENTS, Changes, Records

BUCKET_S = 600
_HOURLY_AFTER_S, _BASE_AFTER_S = 3 * 3600, 72 * 3600
_BASE = 0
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
Stack = tuple[str, str, int]  # MOMENTS or COUNTS, name, bucket


def bucket_of(time: float) -> int:
    return int(time // BUCKET_S) * BUCKET_S


class Tally:
    def __init__(self, config: Config, stored: Records) -> None:
        self._half_life_s = config.learning.half_life_s
        self._column_half_lives = half_lives(config)
        self._stacks: dict[Stack, list[Run]] = defaultdict(list)
        self._changes: Changes = {}
        self._now = 0
        for kind in (MOMENTS, COUNTS):
            places = ((key.split("/", 3), page) for key, page in stored.get(kind, {}).items())
            for name, bucket, depth, _, page in sorted((p[3], *map(int, p[:3]), page) for p, page in places):
                stack = self._stacks[kind, name, bucket]
                if depth == len(stack):
                    stack.append([])
                stack[depth].append(page)

    def add_moments(self, template: str, bucket: int, moments: Moments) -> None:
        run = [_encode(Page(template, bucket, bucket, moments.layout, moments.packed()))]
        self._push((MOMENTS, template, self._home(bucket)), run)

    def add_counts(self, table: str, bucket: int, keys: Keys, values: FloatTable) -> None:
        self._push((COUNTS, table, self._home(bucket)), _count_pages(table, bucket, bucket, keys, values))

    def restore(self, kind: str, name: str, page: bytes) -> None:
        """Adds a record of another shard."""
        self._push((kind, decode_page(page).name, self._home(int(name.partition("/")[0]))), [page])

    def advance(self, now: float) -> None:
        """Moves the runs of aged buckets into wider ones."""
        if bucket_of(now) <= self._now:
            return
        self._now = bucket_of(now)
        for kind, name, bucket in list(self._stacks):
            if (home := self._home(bucket)) != bucket:
                while self._stacks[kind, name, bucket]:
                    self._push((kind, name, home), self._pop((kind, name, bucket)))
                del self._stacks[kind, name, bucket]

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, {}
        return changes

    def _home(self, bucket: int) -> int:
        age = self._now - bucket
        return _BASE if age > _BASE_AFTER_S else bucket - bucket % 3600 if age > _HOURLY_AFTER_S else bucket

    def _push(self, stack: Stack, run: Run) -> None:
        runs, merging, size = self._stacks[stack], list(run), sum(map(len, run))
        while runs and (below := sum(map(len, runs[-1]))) <= max(2 * size, _ALWAYS_MERGED_BYTES):
            merging, size = self._pop(stack) + merging, size + below
        if len(merging) > len(run):
            run = self._merged(stack, [decode_page(page) for page in merging])
        if run:
            self._changes.update(zip(_keys(stack, len(runs), run), run, strict=True))
            runs.append(run)

    def _pop(self, stack: Stack) -> Run:
        run = self._stacks[stack].pop()
        self._changes.update(dict.fromkeys(_keys(stack, len(self._stacks[stack]), run)))
        return run

    def _merged(self, stack: Stack, pages: list[Page]) -> Run:
        kind, name, _ = stack
        since, time = min(page.since for page in pages), max(page.time for page in pages)
        if kind == COUNTS:
            counts = [page.counts() for page in pages]
            factors = [decay(time - page.time, self._column_half_lives[name]) for page in pages]
            values = np.concatenate([values * factor for (_, values), factor in zip(counts, factors, strict=True)])
            return _count_pages(name, since, time, np.concatenate([keys for keys, _ in counts]), values)
        # Keeping every feature of every layout lets workers with different configurations take turns.
        columns = dict.fromkeys(page.head[at : at + 4] for page in pages for at in range(0, len(page.head), 4))
        total = Moments.zero(b"".join(columns))
        for page in pages:
            total.add(page.moments(), decay(time - page.time, self._half_life_s))
        return [_encode(Page(name, since, time, total.layout, total.packed()))]


def _keys(stack: Stack, depth: int, run: Run) -> list[str]:
    kind, name, bucket = stack
    return [f"{kind}{bucket}/{depth}/{page}/{name}" for page in range(len(run))]


def _count_pages(table: str, since: int, time: int, keys: Keys, values: FloatTable) -> Run:
    keys, values = summed_by_key(keys, values)
    kept = np.abs(values) @ np.ones(values.shape[1]) > _NEGLIGIBLE
    keys, values = keys[kept], values[kept]
    pages = (slice(start, start + _PAGE_ROWS) for start in range(0, len(keys), _PAGE_ROWS))
    return [_encode(Page(table, since, time, keys[page].tobytes(), values[page].tobytes())) for page in pages]
