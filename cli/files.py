"""Commands that read logs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ..client.http import HttpClient
from ..offline.formats.reader import Format, Log, Problems
from ..schemas.config_file import load_config
from ..schemas.errors import InvalidInput
from .calls import call
from .output import DEFAULT_CONFIG, DEFAULT_URL, ConfigFile, Json, Seed, progress, report

Files = Annotated[Path, Parameter(help="JSON Lines in time order, or a JSON array; gzipped if it ends in .gz.")]
FileFormat = Annotated[Format, Parameter(help="Whose events the files hold.")]
ListTemplate = Annotated[str | None, Parameter(help="The template of another system's lists, if there are several.")]
Encoding = Annotated[str | None, Parameter(help="Of the files, such as cp1252 or utf-16, if it is not UTF-8.")]


@contextmanager
def opened_log(
    title: str, files: Sequence[Path], format: Format, template: str | None, encoding: str | None
) -> Iterator[Log]:
    if not files:
        raise InvalidInput("name at least one file")
    for file in files:
        if not file.exists():
            raise InvalidInput(f"there is no file {file}")
    with progress(title, sum(file.stat().st_size for file in files)) as advance:
        yield Log(list(files), format, template, advance, encoding)


def import_files(
    *files: Files,
    url: str = DEFAULT_URL,
    format: FileFormat = "events",
    template: ListTemplate = None,
    encoding: Encoding = None,
    json: Json = False,
) -> int:
    """Load events into a running service. The exit status is 1 if all were rejected.

    Parameters
    ----------
    url
        Any worker. A token is read from SHELFWISE_TOKEN.
    """
    from ..offline.importer import Report, import_lines

    async def run(client: HttpClient) -> Report:
        problems = Problems()
        return await import_lines(log.read((await client.stats()).templates, problems), client, problems)

    with opened_log("Importing", files, format, template, encoding) as log:
        result = call(url, run)
    report(result, json)
    return int(result.rejected > 0 and not result.accepted)


def replay(
    *files: Files,
    config: ConfigFile = DEFAULT_CONFIG,
    format: FileFormat = "events",
    template: ListTemplate = None,
    encoding: Encoding = None,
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

    with opened_log("Replaying", files, format, template, encoding) as log, threadpool_limits(1):
        result = replay_log(log, settings, score_last, seed)
    report(result, json)
    return int(not result.lists)
