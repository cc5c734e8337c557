"""The events that users publish: the same JSON over HTTP, on Kafka and in JSON Lines files."""

import json
from typing import Annotated, Any, get_args

import msgspec
from msgspec import UNSET, Meta, UnsetType

from . import limits
from .errors import DECODE_ERRORS, InvalidInput, explain, unknown
from .values import Id, Time

Title = Annotated[str, Meta(max_length=4096)]


class BaseEvent(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    id: Id | None = None
    time: Time | None = None


class Item(BaseEvent, tag="item"):
    """Changes what it names and keeps the rest. With `if_known`, it adds no item to the catalogue."""

    item: Id
    kind: Id | UnsetType | None = UNSET
    title: Title | int | UnsetType | None = UNSET
    hidden: bool | UnsetType | None = UNSET
    fields: dict[str, Any] | None = None
    if_known: bool = False


class Value(BaseEvent, tag="value"):
    """Names one value of a category field, and places it in the taxonomy."""

    field: str
    value: Id
    title: Title | UnsetType | None = UNSET
    parent: Id | UnsetType | None = UNSET
    aliases: Annotated[list[Title], Meta(max_length=100)] | UnsetType | None = UNSET


class User(BaseEvent, tag="user"):
    user: Id
    fields: dict[str, Any] | None = None


class Alias(BaseEvent, tag="alias"):
    """The visitor `was` is `user`. What they did, and whatever comes later under the old id, goes to `user`."""

    user: Id
    was: Id


class Impression(BaseEvent, tag="impression"):
    """Items were seen: those in `seen`, or the whole shelf. `ranked` reports another system's list."""

    decision: Id
    user: Id | None = None
    seen: list[Id] | None = None
    template: str | None = None
    ranked: list[Id] | None = None
    context: dict[str, Any] | None = None


class Interaction(BaseEvent, tag="interaction"):
    """`reward` replaces that of its action."""

    action: str
    item: Id
    user: Id | None = None
    decision: Id | None = None
    count: Annotated[int, Meta(ge=1, le=limits.COUNT)] = 1
    reward: Annotated[float, Meta(ge=-limits.REWARD, le=limits.REWARD)] | None = None


Event = Item | Value | User | Alias | Impression | Interaction

_SHAPES = {shape.__struct_config__.tag: shape for shape in get_args(Event)}
_decode = msgspec.json.Decoder(Event).decode
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

RawEvent = bytes | msgspec.Raw


def decode_event(raw: RawEvent) -> Event:
    if len(raw) > limits.EVENT_BYTES:
        raise InvalidInput(f"the event has {len(raw)} bytes; the limit is {limits.EVENT_BYTES}")
    try:
        return _decode(raw)
    except DECODE_ERRORS as error:
        return _second_look(bytes(raw), error)


def _second_look(raw: bytes, error: Exception) -> Event:
    """Reads an event whose `type` is in another letter case, and else says what is wrong."""

    def refuse_constant(name: str) -> None:
        raise InvalidInput(f"{name} is not a finite number; send null or leave the field out")

    if not raw.strip():
        raise InvalidInput("the event is empty")
    try:
        data = json.loads(raw, parse_constant=refuse_constant)
    except InvalidInput:
        raise
    except (ValueError, RecursionError):
        raise explain(error, ()) from None
    if not isinstance(data, dict):
        raise InvalidInput("an event is a JSON object with a `type`")
    if "type" not in data:
        raise InvalidInput(f"`type` is missing; expected one of {', '.join(_SHAPES)}")
    if (kind := str(data["type"]).strip().casefold()) not in _SHAPES:
        raise unknown("type", str(data["type"]), _SHAPES)
    try:
        return _decode(json.dumps(data | {"type": kind}) if kind != data["type"] else raw)
    except DECODE_ERRORS as remaining:
        raise explain(remaining, _SHAPES[kind].__struct_fields__) from None


def split_json(body: bytes) -> list[RawEvent]:
    """The events of a body that holds one event or an array, each still undecoded."""
    body = body.removeprefix(_BYTE_ORDER_MARK).lstrip()
    if not body.startswith(b"["):
        return [body]
    try:
        return list(_split(body))
    except DECODE_ERRORS as error:
        # Python's own encoder writes NaN, which is not JSON. That must cost its event alone.
        try:
            return [json.dumps(event).encode() for event in json.loads(body.decode(errors="surrogateescape"))]
        except (ValueError, RecursionError):
            raise explain(error, ()) from None


def split_lines(body: bytes) -> list[RawEvent]:
    return [line for line in body.removeprefix(_BYTE_ORDER_MARK).splitlines() if line.strip()]
