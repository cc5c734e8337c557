"""What each public Kafka topic holds, and its JSON Schema."""

from typing import Any

import msgspec

from .answers import Audience, DeadLetter, Outcome, Shelf, Shelves
from .events import Alias, Impression, Interaction, Item, User, Value
from .requests import PageRequest, RankRequest
from .values import Id

EVENT_TOPICS: dict[type, str] = {
    Impression: "impressions",
    Interaction: "interactions",
    User: "users",
    Alias: "users",
    Item: "items",
    Value: "items",
}


class RankResponse(Shelf, kw_only=True):
    id: Id


class PageResponse(Shelves, kw_only=True):
    id: Id


class ErrorResponse(msgspec.Struct):
    """`id` is null if the request had none."""

    id: Id | None
    error: str


TOPICS: dict[str, list[type]] = {
    **{topic: [shape for shape, its in EVENT_TOPICS.items() if its == topic] for topic in EVENT_TOPICS.values()},
    "requests": [RankRequest, PageRequest],
    "responses": [RankResponse, PageResponse, ErrorResponse],
    "outcomes": [Outcome],
    "audiences": [Audience],
    "dead-letters": [DeadLetter],
}


def topic_schema(topic: str) -> dict[str, Any]:
    shapes, definitions = msgspec.json.schema_components(TOPICS[topic])
    for request in (definitions[shape.__name__] for shape in TOPICS[topic] if topic == "requests"):
        request["required"].append("id")
        request["properties"]["id"] = msgspec.json.schema(Id)
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, "title": topic, "anyOf": list(shapes), "$defs": definitions}
