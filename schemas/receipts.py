"""Why a shelf holds what it holds: as a receipt for a decision, and in a preview."""

from typing import Any, Literal

import msgspec

from .values import Id


class Reason(msgspec.Struct):
    """How far a feature lay above that of the average candidate, times its mean weight when the shelf was served."""

    feature: str
    contribution: float


class ExplainedItem(msgspec.Struct):
    """`explored` says that chance put it in this slot."""

    item: str
    title: str | None
    seen: bool
    reward: float
    actions: list[str]
    sources: list[str]
    reasons: list[Reason]
    pinned: bool
    explored: bool


class DecisionReceipt(msgspec.Struct):
    """`rules` are the template's as it is configured now, and the titles are today's too."""

    decision: str
    status: Literal["open", "closed", "preview"]
    user: str | None
    template: str
    time: float
    seed: dict[str, str]
    propensity: float | None
    seed_reasons: list[Reason]
    page: str | None
    page_position: int | None
    arms: dict[str, str]
    rules: dict[str, Any]
    items: list[ExplainedItem]


class PreviewRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """`why_not` is an item's id or title."""

    user: Id | None = None
    context: dict[str, Any] | None = None
    page: str | None = None
    why_not: Id | None = None


class PreviewShelf(msgspec.Struct):
    title: str
    receipt: DecisionReceipt
    why_not: str | None = None


class Preview(msgspec.Struct):
    """Only the demo's is `logged`, so that feedback on it counts."""

    shelves: list[PreviewShelf]
    logged: bool
