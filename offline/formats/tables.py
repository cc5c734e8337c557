"""Opens a table: CSV or TSV, Parquet, or JSON Lines of flat records; gzipped or not."""

import datetime
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from ...schemas.errors import DECODE_ERRORS, InvalidInput, explain
from .lines import read_lines
from .options import Spelling
from .table import Table, read_csv
from .text import Advance, opened

Refuse = Callable[[str, str], None]

_TEXT_TABLES, _JSON, _PARQUET = (".csv", ".tsv", ".tab"), (".jsonl", ".ndjson", ".json"), (".parquet", ".pq")
_PARQUET_ROWS = 4096


class Numeral(str):
    """A number of a typed file. It is text so that an id stays as typed, and its decimal mark is a point."""


_decode_record = msgspec.json.Decoder(dict[str, Any], float_hook=Numeral).decode


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    return suffix_of(path) in (*_TEXT_TABLES, *_PARQUET)


def read_table(path: Path, spelling: Spelling, advance: Advance, refuse: Refuse, is_parquet: bool = False) -> Table:
    if is_parquet or suffix_of(path) in _PARQUET:
        rows = _parquet_rows(path, advance)
        return Table(next(rows)[1], rows)
    if suffix_of(path) in _JSON:
        return _json_table(path, spelling, advance, refuse)
    if suffix_of(path) in (".xlsx", ".xls", ".ods"):
        raise InvalidInput(f"{path} is a workbook; save its sheet as CSV")
    return read_csv(path, advance, refuse, spelling.encoding, spelling.separator)


def _json_table(path: Path, spelling: Spelling, advance: Advance, refuse: Refuse) -> Table:
    """A first pass finds the columns, since any record may bring another."""

    def records(advance: Advance, refuse: Refuse) -> Iterator[tuple[str, dict[str, Any]]]:
        for place, raw in read_lines(path, advance, spelling.encoding):
            try:
                record = _decode_record(raw)
            except DECODE_ERRORS as error:
                refuse(place, str(explain(error, ())))
                continue
            if isinstance(record.get("fields"), dict):  # one of our own events
                record = record.pop("fields") | {name: value for name, value in record.items() if name != "type"}
            yield place, record

    columns = list(dict.fromkeys(chain.from_iterable(record for _, record in records(lambda _: None, lambda *_: None))))
    return Table(columns, ((place, list(map(record.get, columns))) for place, record in records(advance, refuse)))


def _parquet_rows(path: Path, advance: Advance) -> Iterator[tuple[str, list[Any]]]:
    """First the header."""
    import pyarrow
    import pyarrow.parquet

    with ExitStack() as stack:
        file = stack.enter_context(opened(path, advance))
        if path.suffix.lower() == ".gz":  # Parquet is read from its end
            shutil.copyfileobj(file, file := stack.enter_context(tempfile.TemporaryFile()))
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            yield "", table.schema_arrow.names
            batches = table.iter_batches(_PARQUET_ROWS, use_threads=False)
            rows = chain.from_iterable(zip(*map(_cells, batch.columns), strict=True) for batch in batches)
            yield from ((f"{path}[{index}]", list(row)) for index, row in enumerate(rows))
        except pyarrow.ArrowException as error:
            raise InvalidInput(f"cannot read {path} as Parquet: {error}") from None


def _cells(column: Any) -> list[Any]:
    if getattr(column.type, "unit", None) == "ns" and hasattr(column.type, "tz"):  # Python's times are coarser
        import pyarrow

        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    return list(map(_cell, column.to_pylist()))


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):  # a column of whole numbers with a gap in it is often saved as floats
        return None if value != value else int(value) if value.is_integer() and abs(value) < 2**53 else Numeral(value)
    if isinstance(value, list | tuple):
        return list(map(_cell, value))
    if isinstance(value, dict):
        return {str(name): _cell(inner) for name, inner in value.items()}
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else Numeral(value)
