"""Reads `shelfwise.toml`, and checks that its parts agree."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from . import limits
from .config import (
    ALS_FIELD,
    CLOCK_FIELDS,
    CUSTOM_SOURCE,
    ITEM_SEED,
    SOURCES,
    TITLE_PLACEHOLDER,
    TRAINED,
    Action,
    Config,
    Experiment,
    Kafka,
    Learning,
    Memory,
    Page,
    Push,
    Retention,
    Template,
    default_actions,
)
from .errors import InvalidInput, convert, unknown
from .experiments import read_experiment
from .values import FieldType, parse_duration, parse_id

T = TypeVar("T")

_SECTIONS = [name for name in Config.__struct_fields__ if name != "folder"]


def load_config(path: Path) -> Config:
    try:
        return parse_config(path.read_text(encoding="utf-8-sig"), path.resolve().parent)
    except OSError as error:
        raise InvalidInput(f"cannot read the configuration {path}: {error.strerror}") from None
    except UnicodeError:
        raise InvalidInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def parse_config(text: str, folder: Path | None = None) -> Config:
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"not valid TOML: {error}") from None
    for key in data.keys() - set(_SECTIONS):
        raise unknown("section", key, _SECTIONS)
    config = Config(
        templates=_templates(data),
        item_fields=_fields(data, "item_fields"),
        user_fields=_fields(data, "user_fields"),
        context_fields=_fields(data, "context_fields"),
        actions=_actions(data),
        matches=_named(data, "matches", str),
        pages=_named(data, "pages", Page),
        learning=convert(data.get("learning", {}), Learning, "[learning]"),
        kafka=_kafka(data),
        memory=convert(data.get("memory", {}), Memory, "[memory]"),
        retention=convert(data.get("retention", {}), Retention, "[retention]"),
        folder=folder,
    )
    _check(config)
    experiments = {}
    for name, table in _table(data, "experiments").items():
        with _within(f"[experiments.{name}]"):
            experiments[name] = _checked_experiment(config, read_experiment(name, table, config), experiments)
    return msgspec.structs.replace(config, experiments=experiments)


def _checked_experiment(config: Config, experiment: Experiment, others: dict[str, Experiment]) -> Experiment:
    def changed(one: Experiment) -> set[str]:
        arms = one.arms.values()
        return {f"template {name}" for arm in arms for name in arm.templates} | {
            f"page {name}" for arm in arms for name in arm.pages
        }

    for name, other in others.items():
        for both in sorted(changed(experiment) & changed(other)):
            raise InvalidInput(
                f"the experiment {name} changes the {both} too; make them arms of one, or narrow `templates`"
            )
    for name, arm in experiment.arms.items():
        with _within(f"arm {name}"):
            for template in arm.templates.values():
                _check_template(config, template)
            for page in arm.pages.values():
                _check_page(config, page)
    return experiment


def _table(data: dict[str, Any], section: str) -> dict[str, Any]:
    table = convert(data.get(section, {}), dict[str, Any], f"[{section}]")
    return {parse_id(name, f"a name in [{section}]"): value for name, value in table.items()}


def _named(data: dict[str, Any], section: str, shape: type[T]) -> dict[str, T]:
    return {name: convert(value, shape, f"[{section}.{name}]") for name, value in _table(data, section).items()}


def _templates(data: dict[str, Any]) -> dict[str, Template]:
    for name, table in _table(data, "templates").items():
        if isinstance(table, dict) and "audience" in table:  # alone, so that a misspelt key gets the right hint
            convert(table["audience"], Push, f"[templates.{name}] audience")
    return _named(data, "templates", Template)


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
    } or default_actions()


def _kafka(data: dict[str, Any]) -> Kafka:
    table = _table(data, "kafka")
    if "sasl" in table:
        table["sasl"], known = str(table["sasl"]).upper(), get_args(get_args(Kafka.__annotations__["sasl"])[0])
        with _within("[kafka] sasl"):
            _require("mechanism", table["sasl"], list(known))
    kafka = convert(table, Kafka, "[kafka]")
    if kafka.key_file and not kafka.cert_file:
        raise InvalidInput("[kafka] key_file needs its cert_file")
    if kafka.tls is False and (kafka.ca_file or kafka.cert_file):
        raise InvalidInput("[kafka] tls is false, so ca_file and cert_file would not be used; remove one or the other")
    if kafka.replication and (kafka.min_in_sync or 0) > kafka.replication:
        raise InvalidInput("[kafka] min_in_sync is more than replication, so nothing could be written")
    return kafka


def _check(config: Config) -> None:
    for name in Retention.__struct_fields__:
        config.retention.seconds(name)
    if not config.templates:
        raise InvalidInput('there is no template; add one, such as [templates.home] with sources = ["popular"]')
    if config.item_fields.get("kind", "category") != "category":
        raise InvalidInput("[item_fields] kind: every item's `kind` is a category; choose another name")
    if config.item_fields.get(ALS_FIELD, "vector") != "vector":
        raise InvalidInput(f"[item_fields] {ALS_FIELD} holds the vectors of `shelfwise train`; choose another name")
    for name in config.context_fields.keys() & set(CLOCK_FIELDS):
        raise InvalidInput(f"[context_fields] {name} is always there; remove this line")
    for name in (name for name in config.context_fields if name.startswith("user.")):
        raise InvalidInput(f"[context_fields] {name}: names that start with `user.` stand for [user_fields]")
    if config.learning.half_life_s < 60:
        raise InvalidInput('[learning] half_life must be at least "1m"')
    for item_field, user_field in config.matches.items():
        with _within(f"[matches] {item_field}"):
            _check_match(config, item_field, user_field)
    for name, template in config.templates.items():
        with _within(f"[templates.{name}]"):
            _check_template(config, template)
    for name, page in config.pages.items():
        with _within(f"[pages.{name}]"):
            _check_page(config, page)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None


def _require(what: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise unknown(what, name, known)


def _check_match(config: Config, item_field: str, user_field: str) -> None:
    _require("item field", item_field, list(config.item_types))
    _require("user field", user_field, list(config.user_fields))
    if (item_field, user_field) not in config.matched_fields:
        raise InvalidInput(f"{config.item_types[item_field]} cannot be compared with {config.user_fields[user_field]}")


def _check_template(config: Config, template: Template) -> None:
    _check_sources(config, template)
    _check_seeds(config, template)
    _check_rules(config, template)


def _check_sources(config: Config, template: Template) -> None:
    for source in template.source_names:
        if not CUSTOM_SOURCE.fullmatch(source):
            _require("source", source, [*SOURCES, "my_module:my_source", *TRAINED])
    for scorer in template.scorers:
        _require("scorer", scorer, list(TRAINED))
    if template.new_by is not None:
        _require("date field", template.new_by, config.item_fields_of("date"))


def _check_seeds(config: Config, template: Template) -> None:
    categories = config.item_fields_of("category")
    for field in template.seeds:
        _require("category field", field, categories)
    if template.like is not None:
        _require("category field", template.like, [*categories, ITEM_SEED])
    if len(set(template.seed_parts)) < len(template.seed_parts):
        raise InvalidInput("a field can stand only once in `seeds` and `like`")
    for name in TITLE_PLACEHOLDER.findall(template.title or ""):
        _require("seed in the title", name, template.seed_parts)


def _check_rules(config: Config, template: Template) -> None:
    parse_duration(template.reward_window, "reward_window")
    if template.repeat_after is not None:
        parse_duration(template.repeat_after, "repeat_after")
    if template.audience is not None:
        parse_duration(template.audience.period, "period")
        if parse_duration(template.audience.gather, "gather") > limits.NEW_ITEM_S / 2:
            raise InvalidInput(f"gather must be at most {limits.NEW_ITEM_S // 7200}h, as an item is new for a day")
    for field in template.max_per:
        _require("category field", field, config.item_fields_of("category"))
    if template.min_size and template.size and template.min_size > template.size:
        raise InvalidInput(f"min_size is {template.min_size}, which is more than its size of {template.size}")
    config.where_clauses(template.where)
    config.when_clauses(template.when)


def _check_page(config: Config, page: Page) -> None:
    for name in (*(page.templates or ()), *page.fixed):
        if config.template(name).needs_candidates:
            raise InvalidInput(f"template {name!r} ranks the caller's items, and a page request brings none")
    if page.size and len(set(page.fixed)) > page.size:
        raise InvalidInput(f"`fixed` names {len(set(page.fixed))} templates, which is more than its size")
