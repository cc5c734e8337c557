"""Serves the dashboard's files. They hold no data, so anyone may load them; the calls that they make need the token."""

import mimetypes
from functools import partial
from importlib.resources import files

from aiohttp import web

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def add_dashboard(app: web.Application) -> None:
    types = mimetypes.MimeTypes()  # Python's own table, and not the machine's
    for file in (files("shelfwise.web") / "static").iterdir():
        path = "/" if file.name == "index.html" else f"/static/{file.name}"
        app.router.add_get(path, partial(_file, file.read_bytes(), types.guess_type(file.name)[0]))


async def _file(content: bytes, content_type: str | None, _: web.Request) -> web.Response:
    return web.Response(body=content, content_type=content_type, charset="utf-8", headers=_HEADERS)
