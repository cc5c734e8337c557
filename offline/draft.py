"""Drafts a configuration from a catalogue."""

import json
import re
from collections.abc import Iterator

from ..schemas.config import ALS_FIELD, ITEM_SEED
from ..schemas.errors import InvalidInput, unknown
from ..schemas.values import FieldType
from .formats.columns import Header
from .formats.reader import Log, Problems
from .formats.table import field_name
from .survey import NAMES_A_GROUP, Survey

_MOST: dict[FieldType, int] = {"category": 8, "text": 2, "number": 10, "date": 3, "vector": 2}  # fits 128 features
_SEEDED_TEMPLATES, _MOST_SEED_VALUES, _FEWEST_PER_SEED = 2, 5000, 4
_NAMES_AN_ARRIVAL = re.compile(r"releas|publish|posted|created|added|year")
_NAMES_NO_TASTE = re.compile(r"licen[cs]e|currency|status|format|lang|stock|availab|flag|^is_|^has_")

_REST = """
# [user_fields]       # what you know of users; one with an item field's name is compared with it
# country = "category"

# [context_fields]    # what comes with a request; hour and weekday are always there
# device = "category"

# [actions]           # without this, click, play, like, bookmark and purchase each earn 1
# click = 0.2
# purchase = 1
# dislike = { reward = -1, hide = true }
"""

BLANK = f"""# Declare the fields that your items have. `shelfwise init --from FILE` drafts them from a catalogue.

[item_fields]         # category, text, number, date, vector or stored
genre = "category"
released = "date"
{_REST}
[templates.genre_for_you]
title = "{{genre}} for you"
seeds = ["genre"]
sources = ["popular", "personal", "new"]

[templates.popular]
title = "Popular"
sources = ["popular"]

[templates.search]
sources = ["request"]
"""


def draft(log: Log, seeds: list[str], problems: Problems) -> tuple[str, list[str]]:
    """The text of a configuration, and the flags that an import of this file will ask for."""
    (path,) = log.paths
    table = log.table(path, problems)
    columns = Header(path, table.columns, log.reading).columns({}, "item")
    places = {name: at for name, at in columns.fields.items() if name != ALS_FIELD}
    surveys = {at: Survey(name, log.cells(path, table, at)) for name, at in places.items()}
    rows = 0
    for _, cells in table.rows:
        rows += 1
        for at, survey in surveys.items():
            survey.see(cells[at])
    if not rows:
        raise InvalidInput(f"{path} has no rows below its header")
    verdicts = _within_budget({survey.name: survey for survey in surveys.values()})
    of_type: dict[FieldType, list[Survey]] = {
        kind: [one for one in surveys.values() if verdicts[one.name][0] == kind] for kind in _MOST
    }
    has_titles = "title" in columns.roles
    if has_titles and not of_type["category"]:
        verdicts = {"title": ("text", "its words count"), **verdicts}
    named = ", ".join(f"{role} from {table.columns[at]}" for role, at in columns.roles.items())
    lines = [_comment(f"Drafted from {rows} rows of {path.name}: {named}."), "", "[item_fields]"]
    width = max((len(f"{_key(name)} = {kind}") for name, (kind, _) in verdicts.items()), default=0) + 2
    lines += [
        f"{f'{_key(name)} = {json.dumps(kind)}':{width}}  {_comment(why)}" for name, (kind, why) in verdicts.items()
    ]
    if has_titles and "title" not in verdicts:
        lines.append('# title = "text"  # if its words say what an item is, as those of a job or a product do')
    lines += [_REST, *_templates(of_type, seeds, has_titles)]
    flags = {flag for one in of_type["number"] + of_type["date"] for flag in one.flags[verdicts[one.name][0]]}
    return "\n".join(lines), sorted(flags)


def _within_budget(surveys: dict[str, Survey]) -> dict[str, tuple[FieldType, str]]:
    verdicts = {name: survey.verdict() for name, survey in surveys.items()}
    for kind, most in _MOST.items():
        for name in sorted(
            (name for name in surveys if verdicts[name][0] == kind), key=lambda name: _merit(surveys[name])
        )[:-most]:
            verdicts[name] = (
                "stored",
                f"could be {kind}; more than {most} of those need a higher [learning] max_features",
            )
    for name, survey in surveys.items():
        if verdicts[name][0] == "category" and 4 * survey.shapes["comma"] > survey.filled:
            verdicts[name] = ("category", f"{verdicts[name][1]}; if its commas part a list, give --list-separator ,")
    return verdicts


def _merit(survey: Survey) -> tuple[bool, bool, float]:
    return (
        not _NAMES_NO_TASTE.search(survey.name),
        bool(NAMES_A_GROUP.search(survey.name)),
        round(survey.filled / survey.rows, 1),
    )


def _can_seed(survey: Survey) -> bool:
    full = [value for value, count in survey.values.items() if count >= min(_FEWEST_PER_SEED, survey.rows // 4)]
    is_flag = {value.casefold() for value in survey.values} <= {"true", "false", "yes", "no", "y", "n", "0", "1"}
    return (
        2 <= len(full) <= _MOST_SEED_VALUES and 2 * survey.filled >= survey.rows and _merit(survey)[0] and not is_flag
    )


def _templates(of_type: dict[FieldType, list[Survey]], seeds: list[str], has_titles: bool) -> Iterator[str]:
    categories = {survey.name: survey for survey in of_type["category"]}
    for name in (name for name in seeds if field_name(name) not in categories):
        raise InvalidInput(f"--seed: {unknown('category field', name, categories)}")
    fit = sorted(
        (one for one in categories.values() if _can_seed(one) and one.name != ITEM_SEED), key=_merit, reverse=True
    )
    chosen = list(map(field_name, seeds)) or [one.name for one in fit if not one.is_numeric][:_SEEDED_TEMPLATES]
    dates = sorted(of_type["date"], key=lambda one: (not _NAMES_AN_ARRIVAL.search(one.name), -one.filled))
    new_by = {"new_by": dates[0].name} if dates else {}

    def seeded(name: str) -> str:
        return _template(
            f"{name}_for_you",
            title=f"{{{name}}} for you",
            seeds=[name],
            sources=["popular", "personal", "new"],
            **new_by,
        )

    yield _template("for_you", title="Picked for you", sources=["personal", "popular"])
    yield from map(seeded, dict.fromkeys(chosen))
    for name in [one.name for one in fit if one.is_numeric and not seeds][:1]:
        yield _comment(f"The values of {name} are numbers. Import their titles, and this shelf can have one:")
        yield _comment(f"shelfwise import FILE --as value --set field={name}")
        yield "".join(f"# {line}\n" for line in seeded(name).splitlines())
    if has_titles:
        yield _template("more_like", title="More like {item}", like=ITEM_SEED)
    if dates:
        yield _template("new", title="New", sources=["new"], **new_by)
    yield _template("popular", title="Popular", sources=["popular"])
    yield "# For /v1/rank with your own candidates, and for the lists of your logs."
    yield _template("search", sources=["request"])


def _template(name: str, **keys: object) -> str:
    return f"[templates.{_key(name)}]\n" + "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items()
    )


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def _comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)
