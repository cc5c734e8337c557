"""Metarank's events as ours. A ranking becomes an impression that carries its list."""

from typing import Any

import msgspec

from ...schemas import events
from ...schemas.errors import DECODE_ERRORS, explain
from ...schemas.values import Id, Time


class _Field(msgspec.Struct):
    name: str
    value: Any = None


class _Event(msgspec.Struct, kw_only=True, tag_field="event"):
    id: Id | None = None
    timestamp: Time | None = None
    fields: list[_Field] | None = None


class _Item(_Event, tag="item"):
    item: Id


class _User(_Event, tag="user"):
    user: Id


class _Ranked(msgspec.Struct):
    id: Id


class _Ranking(_Event, tag="ranking"):
    items: list[_Ranked]
    user: Id | None = None
    session: Id | None = None


class _Interaction(_Event, tag="interaction"):
    type: str
    item: Id
    ranking: Id | None = None
    user: Id | None = None
    session: Id | None = None


_decode = msgspec.json.Decoder(_Item | _User | _Ranking | _Interaction).decode


def from_metarank(raw: bytes, template: str) -> bytes:
    try:
        theirs = _decode(raw)
    except DECODE_ERRORS as error:
        raise explain(error, ()) from None
    fields = {field.name: field.value for field in theirs.fields or ()}
    ours: events.Event
    if isinstance(theirs, _Item):
        ours = events.Item(theirs.item, fields=fields)
        if isinstance(fields.get("title"), str):
            ours.title = fields["title"]
    elif isinstance(theirs, _User):
        ours = events.User(theirs.user, fields)
    else:
        user = theirs.session if theirs.user is None else theirs.user
        if isinstance(theirs, _Ranking):
            ranked = [item.id for item in theirs.items]
            decision = "" if theirs.id is None else theirs.id
            ours = events.Impression(decision, user, template=template, ranked=ranked, context=fields or None)
        elif theirs.type == "impression" and theirs.ranking is not None:
            ours = events.Impression(theirs.ranking, user, seen=[theirs.item])
        else:
            ours = events.Interaction(theirs.type, theirs.item, user, theirs.ranking)
    ours.id, ours.time = theirs.id, theirs.timestamp
    return msgspec.json.encode(ours)
