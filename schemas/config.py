"""`shelfwise.toml`: its shape and defaults."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, field

from . import limits
from .errors import InvalidInput, unknown
from .filters import Clause, Placeholder, parse_clauses
from .requests import AudienceSize, PageSize, Size
from .values import FieldType, parse_duration, parse_weekday

Share = Annotated[float, Meta(ge=0, le=1)]

Decay = Annotated[float, Meta(ge=0, le=2)]

SOURCES = ("request", "popular", "personal", "new", "similar", "history")
ScorerName = Literal["item_neighbour", "historical_enhancement", "xgboost", "logistic", "deep", "wide_and_deep"]
VoteName = Literal["approval", "copeland", "borda", "weighted_borda"]
SCORERS: tuple[ScorerName, ...] = get_args(ScorerName)
VOTES: tuple[VoteName, ...] = get_args(VoteName)
TRAINED = (*SCORERS, *VOTES)
DEFAULT_VOTERS: tuple[ScorerName, ...] = ("item_neighbour", "historical_enhancement", "xgboost", "wide_and_deep")
CHALLENGERS = ("neural_lints", "ranking_network")
CUSTOM_SOURCE = re.compile(r"\w+(\.\w+)*:\w+")
TITLE_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
ITEM_SEED = "item"
ALS_FIELD = "als"
HOLDOUT = "holdout"
DEFAULT_PAGE = "home"
CLOCK_FIELDS = ("hour", "weekday")
DEFAULT_SHELF_SIZE = 10
_PUSH_REPEAT_AFTER = "30d"


class Section(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    pass


class Action(Section):
    reward: Annotated[float, Meta(ge=-limits.REWARD, le=limits.REWARD)] = 0.0
    hide: bool = False
    follow: bool | None = None  # false ends it
    grade: Annotated[float, Meta(ge=-limits.REWARD, le=limits.REWARD)] | None = None


class Push(Section):
    """How a template's items are sent to users. A user gets only an item among their `top` of those on offer."""

    size: AudienceSize = 250
    per_user: Size = 1
    period: str = "1d"
    top: Size = 10
    on_new_item: bool = False
    gather: str = "2s"

    @cached_property
    def gather_s(self) -> float:
        return parse_duration(self.gather, "gather")

    @cached_property
    def period_s(self) -> float:
        return parse_duration(self.period, "period")


class Template(Section):
    title: str | None = None
    sources: Annotated[list[str], Meta(min_length=1, max_length=16)] | None = None
    seeds: Annotated[list[str], Meta(max_length=2)] = []
    like: str | None = None
    where: dict[str, Any] = {}
    when: dict[str, Any] = {}
    size: Size | None = None
    min_size: Size | None = None
    max_per: dict[str, Size] = {}
    per_page: PageSize | None = None
    new_by: str | None = None
    reward_window: str = "1h"
    repeat_after: str | None = None
    position_decay: Decay = 0.5
    explore: Share = 0.02
    policy: Literal["bandit", "affinity", "round_robin"] = "bandit"
    seed_policy: Literal["bandit", "random"] = "bandit"
    scorers: list[str] = []
    audience: Push | None = None
    shadow: bool = False

    @cached_property
    def scorer_names(self) -> list[str]:
        """The trained scorers and votes that are features of its bandit."""
        return list(dict.fromkeys([*self.scorers, *(name for name in self.source_names if name in TRAINED)]))

    @cached_property
    def source_names(self) -> list[str]:
        return list(dict.fromkeys(self.sources or ["similar" if self.like else "popular"]))

    @cached_property
    def needs_candidates(self) -> bool:
        return self.source_names == ["request"]

    @cached_property
    def seed_parts(self) -> list[str]:
        return [*self.seeds, self.like] if self.like else self.seeds

    @cached_property
    def repeat_after_s(self) -> float:
        away = self.repeat_after or (self.audience and _PUSH_REPEAT_AFTER)
        return parse_duration(away, "repeat_after") if away else 0.0

    @cached_property
    def remembered_s(self) -> float:
        """How long a user's shard must know what this template served them."""
        return max(self.repeat_after_s, self.audience.period_s if self.audience else 0.0)

    @cached_property
    def reward_window_s(self) -> float:
        return parse_duration(self.reward_window, "reward_window")


