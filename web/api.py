"""The HTTP API."""

import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from ..models import learned
from ..models.model import Model
from ..schemas import limits
from ..schemas.answers import (
    Audience,
    AudienceList,
    DeadLetters,
    Declared,
    Done,
    ImportMark,
    Learned,
    Outcome,
    Receipt,
    Scorers,
    Shelf,
    Shelves,
    Stats,
    Status,
)
from ..schemas.errors import DECODE_ERRORS, InvalidInput, shown, unknown
from ..schemas.events import Event, split_json, split_lines
from ..schemas.reports import LiveReport
from ..schemas.requests import AudienceRequest, PageRequest, RankRequest, SendRequest, decode_request
from ..schemas.topics import TOPICS, topic_schema
from ..schemas.values import parse_id, parse_number, parse_time
from ..streams import admin
from ..streams.audiences import TASK_PATH, Audiences
from ..streams.entries import IMPORT
from ..streams.monitor import Monitor
from ..streams.peers import FORWARDED
from ..streams.rosters import Task
from ..streams.store import OutputLog
from ..streams.worker import Unavailable, Worker
from .access import Access
from .dashboard import add_dashboard
from .explaining import Explaining
from .metrics import Metrics
from .openapi import BINARY, JSON_LINES, Call, document
from .operations import Operations
from .replies import error_reply, json_reply

log = logging.getLogger(__name__)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_JSON_LINES = (JSON_LINES, "application/jsonl", "application/ndjson")
_FLAGS = {"true": True, "1": True, "": True, "false": False, "0": False}
_WAIT = "wait", "Return once rankings and stats reflect the events."
_IMPORTED = "imported", "An event with no `time` may be of any age, and so counts as older than an erasure."
_MERGE = "merge", "Allow a service that already holds data."
_DAYS = "days", "How many of its latest days shadow mode reports on; 7 by default."
_SINCE = "since", "Only those written from this time on: ISO 8601 or Unix seconds."
_LOGS: tuple[tuple[OutputLog, str, type], ...] = (
    ("outcomes", "The decisions whose reward windows have closed", Outcome),
    ("audiences", "The audiences that were published", Audience),
)


def build_app(worker: Worker, access: Access, is_demo: bool = False) -> web.Application:
    """It also starts the worker's audiences and its monitor."""
    app, monitor = web.Application(client_max_size=limits.BODY_BYTES), Monitor(worker)
    calls = _calls(worker, Audiences(worker, access.admin_token), monitor, Metrics(worker, monitor))
    calls += Explaining(worker, access.admin_token, is_demo).calls()
    add_dashboard(app)
    for call in calls:
        path = call.path.replace("{id}", "{id:.+}")  # aiohttp's default leaves out an id with a brace
        app.router.add_route(call.method, path, _guarded(access, call.role, call.handler))
    app.router.add_route("*", "/{path:.*}", partial(_no_such_call, [f"{call.method} {call.path}" for call in calls]))
    return app


def _calls(worker: Worker, audiences: Audiences, monitor: Monitor, metrics: Metrics) -> list[Call]:
    return [*_Api(worker, audiences).calls(), *Operations(worker, monitor, metrics).calls()]


def api_document() -> dict[str, Any]:
    nobody: Any = None  # no handler is called
    return document(_calls(nobody, nobody, nobody, nobody) + Explaining(nobody, None, False).calls())


def _guarded(access: Access, role: str, handler: Handler) -> Handler:
    async def guarded(request: web.Request) -> web.StreamResponse:
        try:
            if role != "anyone":
                access.check(request, admin=role == "admin")
            return await handler(request)
        except InvalidInput as error:
            return error_reply(400, str(error))
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            return error_reply(400, "the body is cut short, or does not match its Content-Encoding")
        except Unavailable as error:
            response = error_reply(503, str(error))
            response.headers["Retry-After"] = "1"
            return response
        except web.HTTPRequestEntityTooLarge:
            return error_reply(413, f"the body is larger than {limits.BODY_BYTES} bytes; send it in parts")
        except web.HTTPClientError as error:
            response = error_reply(error.status, error.text or error.reason)
            response.headers.update({name: value for name, value in error.headers.items() if name != "Content-Type"})
            return response

    return guarded


async def _no_such_call(calls: list[str], request: web.Request) -> web.Response:
    status = 405 if any(call.endswith(f" {request.path}") for call in calls) else 404
    return error_reply(status, f"there is no {request.method} {shown(request.path)}; the calls are {', '.join(calls)}")


