"""`shelfwise.toml`: its shape, defaults and checks."""

import tomllib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from msgspec import Meta, field

from . import limits
from .errors import InvalidInput, convert, unknown
from .requests import Size
from .values import FieldType, parse_duration, parse_id

T = TypeVar("T")
Share = Annotated[float, Meta(ge=0, le=1)]

SOURCES = ("request", "popular")
CLOCK_FIELDS = ("hour", "weekday")
DEFAULT_SHELF_SIZE = 10


class Section(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    pass


class Action(Section):
    reward: Annotated[float, Meta(ge=-limits.REWARD, le=limits.REWARD)] = 0.0
    hide: bool = False


class Template(Section):
    title: str | None = None
    sources: Annotated[list[str], Meta(min_length=1)] = field(default_factory=lambda: ["popular"])
    size: Size | None = None
    reward_window: str = "1h"
    position_decay: Annotated[float, Meta(ge=0, le=2)] = 0.5
    explore: Share = 0.02

    @cached_property
    def reward_window_s(self) -> float:
        return parse_duration(self.reward_window, "reward_window")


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


class Memory(Section):
    """Budgets for the whole service, split evenly among its shards."""

    open_decisions_mb: Annotated[float, Meta(gt=0, le=1e7)] = 1024
    waiting_mb: Annotated[float, Meta(gt=0, le=1e7)] = 256
    remembered_ids: Annotated[int, Meta(ge=2)] = 8_000_000


def _default_actions() -> dict[str, Action]:
    return {name: Action(1.0) for name in ("click", "play", "like", "bookmark", "purchase")}


class Config(Section):
    templates: dict[str, Template]
    item_fields: dict[str, FieldType] = {}
    user_fields: dict[str, FieldType] = {}
    context_fields: dict[str, FieldType] = {}
    actions: dict[str, Action] = field(default_factory=_default_actions)
    learning: Learning = field(default_factory=Learning)
    kafka: Kafka = field(default_factory=Kafka)
    memory: Memory = field(default_factory=Memory)

    def template(self, name: str) -> Template:
        try:
            return self.templates[name]
        except KeyError:
            raise unknown("template", name, self.templates) from None

    def item_fields_of(self, *types: FieldType) -> list[str]:
        """Declared item fields of these types. Every item's `kind` is a category."""
        fields: dict[str, FieldType] = {"kind": "category", **self.item_fields}
        return [name for name, declared in fields.items() if declared in types]

    @cached_property
    def label_fields(self) -> list[str]:
        """The item fields whose values are labels: categories first, then texts."""
        return self.item_fields_of("category") + self.item_fields_of("text")

    @cached_property
    def smallest_reward(self) -> float:
        """The unit of reward, so that nothing depends on the scale that the user chose."""
        sizes = [action.reward for action in self.actions.values() if action.reward > 0]
        return min(sizes, default=1.0)


def load_config(path: Path) -> Config:
    try:
        return parse_config(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInput(f"cannot read the configuration {path}: {error.strerror}") from None
    except UnicodeError:
        raise InvalidInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def parse_config(text: str) -> Config:
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"not valid TOML: {error}") from None
    for key in data.keys() - set(Config.__struct_fields__):
        raise unknown("section", key, Config.__struct_fields__)
    config = Config(
        templates=_named(data, "templates", Template),
        item_fields=_fields(data, "item_fields"),
        user_fields=_fields(data, "user_fields"),
        context_fields=_fields(data, "context_fields"),
        actions=_actions(data),
        learning=convert(data.get("learning", {}), Learning, "[learning]"),
        kafka=convert(data.get("kafka", {}), Kafka, "[kafka]"),
        memory=convert(data.get("memory", {}), Memory, "[memory]"),
    )
    _check(config)
    return config


def _table(data: dict[str, Any], section: str) -> dict[str, Any]:
    table = convert(data.get(section, {}), dict[str, Any], f"[{section}]")
    return {parse_id(name, f"a name in [{section}]"): value for name, value in table.items()}


def _named(data: dict[str, Any], section: str, shape: type[T]) -> dict[str, T]:
    return {name: convert(value, shape, f"[{section}.{name}]") for name, value in _table(data, section).items()}


def _fields(data: dict[str, Any], section: str) -> dict[str, FieldType]:
    fields = {name: str(declared).lower() for name, declared in _table(data, section).items()}
    for name, declared in fields.items():
        if declared not in get_args(FieldType):
            raise InvalidInput(f"[{section}] {name}: {unknown('field type', declared, get_args(FieldType))}")
    return convert(fields, dict[str, FieldType], section)


def _actions(data: dict[str, Any]) -> dict[str, Action]:
    return {
        name: convert(value if isinstance(value, dict) else {"reward": value}, Action, f"[actions] {name}")
        for name, value in _table(data, "actions").items()
    } or _default_actions()


def _check(config: Config) -> None:
    if not config.templates:
        raise InvalidInput('there is no template; add one, such as [templates.home] with sources = ["popular"]')
    if config.item_fields.get("kind", "category") != "category":
        raise InvalidInput("[item_fields] kind: every item's `kind` is a category; choose another name")
    for name in config.context_fields.keys() & set(CLOCK_FIELDS):
        raise InvalidInput(f"[context_fields] {name} is always there; remove this line")
    for name in (name for name in config.context_fields if name.startswith("user.")):
        raise InvalidInput(f"[context_fields] {name}: names that start with `user.` stand for [user_fields]")
    if config.learning.half_life_s < 60:
        raise InvalidInput('[learning] half_life must be at least "1m"')
    for name, template in config.templates.items():
        try:
            _check_template(template)
        except InvalidInput as error:
            raise InvalidInput(f"[templates.{name}]: {error}") from None


def _check_template(template: Template) -> None:
    parse_duration(template.reward_window, "reward_window")
    for source in template.sources:
        if source not in SOURCES:
            raise unknown("source", source, SOURCES)