class Page(Section):
    templates: list[str] | None = None
    fixed: list[str] = []
    size: PageSize | None = None
    position_decay: Decay = 0.3
    explore: Share = 0.02


class Arm(Section):
    """`share` is of all users. `templates` and `pages` are whole: the usual settings, with the arm's own on top."""

    share: float
    templates: dict[str, Template]
    pages: dict[str, Page]


class Experiment(Section):
    """`id` changes with its arms, so that an experiment that is changed starts afresh."""

    id: str
    arms: dict[str, Arm]
    control: str
    templates: list[str]
    segment: str | None


class Learning(Section):
    half_life: str = "30d"
    max_features: Annotated[int, Meta(ge=8, le=512)] = 128

    @cached_property
    def half_life_s(self) -> float:
        return parse_duration(self.half_life, "half_life")


class Kafka(Section):
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,200}$")] = "shelfwise"
    partitions: Annotated[int, Meta(ge=1, le=1024)] = 8
    replication: Annotated[int, Meta(ge=1, le=9)] | None = None
    min_in_sync: Annotated[int, Meta(ge=1, le=9)] | None = None
    tls: bool | None = None  # on if any setting below is given
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None


class Retention(Section):
    idle_users: str = "365d"
    logs: str = "7d"
    erasures: str = "3650d"

    def seconds(self, name: str) -> float:
        return parse_duration(getattr(self, name), f"[retention] {name}")


class Memory(Section):
    """Budgets for the whole service, split evenly among its shards."""

    open_decisions_mb: Annotated[float, Meta(gt=0, le=1e7)] = 1024
    waiting_mb: Annotated[float, Meta(gt=0, le=1e7)] = 256
    remembered_ids: Annotated[int, Meta(ge=2)] = 8_000_000


def default_actions() -> dict[str, Action]:
    return {name: Action(1.0) for name in ("click", "play", "like", "bookmark", "purchase")}


