"""`[experiments]`, as it is written and as it is used."""

import hashlib
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from .config import HOLDOUT, Arm, Config, Experiment, Page, Section, Template
from .errors import InvalidInput, convert, unknown

_VARIABLE = (
    *("title", "sources", "scorers", "policy", "seed_policy", "explore"),
    *("where", "when", "size", "min_size", "max_per", "per_page", "new_by"),
)
_UNLEARNED = {"policy": "round_robin", "seed_policy": "random", "explore": 0.0}
_ONLY_ARM = "shelfwise"
_MOST_ARMS = 16


class _Arm(Section):
    weight: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    templates: dict[str, dict[str, Any]] = field(default_factory=dict)
    pages: dict[str, dict[str, Any]] = field(default_factory=dict)


class _Experiment(Section):
    arms: Annotated[dict[str, Any], Meta(max_length=_MOST_ARMS)] = field(default_factory=dict)
    holdout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    control: str | None = None
    templates: list[str] | None = None
    segment: str | None = None


def read_experiment(name: str, table: Any, config: Config) -> Experiment:
    written = convert(table, _Experiment, "its keys")
    arms = {arm: convert(one, _Arm, f"arm {arm}") for arm, one in written.arms.items()} or {_ONLY_ARM: _Arm()}
    if HOLDOUT in arms or len(arms) + bool(written.holdout) < 2:
        raise InvalidInput(f"it needs two arms, or a `holdout` such as 0.1; and no arm may be called {HOLDOUT}")
    total = sum(arm.weight for arm in arms.values()) / (1 - written.holdout)
    resolved = {one: _resolved(arm, arm.weight / total, config) for one, arm in arms.items()}
    changed = [template for arm in resolved.values() for template in arm.templates]
    changed += [one for arm in resolved.values() for page in arm.pages.values() for one in config.templates_of(page)]
    shelves = [one for one, template in config.templates.items() if not template.audience]
    templates = list(dict.fromkeys([*(written.templates or ()), *changed])) or shelves
    if written.holdout:
        holdout = _resolved(_Arm(templates=dict.fromkeys(templates, _UNLEARNED)), written.holdout, config)
        resolved = {**resolved, HOLDOUT: holdout} if written.arms else {HOLDOUT: holdout, **resolved}
    control = next(iter(resolved)) if written.control is None else written.control
    if control not in resolved:
        raise unknown("arm", control, resolved)
    for template in templates:
        config.template(template)
    segments = [
        name for name, kind in (*config.user_fields.items(), *config.context_fields.items()) if kind == "category"
    ]
    if written.segment not in (None, *segments):
        raise InvalidInput(
            f"segment: {unknown('category field of users or of the context', written.segment or '', segments)}"
        )
    defined = msgspec.json.encode(
        [list(arms), arms, written.holdout, written.templates, written.segment], order="sorted"
    )
    return Experiment(
        f"{name}#{hashlib.sha256(defined).hexdigest()[:8]}", resolved, control, templates, written.segment
    )


def _resolved(arm: _Arm, share: float, config: Config) -> Arm:
    templates, pages = {}, {}
    for name, changes in arm.templates.items():
        usual = config.template(name)
        for key in changes.keys() - set(_VARIABLE):
            raise InvalidInput(f"template {name}: {unknown('key that an arm can change', key, _VARIABLE)}")
        templates[name] = convert(msgspec.to_builtins(usual) | changes, Template, f"template {name}")
        if usual.audience or ("request" in usual.source_names) != ("request" in templates[name].source_names):
            raise InvalidInput(
                f"template {name}: an arm can change no template that pushes, nor add or remove `request`"
            )
    for name, changes in arm.pages.items():
        if name not in config.all_pages:
            raise unknown("page", name, config.all_pages)
        pages[name] = convert(msgspec.to_builtins(config.all_pages[name]) | changes, Page, f"page {name}")
    return Arm(share, templates, pages)
