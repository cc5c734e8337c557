"""The calls that say why. Any worker takes them, and passes them to the one that owns the user."""

from aiohttp import web

from ..schemas.errors import shown
from ..schemas.receipts import DecisionReceipt, Preview, PreviewRequest
from ..schemas.requests import decode_request
from ..schemas.values import parse_id, parse_time
from ..streams import explaining
from ..streams.intake import locate
from ..streams.peers import FORWARDED
from ..streams.worker import Worker
from .openapi import Call
from .replies import error_reply, json_reply

_TEXTS = (
    ("user", "Whose it is, if the id is another system's."),
    ("since", "A time before its window closed, which shortens the search for another system's id."),
)


class Explaining:
    def __init__(self, worker: Worker, admin_token: str | None, is_demo: bool) -> None:
        self._worker, self._admin_token, self._is_demo = worker, admin_token, is_demo

    def calls(self) -> list[Call]:
        summary = "What was shown, why, and what came of it"
        return [
            Call("GET", "/v1/decisions/{id}", "admin", summary, self.receipt, DecisionReceipt, texts=_TEXTS),
            Call("POST", "/v1/preview", "admin", "A page that teaches nothing", self.preview, Preview, PreviewRequest),
        ]

    async def receipt(self, request: web.Request) -> web.Response:
        decision, query = parse_id(request.match_info["id"], "id"), request.query
        user = parse_id(query["user"], "user") if "user" in query else None
        since = max(0.0, parse_time(query["since"], "since")) if "since" in query else None
        if answer := await self._from_owner(request, locate(decision, user)[0]):
            return json_reply(answer[1], answer[0])
        if receipt := await explaining.receipt(self._worker, decision, user, since):
            return json_reply(receipt)
        reason = "it may be older than `logs`, or erased; another system's id needs `?user=`"
        return error_reply(404, f"there is no decision {shown(decision)}: {reason}")

    async def preview(self, request: web.Request) -> web.Response:
        asked = decode_request(await request.read(), PreviewRequest)
        if answer := await self._from_owner(request, explaining.route_of_preview(asked)):
            return json_reply(answer[1], answer[0])
        return json_reply(await explaining.preview(self._worker, asked, self._is_demo))

    async def _from_owner(self, request: web.Request, route: int | None) -> tuple[int, bytes] | None:
        worker = self._worker
        worker.require_tables()
        if route is None or FORWARDED in request.headers or worker.shard(route):
            return None
        if (owner := worker.peers.owners.get(route % worker.store.partitions)) is None:
            return None
        call = request.method, owner + request.rel_url.raw_path_qs, await request.read()
        return await worker.peers.pass_on(*call, self._admin_token, explaining.SEARCH_DEADLINE_S + 5)
