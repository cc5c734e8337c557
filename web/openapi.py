"""The OpenAPI document, generated from the types that the handlers use."""

import re
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

import msgspec

JSON, JSON_LINES, BINARY = "application/json", "application/x-ndjson", "application/octet-stream"

_ERRORS = {
    400: "The input is wrong. The message says where, and what would be right.",
    401: "The token is missing or wrong.",
    403: "The call came from a web page of another origin.",
    404: "There is no such call.",
    413: "The body is past a limit.",
    503: "The call may succeed if it is repeated later.",
}


class Error(msgspec.Struct):
    error: str


class Call(NamedTuple):
    """`body` and `answer` are types, where `bytes` and `str` are not JSON. `flags` and `texts` are in the query."""

    method: str
    path: str
    role: Literal["anyone", "serving", "admin"]
    summary: str
    handler: Any
    answer: Any
    body: Any = None
    flags: tuple[tuple[str, str], ...] = ()
    texts: tuple[tuple[str, str], ...] = ()
    lines: bool = False  # whether the answer is JSON Lines of `answer`


def document(calls: list[Call]) -> dict[str, Any]:
    shapes = list(
        {shape: 0 for call in calls for shape in (call.body, call.answer, Error) if shape not in (None, bytes, str)}
    )
    schemas, components = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    for name in ("RankRequest", "PageRequest"):  # only the requests topic needs their `type`
        components[name]["required"].remove("type")

    def content(shape: Any, lines: bool = False) -> dict[str, Any]:
        if shape is str:
            return {"text/plain": {"schema": {"type": "string"}}}
        if shape is bytes:
            return {BINARY: {"schema": {"type": "string", "format": "binary"}}}
        return {JSON_LINES if lines else JSON: {"schema": schemas[shapes.index(shape)]}}

    paths: dict[str, dict[str, Any]] = {}
    for call in calls:
        names = re.findall(r"\{(\w+)\}", call.path)
        parameters = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names]
        parameters += [
            {"name": name, "in": "query", "description": text, "schema": {"type": kind}}
            for kind, described in (("boolean", call.flags), ("string", call.texts))
            for name, text in described
        ]
        responses = {"200": {"description": call.summary, "content": content(call.answer, call.lines)}}
        responses |= {str(status): {"description": text, "content": content(Error)} for status, text in _ERRORS.items()}
        security = [] if call.role == "anyone" else [{call.role: []}, {}]
        operation = {"summary": call.summary, "parameters": parameters, "responses": responses, "security": security}
        if call.body is not None:
            operation["requestBody"] = {"required": True, "content": content(call.body)}
        paths.setdefault(call.path, {})[call.method.lower()] = operation
    tokens = {role: {"type": "http", "scheme": "bearer"} for role in ("serving", "admin")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Shelfwise", "version": version("shelfwise")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": tokens},
    }
