"""Commands that read logs."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ..offline.formats.lines import Line
from ..offline.formats.reader import Format, Log, Problems
from ..schemas.config_file import load_config
from ..schemas.errors import InvalidInput
from .output import DEFAULT_CONFIG, DEFAULT_URL, ConfigFile, Json, Seed, progress, report

Files = Annotated[Path, Parameter(help="JSON Lines in time order, or a JSON array; gzipped if it ends in .gz.")]
FileFormat = Annotated[Format, Parameter(help="Whose events the files hold.")]
ListTemplate = Annotated[str | None, Parameter(help="The template of Metarank's lists, if there are several.")]


@contextmanager
def _opened(title: str, files: tuple[Path, ...], format: Format, template: str | None) -> Iterator[Log]:
    if not files:
        raise InvalidInput("name at least one file")
    for file in files:
        if not file.exists():
            raise InvalidInput(f"there is no file {file}")
    with progress(title, sum(file.stat().st_size for file in files)) as advance:
        yield Log(list(files), format, template, advance)


def import_files(
    *files: Files,
    url: str = DEFAULT_URL,
    format: FileFormat = "events",
    template: ListTemplate = None,
    json: Json = False,
) -> int:
    """Load events into a running service. The exit status is 1 if all were rejected.

    Parameters
    ----------
    url
        Any worker. A token is read from SHELFWISE_TOKEN.
    """
    from ..client.http import HttpClient
    from ..offline.importer import Report, import_lines
    from ..web.access import TOKEN

    async def run(log: Log) -> Report:
        async with HttpClient(url, os.environ.get(TOKEN)) as client:
            problems = Problems()
            return await import_lines(log.read((await client.stats()).templates, problems), client, problems)

    with _opened("Importing", files, format, template) as log:
        result = asyncio.run(run(log))
    report(result, json)
    return int(result.rejected > 0 and not result.accepted)


def replay(
    *files: Files,
    config: ConfigFile = DEFAULT_CONFIG,
    format: FileFormat = "events",
    template: ListTemplate = None,
    score_last: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=1))] = 0.2,
    seed: Seed = 0,
    json: Json = False,
) -> int:
    """Rank each logged list, then learn from it, and report NDCG@10. The exit status is 1 if there is no list.

    Parameters
    ----------
    score_last
        The share of the lists, at the end, that are scored. Those with no click are left out.
    seed
        For Thompson sampling.
    """
    settings = load_config(config)
    from threadpoolctl import threadpool_limits

    from ..offline.replay import replay as replay_log

    with _opened("Replaying", files, format, template) as log, threadpool_limits(1):
        result = replay_log(log, settings, score_last, seed)
    report(result, json)
    return int(not result.lists)


def train(
    *files: Files,
    config: ConfigFile = DEFAULT_CONFIG,
    url: str = DEFAULT_URL,
    out: Path | None = None,
    format: FileFormat = "events",
    factors: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=512))] = 32,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn item vectors from the interactions in a log, by ALS, and give them to a running service.

    Parameters
    ----------
    url
        Any worker. A token is read from SHELFWISE_TOKEN.
    out
        Write the vectors to this file as events, to import later, and call no service.
    factors
        The length of a vector.
    seed
        For the first guess.
    """
    settings = load_config(config)
    if out and out.exists() and any(file.exists() and out.samefile(file) for file in (*files, config)):
        raise InvalidInput(f"--out names {out}, which is an input")
    from ..client.http import HttpClient
    from ..offline import als
    from ..offline.importer import import_lines
    from ..web.access import TOKEN

    interactions, problems = als.Interactions(settings), Problems()
    with _opened("Reading", files, format, next(iter(settings.templates))) as log:
        interactions.read(log.read(settings.templates, problems), problems, time.time())
    vectors = interactions.vectors(factors, seed)
    events = als.vector_events(vectors, run=time.time())

    async def publish() -> None:
        async with HttpClient(url, os.environ.get(TOKEN)) as client:
            await import_lines((Line("a vector", event) for event in events), client, problems)

    if out is None:
        asyncio.run(publish())
    else:
        try:
            with out.open("wb") as file:
                file.writelines(event + b"\n" for event in events)
        except OSError as error:
            raise InvalidInput(f"cannot write {out}: {error.strerror}") from None
    report(als.Report(len(interactions.users), len(interactions), len(vectors), problems), json)
