"""Outcomes, read from JSON Lines and written to Parquet."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import msgspec

from ..schemas.answers import Outcome
from ..schemas.errors import DECODE_ERRORS
from .formats.lines import Line
from .formats.reader import Problems

_ROWS_PER_GROUP = 65_536

_decode = msgspec.json.Decoder(Outcome).decode


def decoded(lines: Iterable[Line], problems: Problems) -> Iterator[Outcome]:
    for place, raw in lines:
        try:
            yield _decode(raw)
        except DECODE_ERRORS as error:
            problems.add(place, f"not an outcome: {error}")


def write_parquet(outcomes: Iterable[Outcome], path: Path) -> int:
    """A row for each slot. Returns how many."""
    import pyarrow as arrow
    import pyarrow.parquet

    text, names = arrow.string(), arrow.map_(arrow.string(), arrow.string())
    of_shelf = {"decision": text, "user": text, "template": text, "time": arrow.timestamp("us", "UTC"), "seed": names}
    of_shelf |= {"propensity": arrow.float64(), "page": text, "page_position": arrow.int32(), "arms": names}
    of_slot = {"position": arrow.int32(), "item": text, "seen": arrow.bool_(), "reward": arrow.float64()}
    schema = arrow.schema(of_shelf | of_slot | {"actions": arrow.list_(text), "pinned": arrow.bool_()})
    rows = (
        (
            *(one.decision, one.user, one.template, round(one.time * 1e6), one.seed),
            *(one.propensity, one.page, one.page_position, one.arms or {}),
            *(position, slot.item, slot.seen, slot.reward, slot.actions, slot.pinned is True),
        )
        for one in outcomes
        for position, slot in enumerate(one.items, 1)
    )
    count = 0
    with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(arrow.table(list(map(list, zip(*group, strict=True))), schema=schema))
            count += len(group)
    return count
