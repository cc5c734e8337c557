"""The HTTP API."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from ..models.bandits.position import ITEMISED, MEASURED_SLOTS, WHOLE_SHELF
from ..schemas import limits
from ..schemas.answers import Weight
from ..schemas.errors import InvalidInput, shown, unknown
from ..schemas.events import split_json, split_lines
from ..schemas.requests import REQUEST_TYPES
from ..streams.peers import FORWARDED
from ..streams.worker import Unavailable, Worker
from .access import Access

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_JSON_LINES = ("application/x-ndjson", "application/jsonl", "application/ndjson")
_FLAGS = {"true": True, "1": True, "": True, "false": False, "0": False}


def build_app(worker: Worker, access: Access) -> web.Application:
    api, app = _Api(worker), web.Application(client_max_size=limits.BODY_BYTES)
    serving, admin = partial(_guarded, access, False), partial(_guarded, access, True)
    app.add_routes(
        [
            *(web.post(f"/v1/{kind}", serving(partial(api.answer, kind))) for kind in REQUEST_TYPES),
            web.post("/v1/events", serving(api.events)),
            web.get("/v1/stats", serving(api.stats)),
            web.get("/v1/templates/{name}/weights", admin(api.weights)),
            web.get("/v1/pages/{name}/weights", admin(api.page_weights)),
            web.get("/v1/dead-letters", admin(api.dead_letters)),
            web.get("/healthz", api.health),
            web.get("/readyz", api.readiness),
        ]
    )
    calls = [f"{route.method} {route.resource.canonical}" for route in app.router.routes() if route.resource]
    app.router.add_route("*", "/{path:.*}", partial(_no_such_call, [call for call in calls if "HEAD" not in call]))
    return app


def _json(body: Any, status: int = 200) -> web.Response:
    encoded = body if isinstance(body, bytes) else msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")


def _error(status: int, message: str) -> web.Response:
    return _json({"error": message}, status)


def _guarded(access: Access, admin: bool, handler: Handler) -> Handler:
    async def guarded(request: web.Request) -> web.StreamResponse:
        try:
            access.check(request, admin)
            return await handler(request)
        except InvalidInput as error:
            return _error(400, str(error))
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            return _error(400, "the body is cut short, or does not match its Content-Encoding")
        except Unavailable as error:
            response = _error(503, str(error))
            response.headers["Retry-After"] = "1"
            return response
        except web.HTTPRequestEntityTooLarge:
            return _error(413, f"the body is larger than {limits.BODY_BYTES} bytes; send it in parts")
        except web.HTTPClientError as error:
            response = _error(error.status, error.text or error.reason)
            response.headers.update({name: value for name, value in error.headers.items() if name != "Content-Type"})
            return response

    return guarded


async def _no_such_call(calls: list[str], request: web.Request) -> web.Response:
    status = 405 if any(call.endswith(f" {request.path}") for call in calls) else 404
    return _error(status, f"there is no {request.method} {shown(request.path)}; the calls are {', '.join(calls)}")


class _Api:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    async def answer(self, kind: str, request: web.Request) -> web.Response:
        return _json(await self._worker.answer(kind, await request.read(), FORWARDED in request.headers))

    async def events(self, request: web.Request) -> web.Response:
        wait = _FLAGS.get(request.query.get("wait", "false").lower())
        if wait is None:
            raise InvalidInput(f"`wait` is {shown(request.query['wait'])}; expected true or false")
        split = split_lines if request.content_type in _JSON_LINES else split_json
        events = split(await request.read())
        if len(events) > limits.EVENTS_PER_BODY:
            return _error(413, f"the body has {len(events)} events; the limit is {limits.EVENTS_PER_BODY}")
        receipt = await self._worker.publish(events, wait)
        if not receipt.accepted:
            receipt.error = receipt.rejected[0].reason if receipt.rejected else "the body holds no event"
        return _json(receipt, 200 if receipt.accepted else 400)

    async def stats(self, _: web.Request) -> web.Response:
        self._worker.require_tables()
        return _json(self._worker.tables.stats())

    async def weights(self, request: web.Request) -> web.Response:
        self._worker.require_tables()
        model, template = self._worker.model, request.match_info["name"]
        answer = self._learned(template, model.config.template(template).position_decay)
        if chooser := model.seed_choosers.get(template):
            answer["seed_weights"] = self._weights(chooser.name)
        return _json(answer)

    async def page_weights(self, request: web.Request) -> web.Response:
        self._worker.require_tables()
        model, page = self._worker.model, request.match_info["name"]
        if page not in model.page_choosers:
            raise unknown("page", page, model.page_choosers)
        return _json(self._learned(model.page_choosers[page].name, model.config.all_pages[page].position_decay))

    def _learned(self, bandit: str, position_decay: float) -> dict[str, Any]:
        curve = self._worker.model.positions.curve(bandit, position_decay, time.time())[:MEASURED_SLOTS]
        bias = {"whole_shelf": curve[:, WHOLE_SHELF].tolist(), "itemised": curve[:, ITEMISED].tolist()}
        return {"weights": self._weights(bandit), "position_bias": bias}

    def _weights(self, bandit: str) -> dict[str, Weight]:
        statistics = self._worker.model.statistics
        posterior = statistics.posterior(bandit)
        weights = map(Weight, posterior.mean.tolist(), posterior.deviations().tolist())
        return dict(zip(statistics.priors[bandit].names, weights, strict=True))

    async def dead_letters(self, _: web.Request) -> web.Response:
        return _json({"dead_letters": self._worker.tables.recent_dead_letters()})

    async def health(self, _: web.Request) -> web.Response:
        return _json({"status": "alive"})

    async def readiness(self, _: web.Request) -> web.Response:
        reason = self._worker.unready()
        return _error(503, reason) if reason else _json({"status": "ready"})
