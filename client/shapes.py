"""What callers pass, checked and put in the form that is sent."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict, TypeVar

import msgspec

from ..schemas import events
from ..schemas.errors import InvalidInput, convert
from ..schemas.values import Id

T = TypeVar("T")

AnyEvent = events.Event | Mapping[str, Any]

BATCH_EVENTS, _BATCH_BYTES = 1000, 1024 * 1024


class PageOptions(TypedDict, total=False):
    user: Id | None
    page: str | None
    context: Mapping[str, Any] | None
    size: int | None
    where: Mapping[str, Any] | None
    exclude: Sequence[Id] | None
    fields: Sequence[str] | None


class RankOptions(TypedDict, total=False):
    user: Id | None
    candidates: Sequence[Id] | None
    seed: Mapping[str, Id] | Id | None
    context: Mapping[str, Any] | None
    size: int | None
    where: Mapping[str, Any] | None
    exclude: Sequence[Id] | None
    pins: Sequence[Mapping[str, Any]] | None
    after: str | None
    fields: Sequence[str] | None


def _plain(value: Any) -> Any:
    """For what JSON lacks: numpy's and pandas' values, and any mapping."""
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidInput(f"a {type(value).__name__} cannot be sent as JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def as_json(value: Any) -> bytes:
    try:
        return _encode(value)
    except (TypeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"it cannot be sent as JSON: {error}") from None


def request_of(shape: type[T], options: Mapping[str, Any]) -> T:
    return convert(msgspec.json.decode(as_json(options)), shape, "the request")


def with_id(event: AnyEvent) -> bytes:
    """It raises `InvalidInput` for a malformed one. The caller's object is left as it is."""
    checked = events.decode_event(as_json(event))
    checked.id = os.urandom(12).hex() if checked.id is None else checked.id
    return _encode(checked)


def batches(raws: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    start = size = 0
    for end, raw in enumerate(raws, 1):
        size += len(raw)
        if end - start == BATCH_EVENTS or size >= _BATCH_BYTES or end == len(raws):
            yield raws[start:end]
            start, size = end, 0
