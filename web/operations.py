"""The calls of whoever watches and steers the service."""

from functools import partial
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from ..schemas.operations import Controls, Overview, Timeline, Undone, UndoRequest
from ..schemas.requests import decode_request
from ..schemas.values import parse_duration
from ..streams import admin
from ..streams.entries import Control
from ..streams.monitor import Monitor
from ..streams.worker import Worker
from .metrics import Metrics
from .openapi import Call
from .replies import json_reply

_LAST = "last", "How far back, such as 15m, which is the default, or 24h."


class Operations:
    def __init__(self, worker: Worker, monitor: Monitor, metrics: Metrics) -> None:
        self._worker, self._monitor, self._metrics = worker, monitor, metrics

    def calls(self) -> list[Call]:
        return [
            Call("GET", "/v1/status", "admin", "Alarms, controls, lag and workers", self.status, Overview),
            Call(
                "GET", "/v1/timeline", "admin", "Events and rewards over time", self.timeline, Timeline, texts=(_LAST,)
            ),
            Call("POST", "/v1/pause", "admin", "Holds what is learned still", partial(self.order, "pause"), Controls),
            Call("POST", "/v1/resume", "admin", "Ends a pause", partial(self.order, "resume"), Controls),
            Call("POST", "/v1/undo", "admin", "Masks a time range, or takes that back", self.undo, Undone, UndoRequest),
            Call("GET", "/metrics", "serving", "For Prometheus", self.metrics, str),
        ]

    async def status(self, _: web.Request) -> web.Response:
        return json_reply(self._monitor.overview())

    async def timeline(self, request: web.Request) -> web.Response:
        return json_reply(self._monitor.timeline(parse_duration(request.query.get("last", "15m"), "`last`")))

    async def order(self, order: Any, _: web.Request) -> web.Response:
        return json_reply(await admin.control(self._worker, Control(order)))

    async def undo(self, request: web.Request) -> web.Response:
        return json_reply(await admin.undo(self._worker, decode_request(await request.read(), UndoRequest)))

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=self._metrics.text(), headers={"Content-Type": CONTENT_TYPE_LATEST})
