"""Commands that read logs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter, validators

from ..client.http import HttpClient
from ..offline.formats.options import Reading
from ..offline.formats.reader import Log, Problems
from ..schemas.config_file import load_config
from ..schemas.errors import InvalidInput
from .calls import call
from .output import DEFAULT_CONFIG, DEFAULT_URL, ConfigFile, Json, Seed, progress, report, say

Files = Annotated[Path, Parameter(help="Tables, or events as JSON Lines or a JSON array; gzipped if it ends in .gz.")]
HowToRead = Annotated[Reading, Parameter(name="*", group=Group("Reading files", sort_key=1))]

AS_THEY_ARE = Reading()

_FIRST_START_S = 180.0  # a worker that has just been installed compiles before it listens


@contextmanager
def opened_log(title: str, files: Sequence[Path], reading: Reading) -> Iterator[Log]:
    if not files:
        raise InvalidInput("name at least one file")
    for file in files:
        if not file.exists():
            raise InvalidInput(f"there is no file {file}")
    with progress("Reading", sum(file.stat().st_size for file in files)) as bar:
        yield Log(list(files), reading, bar, partial(bar.restart, title))


def import_files(*files: Files, url: str = DEFAULT_URL, reading: HowToRead = AS_THEY_ARE, json: Json = False) -> int:
    """Load files into a running service, in time order. It is safe to run again, and then resumes.

    The exit status is 1 if every event was rejected.

    Parameters
    ----------
    url
        Any worker. A token is read from SHELFWISE_TOKEN.
    """
    from ..offline.importer import import_lines, name_of

    with opened_log("Importing", files, reading) as log:
        declared, problems = call(url, HttpClient.declared, patience_s=_FIRST_START_S), Problems()
        name, lines = name_of(log, declared), log.read(declared, problems, "catalogue first")
        # Sorting comes first, as a connection that waited for it would have been closed.
        lines = chain(list(islice(lines, 1)), lines)
        result = call(url, lambda client: import_lines(lines, client, problems, name))
    report(result, json)
    return int(result.rejected > 0 and not result.accepted)


def validate(
    *files: Files, config: ConfigFile = DEFAULT_CONFIG, reading: HowToRead = AS_THEY_ARE, json: Json = False
) -> int:
    """Check files as an import would read them, and warn of what would hurt learning.

    The exit status is 1 if any event would be rejected, or there is none.
    """
    settings = load_config(config)
    from ..offline.validate import validate as check

    with opened_log("Checking", files, reading) as log:
        result = check(log, settings)
    if json:
        report(result, as_json=True)
    else:
        say(", ".join(f"{count} {kind} events" for kind, count in result.events.items()) or "no events")
        if result.join_rate is not None:
            say(f"{result.join_rate:.1%} of the interactions join a list")
        say(f"{result.rejected} would be rejected", *(f"  {problem}" for problem in result.problems))
        say(*(f"warning: {warning.message}" for warning in result.warnings))
    return int(result.rejected > 0 or not result.events)


def replay(
    *files: Files,
    config: ConfigFile = DEFAULT_CONFIG,
    reading: HowToRead = AS_THEY_ARE,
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

    with opened_log("Replaying", files, reading) as log, threadpool_limits(1):
        result = replay_log(log, settings, score_last, seed)
    report(result, json)
    return int(not result.lists)
