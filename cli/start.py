"""Commands that write a file to start from."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Group, Parameter

from ..offline.formats.options import Reading, Spelling
from ..offline.formats.reader import Problems
from ..schemas.config_file import parse_config
from ..schemas.errors import InvalidInput, unknown
from ..schemas.topics import TOPICS, topic_schema
from .files import opened_log
from .output import DEFAULT_CONFIG, Flag, Json, check_output, report, say, write_file

_AS_IT_IS = Spelling()


class Drafted(msgspec.Struct):
    config: str
    fields: dict[str, str]
    templates: list[str]
    next: list[str]
    problems: Problems


def init(
    *,
    from_: Path | None = None,
    config: Path = DEFAULT_CONFIG,
    force: Flag = False,
    seed: tuple[str, ...] = (),
    map: tuple[str, ...] = (),
    skip: tuple[str, ...] = (),
    spelling: Annotated[Spelling, Parameter(name="*", group=Group("Reading files", sort_key=1))] = _AS_IT_IS,
    json: Json = False,
) -> None:
    """Write a configuration, drafted from a catalogue if one is given.

    Parameters
    ----------
    from_
        A table with a row for each item: CSV, TSV, JSON Lines or Parquet.
    config
        The file to write.
    force
        Replace it if it exists.
    seed
        A category field to make shelves of, in place of the likeliest; repeat it for each.
    map
        NAME=COLUMN, such as item=Job.ID or title=Position, where the column's name does not tell.
    skip
        A column to leave out.
    """
    from ..offline.draft import BLANK, draft

    check_output("--config", config, [from_])
    if config.exists() and not force:
        raise InvalidInput(f"{config} exists; name another with --config, or replace it with --force")
    text, steps, problems = BLANK, [f"shelfwise serve --config {shlex.quote(str(config))} --data data"], Problems()
    if from_:
        reading = Reading(**asdict(spelling), map=map, skip=skip)
        with opened_log("Reading", [from_], reading) as log:
            text, asked = draft(log, list(seed), problems)
        given = {
            name: value if isinstance(value, tuple) else [value] for name, value in asdict(reading).items() if value
        }
        flags = [
            part for name, values in given.items() for one in values for part in (f"--{name.replace('_', '-')}", one)
        ]
        choices = {"--decimal": " --decimal point|comma", "--date-order": " --date-order day-first|month-first"}
        steps.append(
            shlex.join(["shelfwise", "import", str(from_), "--as", "item", *flags])
            + "".join(choices[one] for one in asked)
        )
    drafted = parse_config(text)
    write_file(config, [text.encode()])
    if json:
        report(Drafted(str(config), {**drafted.item_fields}, list(drafted.templates), steps, problems), as_json=True)
        return
    say(f"Wrote {config}, with {len(drafted.item_fields)} fields and the templates {', '.join(drafted.templates)}.")
    say(
        *(f"Left out: {problem}" for problem in problems.first),
        "Look it over, and then:",
        *(f"  {step}" for step in steps),
    )


def schema(name: str, /) -> None:
    """Print the JSON Schema of a Kafka topic, or the OpenAPI document.

    Parameters
    ----------
    name
        openapi, impressions, interactions, users, items, requests, responses, outcomes, audiences or dead-letters.
    """
    if name not in ("openapi", *TOPICS):
        raise unknown("schema", name, ["openapi", *TOPICS])
    from ..web.api import api_document

    document = api_document() if name == "openapi" else topic_schema(name)
    print(msgspec.json.format(msgspec.json.encode(document)).decode())
