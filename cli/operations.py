"""Commands for whoever runs the service."""

import os
import tempfile
from pathlib import Path

import msgspec

from ..client.http import HttpClient
from ..schemas.config_file import load_config
from ..schemas.errors import InvalidInput
from .calls import call
from .output import DEFAULT_CONFIG, DEFAULT_URL, AdminUrl, ConfigFile, Flag, Json, progress, report


class Backup(msgspec.Struct):
    file: str
    records: int
    bytes: int


def backup(file: Path, /, *, url: AdminUrl = DEFAULT_URL, json: Json = False) -> None:
    """Write all that a running service has stored to one file. The service goes on meanwhile.

    Parameters
    ----------
    file
        An earlier backup of this name is replaced, once the new one is whole.
    """

    async def download(client: HttpClient) -> None:
        with progress("Backing up", None) as advance:
            async for piece in client.backup():
                advance(out.write(piece))
            out.flush()
            os.fsync(out.fileno())

    try:
        if file.exists() and not (file.is_file() and _may_replace(file)):
            raise InvalidInput(f"{file} exists and is not a backup; choose another name")
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".shelfwise-") as scratch:
            partial = Path(scratch, "backup")
            partial.touch(mode=0o600)
            with partial.open("wb") as out:
                call(url, download, admin=True)
            result = _checked(partial)
            partial.replace(file)
    except OSError as error:
        raise InvalidInput(f"cannot write {file}: {error.strerror}") from None
    report(msgspec.structs.replace(result, file=str(file)), json)


def restore(file: Path, /, *, url: AdminUrl = DEFAULT_URL, merge: Flag = False, json: Json = False) -> None:
    """Load a backup into a new running service, embedded or on Kafka. Run it again to resume.

    Parameters
    ----------
    file
        What `shelfwise backup` wrote.
    merge
        Add it to a service that already holds other data.
    """
    from ..streams.backup import read_parts

    async def upload(client: HttpClient) -> None:
        with file.open("rb") as source, progress("Restoring", result.bytes) as advance:
            for _, packed in read_parts(source):
                await client.restore(packed, merge)
                advance(len(packed))

    result = _checked(file)  # so that nothing of a damaged file is loaded
    call(url, upload, admin=True)
    report(result, json)


def _may_replace(file: Path) -> bool:
    from ..streams.backup import MAGIC

    with file.open("rb") as source:
        return source.read(len(MAGIC)) in (MAGIC, b"")


def _checked(file: Path) -> Backup:
    from ..streams.backup import read_parts

    try:
        with file.open("rb") as source:
            return Backup(str(file), sum(len(part.records) for part, _ in read_parts(source)), source.tell())
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{file}: {error}") from None


class TopicList(msgspec.Struct):
    topics: list[dict[str, object]]


def topics(
    *,
    config: ConfigFile = DEFAULT_CONFIG,
    broker: str = "127.0.0.1:9092",
    create: Flag = False,
    user: str = "shelfwise",
    json: Json = False,
) -> None:
    """Print the commands that create the service's Kafka topics and rights, or create the topics.

    Parameters
    ----------
    broker
        HOST:PORT, or several with commas.
    create
        Create those that are missing, and give all their settings.
    user
        The Kafka account that the workers will use.
    """
    from ..streams.kafka.topics import Topics

    planned = Topics(broker, load_config(config))
    wanted = planned.ensure(update=True) if create else planned.wanted()
    if json:
        report(TopicList([topic._asdict() for topic in wanted]), as_json=True)
    else:
        print("\n".join([f"{topic.name} is ready" for topic in wanted] if create else planned.commands(user)))