class Config(Section):
    templates: dict[str, Template]
    item_fields: dict[str, FieldType] = {}
    user_fields: dict[str, FieldType] = {}
    context_fields: dict[str, FieldType] = {}
    actions: dict[str, Action] = field(default_factory=default_actions)
    matches: dict[str, str] = {}
    pages: dict[str, Page] = {}
    experiments: dict[str, Experiment] = {}
    learning: Learning = field(default_factory=Learning)
    kafka: Kafka = field(default_factory=Kafka)
    memory: Memory = field(default_factory=Memory)
    retention: Retention = field(default_factory=Retention)
    folder: Path | None = None  # of the file, where the modules of custom sources are looked for

    def template(self, name: str) -> Template:
        try:
            return self.templates[name]
        except KeyError:
            raise unknown("template", name, self.templates) from None

    @cached_property
    def all_pages(self) -> dict[str, Page]:
        """The first is the default: `home`, or else the first declared, or else one of every template."""
        pages = self.pages or {DEFAULT_PAGE: Page()}
        return dict(sorted(pages.items(), key=lambda named: named[0] != DEFAULT_PAGE))

    def templates_of(self, page: Page) -> list[str]:
        """The fixed ones first."""
        anywhere = [name for name, one in self.templates.items() if not (one.needs_candidates or one.audience)]
        return list(dict.fromkeys([*page.fixed, *(anywhere if page.templates is None else page.templates)]))

    @cached_property
    def variants(self) -> list[tuple[str, Template]]:
        """Each template as it usually is, and as each arm has it."""
        arms = (arm for experiment in self.experiments.values() for arm in experiment.arms.values())
        return [*self.templates.items(), *(named for arm in arms for named in arm.templates.items())]

    def uses_source(self, *names: str) -> bool:
        return any(name in template.source_names for _, template in self.variants for name in names)

    def for_logged_lists(self, as_template: Callable[[Template], Template]) -> "Config":
        """With no pages or experiments, and no user who expires on a log's clock."""
        templates, forever = {name: as_template(one) for name, one in self.templates.items()}, Retention("99999w")
        return msgspec.structs.replace(self, templates=templates, pages={}, experiments={}, retention=forever)

    @cached_property
    def scorer_names(self) -> list[str]:
        return list(dict.fromkeys(name for _, template in self.variants for name in template.scorer_names))

    @cached_property
    def remembered_s(self) -> dict[str, float]:
        return {name: template.remembered_s for name, template in self.templates.items() if template.remembered_s}

    @cached_property
    def pushes(self) -> dict[str, Push]:
        return {name: template.audience for name, template in self.templates.items() if template.audience}

    @cached_property
    def item_types(self) -> dict[str, FieldType]:
        """The declared item fields, and those that are always there."""
        return {"kind": "category", **self.item_fields, ALS_FIELD: "vector"}

    def item_fields_of(self, *types: FieldType) -> list[str]:
        return [name for name, declared in self.item_types.items() if declared in types]

    @cached_property
    def matched_fields(self) -> list[tuple[str, str]]:
        """Pairs of an item field and a user field that can be compared."""
        pairs = dict.fromkeys([*((name, name) for name in self.item_types), *self.matches.items()])
        kinds = ({"category", "text"}, {"number"}, {"date"}, {"vector"})
        return [
            (item, user)
            for item, user in pairs
            if any({self.item_types.get(item), self.user_fields.get(user)} <= kind for kind in kinds)
        ]

    def where_clauses(self, where: Mapping[str, Any]) -> list[Clause]:
        placeholders = [f"user.{name}" for name in self.user_fields] + [f"context.{n}" for n in self.context_fields]
        try:
            return parse_clauses(where, self.item_types, placeholders)
        except InvalidInput as error:
            raise InvalidInput(f"where: {error}") from None

    def when_clauses(self, when: Mapping[str, Any]) -> list[Clause]:
        fields: dict[str, FieldType] = {"hour": "number", "weekday": "category", **self.context_fields}
        fields |= {f"user.{name}": declared for name, declared in self.user_fields.items()}
        flat = dict(when)
        if "user" not in fields and isinstance(flat.get("user"), dict):  # TOML nests a dotted key
            flat |= {f"user.{name}": condition for name, condition in flat.pop("user").items()}
        try:
            if "weekday" in flat:
                flat["weekday"] = _weekday_numbers(flat["weekday"])
            return parse_clauses(flat, fields, [])
        except InvalidInput as error:
            raise InvalidInput(f"when: {error}") from None

    @cached_property
    def filtered_user_fields(self) -> list[str]:
        """Those that some template's `where` or `when` reads."""
        templates = self.templates.values()
        names = [clause.field for one in templates for clause in self.when_clauses(one.when)]
        terms = (term for one in templates for clause in self.where_clauses(one.where) for term in clause.terms)
        names += [term.name for term in terms if isinstance(term, Placeholder)]
        return [name for name in self.user_fields if f"user.{name}" in names]

    @cached_property
    def label_fields(self) -> list[str]:
        """The item fields whose values are labels: categories first, then texts."""
        return self.item_fields_of("category") + self.item_fields_of("text")

    @cached_property
    def smallest_reward(self) -> float:
        """The unit of reward, so that nothing depends on the scale that the user chose."""
        sizes = [action.reward for action in self.actions.values() if action.reward > 0]
        return min(sizes, default=1.0)


def _weekday_numbers(condition: Any) -> Any:
    if isinstance(condition, dict):
        return {operator: _weekday_numbers(days) for operator, days in condition.items()}
    return [parse_weekday(day) for day in (condition if isinstance(condition, list) else [condition])]
