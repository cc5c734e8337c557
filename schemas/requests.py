"""Requests: HTTP bodies, and with `type` and `id`, the messages of the requests topic."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from . import limits
from .errors import DECODE_ERRORS, InvalidInput, explain
from .values import Id

Size = Annotated[int, Meta(ge=1, le=limits.SHELF_ITEMS)]
PageSize = Annotated[int, Meta(ge=1, le=limits.PAGE_SHELVES)]
AudienceSize = Annotated[int, Meta(ge=1, le=limits.AUDIENCE_USERS)]


class Request(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    id: Id | None = None
    user: Id | None = None
    context: dict[str, Any] | None = None
    where: dict[str, Any] | None = None
    exclude: list[Id] | None = None
    fields: Annotated[list[str], Meta(max_length=limits.VALUES_PER_FIELD)] | None = None


class Pin(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The first position is 1."""

    item: Id
    position: Size


class RankRequest(Request, tag="rank"):
    template: str
    candidates: list[Id] | None = None
    size: Size | None = None
    seed: dict[str, Id] | Id | None = None
    pins: Annotated[list[Pin], Meta(max_length=limits.SHELF_ITEMS)] | None = None
    after: str | None = None


class PageRequest(Request, tag="page"):
    """`size` is the number of shelves."""

    page: str | None = None
    size: PageSize | None = None


class AudienceRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The best users for an item. It sends nothing, and counts towards no cap."""

    item: Id
    template: str | None = None
    size: AudienceSize | None = None


class SendRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Shares out users among `items`. `size`, `per_user` and `top` override the template's `audience`.

    among    the only users to consider
    dry_run  log no decision
    publish  also write each item's audience to the audiences topic
    """

    items: Annotated[list[Id], Meta(min_length=1, max_length=limits.AUDIENCE_ITEMS)]
    template: str | None = None
    size: AudienceSize | None = None
    per_user: Size | None = None
    top: Size | None = None
    among: list[Id] | None = None
    dry_run: bool = False
    publish: bool = False


R = TypeVar("R", bound=msgspec.Struct)

REQUEST_TYPES: dict[str, type[RankRequest | PageRequest]] = {"rank": RankRequest, "page": PageRequest}


def decode_request(raw: bytes, shape: type[R], most_bytes: int = limits.REQUEST_BYTES) -> R:
    if len(raw) > most_bytes:
        raise InvalidInput(f"the request has {len(raw)} bytes; the limit is {most_bytes}")
    try:
        return msgspec.json.decode(raw or b"{}", type=shape)
    except DECODE_ERRORS as error:
        raise explain(error, shape.__struct_fields__) from None
