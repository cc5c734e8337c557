"""Receipts and previews, at the worker that owns the user."""

import asyncio
import math
import time
from contextlib import aclosing

import msgspec

from ..models.decision import Decision, route_of, time_in
from ..models.page.content import Draft
from ..models.page.ranker import asker
from ..models.page.why_not import why_not
from ..models.receipts import receipt_of
from ..schemas.answers import Outcome
from ..schemas.receipts import DecisionReceipt, Preview, PreviewRequest, PreviewShelf
from ..schemas.requests import PageRequest
from ..schemas.values import parse_id
from .checkpoint import StoreError
from .decisions import outcome_of
from .intake import OWNER_END, locate
from .slots import OpenDecision, Slots
from .worker import Unavailable, Worker

SEARCH_DEADLINE_S = 20.0
_ON_ITS_WAY_S = 0.6  # to its shard, or from there to the outcomes
_CLOCK_SKEW_S, _NEARBY_S = 60, 2

_decode_outcome = msgspec.json.Decoder(Outcome).decode


async def receipt(worker: Worker, decision: str, user: str | None, since: float | None) -> DecisionReceipt | None:
    """`user` is needed for another system's id, and `since` shortens the search for its outcome."""
    route, name = locate(decision, user)
    for pause_s in (0, _ON_ITS_WAY_S):
        await asyncio.sleep(pause_s)
        if (shard := worker.shard(route)) is None:
            raise Unavailable("the worker that holds this decision is away")
        if outcome := shard.outcome_so_far(name):
            return receipt_of(worker.model, outcome, "open")
        if outcome := await _closed(worker, route, name, since):
            return None if shard.has_erased(outcome.user, outcome.time) else receipt_of(worker.model, outcome, "closed")
    return None


async def _closed(worker: Worker, route: int, name: str, since: float | None) -> Outcome | None:
    """It is looked for where each reward window would put it, and then, as it may have closed early, from its start."""
    served, now = time_in(name) or 0, time.time()
    searches = [(since, math.inf)]
    if since is None:
        ends = sorted({served + one.reward_window_s for one in worker.model.config.templates.values()})
        searches = [(end - _NEARBY_S, end + _NEARBY_S) for end in ends if served and end < now]
        searches.append((max(0, served - _CLOCK_SKEW_S) if served < now + _CLOCK_SKEW_S else 0, math.inf))
    try:
        async with asyncio.timeout(SEARCH_DEADLINE_S / 2):
            for start, end in searches:
                if outcome := await _search(worker, route, name, start or 0, end):
                    return outcome
    except TimeoutError:
        raise Unavailable("the search of the outcomes found nothing in time; narrow it with `since`") from None
    except StoreError as error:
        raise Unavailable(f"cannot read the outcomes: {error}") from None
    return None


async def _search(worker: Worker, route: int, name: str, since: float, due_by: float) -> Outcome | None:
    """Among the outcomes written from `since` on, until their windows end after `due_by`."""
    user, is_theirs, decision = name.rpartition(OWNER_END)
    start, templates = b'{"decision":' + msgspec.json.encode(decision), worker.model.config.templates
    async with aclosing(worker.store.records("outcomes", since, route % worker.store.partitions)) as batches:
        async for batch in batches:
            for outcome in (_decode_outcome(one) for one in batch if one.startswith(start)):
                if not is_theirs or outcome.user == (user or None):
                    return outcome
            for last in map(_decode_outcome, batch[-1:]):
                if last.template in templates and last.time + templates[last.template].reward_window_s > due_by:
                    return None
    return None


def route_of_preview(request: PreviewRequest) -> int | None:
    return None if request.user is None else route_of(parse_id(request.user, "user"))


async def preview(worker: Worker, request: PreviewRequest, logged: bool) -> Preview:
    asked, drafts = PageRequest(user=request.user, context=request.context, page=request.page), list[Draft]()
    user, absent = asker(asked), None if request.why_not is None else parse_id(request.why_not, "why_not")
    if not (state := worker.state(user)).known:
        raise Unavailable("the worker that holds this user is away")
    served = worker.ranker.page(asked, user, state, time.time(), drafts)
    shelves = [
        PreviewShelf(
            shelf.title,
            receipt_of(worker.model, _untouched(decision), "open" if logged else "preview"),
            absent and why_not(worker.model, absent, draft, drafts),
        )
        for (shelf, decision), draft in zip(served, drafts, strict=True)
    ]
    if logged and served:
        await worker.log([decision for _, decision in served])
    return Preview(shelves, logged)


def _untouched(decision: Decision) -> Outcome:
    slots = len(decision.items)
    return outcome_of(OpenDecision(decision, Slots(0, 0, 0, bytes(slots), bytes(8 * slots), ()), 0))
