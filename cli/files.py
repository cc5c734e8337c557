"""Commands that read logs."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ..offline.formats.reader import Format, Log
from ..schemas.config import load_config
from ..schemas.errors import InvalidInput
from .output import DEFAULT_CONFIG, DEFAULT_URL, ConfigFile, Json, progress, report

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
    from ..offline.importer import Report, import_log
    from ..web.access import TOKEN

    async def run(log: Log) -> Report:
        async with HttpClient(url, os.environ.get(TOKEN)) as client:
            return await import_log(log, client)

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
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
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
