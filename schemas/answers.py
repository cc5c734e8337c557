"""What the service says: over HTTP, and on the responses, outcomes and dead-letters topics."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from .values import FieldType


class ShelfItem(msgspec.Struct, gc=False):
    item: str
    kind: str | None
    title: str | None
    score: float
    fields: dict[str, Any] | UnsetType = UNSET


class Shelf(msgspec.Struct, gc=False):
    decision: str
    template: str
    title: str
    seed: dict[str, str]
    items: list[ShelfItem]
    degraded: bool = False
    logged: bool = False
    propensity: float | UnsetType = UNSET  # of the seed, if the service chose it
    arms: dict[str, str] | UnsetType = UNSET  # the user's, in each experiment that counts this shelf


class Shelves(msgspec.Struct, gc=False):
    shelves: list[Shelf]


class Member(msgspec.Struct, gc=False):
    """`score` is the expected reward or, if scorers vote, the share of the vote among the users compared."""

    user: str
    score: float
    decision: str | UnsetType = UNSET


class Audience(msgspec.Struct):
    """The best first. It holds no user of `missing_shards`, whose workers did not answer."""

    item: str
    template: str | None
    time: float
    users: list[Member]
    missing_shards: list[int]


class AudienceList(msgspec.Struct):
    audiences: list[Audience]


class Scorers(msgspec.Struct):
    """The trained model that a worker serves. `refused` says why it does not serve the latest one."""

    version: str | None = None
    trained: float | None = None
    validation: dict[str, float] = {}
    weights: dict[str, float] = {}
    refused: str | None = None


class Rejection(msgspec.Struct):
    index: int
    reason: str


class Receipt(msgspec.Struct):
    """The answer to a body of events."""

    accepted: int
    rejected: list[Rejection]
    error: str | UnsetType = UNSET


class Ledger(msgspec.Struct):
    """Each event that users sent is in one state, so `received` is the sum of the rest."""

    received: int = 0
    applied: int = 0
    waiting: int = 0
    duplicate: int = 0
    late: int = 0
    orphan: int = 0
    rejected: int = 0


class TemplateTotals(msgspec.Struct):
    impressions: int = 0
    reward: float = 0.0


class SeedTotals(msgspec.Struct):
    """`consistency` is the share of `choices` that went to the seed with the highest propensity."""

    choices: int
    consistency: float


class Evictions(msgspec.Struct):
    """What a memory budget dropped before its time."""

    decisions: int = 0
    waiting: int = 0
    ids: int = 0


class Stats(msgspec.Struct):
    ledger: Ledger
    templates: dict[str, TemplateTotals]
    evictions: Evictions
    seeds: dict[str, SeedTotals] = {}


class Weight(msgspec.Struct):
    mean: float
    sd: float


class Learned(msgspec.Struct):
    """`position_bias` has a curve for whole-shelf impressions, and one for itemised ones.

    `source_shares` are of the items that were looked at, one of which may come from several sources.
    """

    weights: dict[str, Weight]
    position_bias: dict[str, list[float]]
    seed_weights: dict[str, Weight] | UnsetType = UNSET
    source_shares: dict[str, float] | UnsetType = UNSET


class Status(msgspec.Struct):
    """A `degraded` worker should keep its traffic, but answers some users without their history for now."""

    status: Literal["alive", "ready", "degraded"]


class Declared(msgspec.Struct):
    """The names in a service's configuration."""

    item_fields: dict[str, FieldType]
    user_fields: dict[str, FieldType]
    context_fields: dict[str, FieldType]
    actions: list[str]
    templates: list[str]


class ImportMark(msgspec.Struct, forbid_unknown_fields=True):
    """How many events of an import have been learned."""

    events: Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class Done(msgspec.Struct):
    done: bool


class SlotOutcome(msgspec.Struct, gc=False):
    """`examined` is the position bias that it counted with, if the outcome has audits."""

    item: str
    seen: bool
    reward: float
    actions: list[str]
    pinned: bool | UnsetType = UNSET
    examined: float | UnsetType = UNSET
    explored: bool | UnsetType = UNSET


class Outcome(msgspec.Struct, gc=False):
    """What came of a decision, once its reward window has closed. `items` are in served order.

    `pairs` holds what `train` learns from, if the template names a scorer, `audits` what `evaluate` does, and
    `reasons` what its receipt explains.
    """

    decision: str
    user: str | None
    template: str
    time: float
    items: list[SlotOutcome]
    seed: dict[str, str] = {}
    propensity: float | None = None
    page: str | None = None
    page_position: int | None = None
    pairs: bytes | UnsetType = UNSET
    audits: list[bytes] | UnsetType = UNSET
    arms: dict[str, str] | UnsetType = UNSET
    reasons: bytes | UnsetType = UNSET


class DeadLetter(msgspec.Struct):
    time: float
    source: str
    reason: str
    event: str


class DeadLetters(msgspec.Struct):
    dead_letters: list[DeadLetter]