async def _streamed(request: web.Request, pieces: AsyncGenerator[bytes, None], content_type: str) -> web.StreamResponse:
    async with aclosing(pieces):
        response, first = web.StreamResponse(headers={"Content-Type": content_type}), await anext(pieces, b"")
        await response.prepare(request)
        try:
            await response.write(first)
            async for piece in pieces:
                await response.write(piece)
        except (Unavailable, ConnectionError) as error:
            log.error("%s broke off: %s", request.path, error)
            if request.transport:
                request.transport.abort()  # so that the caller does not take it for the whole
    return response


def _flag(request: web.Request, name: str) -> bool:
    flag = _FLAGS.get(request.query.get(name, "false").lower())
    if flag is None:
        raise InvalidInput(f"`{name}` is {shown(request.query[name])}; expected true or false")
    return flag


class _Api:
    def __init__(self, worker: Worker, audiences: Audiences) -> None:
        self._audiences = audiences
        self._worker = worker

    def calls(self) -> list[Call]:
        events = Event | list[Event]
        of_template, of_page = (partial(self.weights, read) for read in (learned.of_template, learned.of_page))
        logs = (
            Call(
                "GET", f"/v1/{name}", "admin", summary, partial(self.records, name), shape, texts=(_SINCE,), lines=True
            )
            for name, summary, shape in _LOGS
        )
        return [
            Call("POST", "/v1/rank", "serving", "One shelf", partial(self.answer, "rank"), Shelf, RankRequest),
            Call("POST", "/v1/page", "serving", "A page", partial(self.answer, "page"), Shelves, PageRequest),
            Call("POST", "/v1/events", "serving", "Stores events", self.events, Receipt, events, (_WAIT, _IMPORTED)),
            Call("GET", "/v1/stats", "serving", "The ledger and totals of the whole service", self.stats, Stats),
            Call("GET", "/v1/declared", "serving", "The fields, actions and templates", self.declared, Declared),
            Call("GET", "/v1/imports/{name}", "serving", "How far an import has come", self.import_mark, ImportMark),
            Call("PUT", "/v1/imports/{name}", "serving", "Records that", self.import_mark, ImportMark, ImportMark),
            Call("DELETE", "/v1/users/{id}", "admin", "Erases a user and their aliases", self.erase, Done),
            Call("GET", "/v1/templates/{name}/weights", "admin", "What a template learned", of_template, Learned),
            Call("GET", "/v1/pages/{name}/weights", "admin", "What a page learned", of_page, Learned),
            Call("GET", "/v1/dead-letters", "admin", "The latest rejected events", self.dead_letters, DeadLetters),
            Call(
                "POST", "/v1/audience", "admin", "The best users for an item", self.audience, Audience, AudienceRequest
            ),
            Call(
                "POST",
                "/v1/audience/send",
                "admin",
                "Shares out users among items",
                self.send,
                AudienceList,
                SendRequest,
            ),
            Call("POST", TASK_PATH, "admin", "Between workers: their part of an audience", self.task, bytes, bytes),
            *logs,
            Call("GET", "/v1/report", "admin", "Experiments and shadow mode", self.report, LiveReport, texts=(_DAYS,)),
            Call("GET", "/v1/scorers", "admin", "The trained model that this worker serves", self.scorers, Scorers),
            Call("GET", "/v1/scorers/model", "admin", "That model's file", self.model, bytes),
            Call("PUT", "/v1/scorers/model", "admin", "Gives every worker a new model", self.put_model, Scorers, bytes),
            Call("GET", "/v1/backup", "admin", "All that is stored", self.backup, bytes),
            Call("POST", "/v1/restore", "admin", "Loads one part of a backup", self.restore, Done, bytes, (_MERGE,)),
            Call("GET", "/healthz", "anyone", "Liveness", self.health, Status),
            Call("GET", "/readyz", "anyone", "Readiness", self.readiness, Status),
            Call("GET", "/schemas/{topic}", "anyone", "A topic's JSON Schema", self.topic_schema, dict[str, Any]),
            Call("GET", "/openapi.json", "anyone", "This document", self.openapi, dict[str, Any]),
        ]

    async def answer(self, kind: str, request: web.Request) -> web.Response:
        return json_reply(await self._worker.answer(kind, await request.read(), FORWARDED in request.headers))

    async def events(self, request: web.Request) -> web.Response:
        wait, source = _flag(request, "wait"), IMPORT if _flag(request, "imported") else "http"
        split = split_lines if request.content_type in _JSON_LINES else split_json
        events = split(await request.read())
        if len(events) > limits.EVENTS_PER_BODY:
            return error_reply(413, f"the body has {len(events)} events; the limit is {limits.EVENTS_PER_BODY}")
        receipt = await self._worker.publish(events, wait, source)
        if not receipt.accepted:
            receipt.error = receipt.rejected[0].reason if receipt.rejected else "the body holds no event"
        return json_reply(receipt, 200 if receipt.accepted else 400)

    async def stats(self, _: web.Request) -> web.Response:
        self._worker.require_tables()
        return json_reply(self._worker.tables.stats())

    async def weights(self, read: Callable[[Model, str, float], Learned], request: web.Request) -> web.Response:
        self._worker.require_tables()
        return json_reply(read(self._worker.model, request.match_info["name"], time.time()))

    async def report(self, request: web.Request) -> web.Response:
        self._worker.require_tables()
        days = parse_number(request.query.get("days", 7), "days")
        return json_reply(self._worker.tables.report(max(1, min(int(days), 1000))))

    async def declared(self, _: web.Request) -> web.Response:
        config = self._worker.model.config
        fields = config.item_fields, config.user_fields, config.context_fields
        return json_reply(Declared(*fields, list(config.actions), list(config.templates)))

    async def import_mark(self, request: web.Request) -> web.Response:
        name = parse_id(request.match_info["name"], "name")
        if request.method == "PUT":
            await admin.mark_import(self._worker, name, decode_request(await request.read(), ImportMark).events)
        return json_reply(ImportMark(admin.import_mark(self._worker, name)))

    async def topic_schema(self, request: web.Request) -> web.Response:
        if (topic := request.match_info["topic"]) not in TOPICS:
            return error_reply(404, str(unknown("topic", topic, TOPICS)))
        return json_reply(topic_schema(topic))

    async def dead_letters(self, _: web.Request) -> web.Response:
        return json_reply(DeadLetters(self._worker.tables.recent_dead_letters()))

    async def erase(self, request: web.Request) -> web.Response:
        await admin.erase(self._worker, parse_id(request.match_info["id"], "id"))
        return json_reply(Done(True))

    async def backup(self, request: web.Request) -> web.StreamResponse:
        return await _streamed(request, admin.backup(self._worker), BINARY)

    async def records(self, name: OutputLog, request: web.Request) -> web.StreamResponse:
        since = max(0.0, parse_time(request.query.get("since", 0), "since"))
        return await _streamed(request, admin.records(self._worker, name, since), JSON_LINES)

    async def audience(self, request: web.Request) -> web.Response:
        return json_reply(await self._audiences.find(decode_request(await request.read(), AudienceRequest)))

    async def send(self, request: web.Request) -> web.Response:
        asked = decode_request(await request.read(), SendRequest, limits.BODY_BYTES)
        return json_reply(AudienceList(await self._audiences.send(asked)))

    async def task(self, request: web.Request) -> web.Response:
        try:
            task = msgspec.msgpack.decode(await request.read(), type=Task)
        except DECODE_ERRORS:
            raise InvalidInput("this call is for workers of the same release; use /v1/audience") from None
        return web.Response(body=msgspec.msgpack.encode(await self._audiences.rosters.run(task)), content_type=BINARY)

    async def scorers(self, _: web.Request) -> web.Response:
        self._worker.require_tables()
        return json_reply(self._worker.model.scoring.status())

    async def model(self, _: web.Request) -> web.Response:
        self._worker.require_tables()
        if (packed := self._worker.model.scoring.packed) is None:
            return error_reply(404, "this service has no trained scorers yet; run `shelfwise train`")
        return web.Response(body=packed, content_type=BINARY)

    async def put_model(self, request: web.Request) -> web.Response:
        await admin.publish_model(self._worker, await request.read())
        return await self.scorers(request)

    async def restore(self, request: web.Request) -> web.Response:
        await admin.restore(self._worker, await request.read(), _flag(request, "merge"))
        return json_reply(Done(True))

    async def health(self, _: web.Request) -> web.Response:
        return json_reply(Status("alive"))

    async def readiness(self, _: web.Request) -> web.Response:
        if reason := self._worker.unready():
            return error_reply(503, reason)
        return json_reply(Status("ready" if self._worker.learner.caught_up else "degraded"))

    async def openapi(self, _: web.Request) -> web.Response:
        return json_reply(api_document())
