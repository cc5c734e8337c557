"""What handlers share."""

from typing import Any

import msgspec
from aiohttp import web


def json_reply(body: Any, status: int = 200) -> web.Response:
    encoded = body if isinstance(body, bytes) else msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")


def error_reply(status: int, message: str) -> web.Response:
    return json_reply({"error": message}, status)
