"""A real Apache Kafka on loopback, for development and tests: Maven fetches it and Java runs it."""

import base64
import hashlib
import re
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import platformdirs
from filelock import FileLock

_POM = Path(__file__).with_name("pom.xml")
_JAVA_MAJOR = 17
_JAVA_OPTIONS = ["-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


class BrokerUnavailable(Exception):
    """This machine cannot run Kafka. The message says why."""


def java_command() -> list[str]:
    """The start of a command line that runs one of Kafka's classes. Fetches Kafka the first time."""
    return [_java(), *_JAVA_OPTIONS, "-cp", str(_libraries() / "*")]


def broker_command(port: int, data: Path, overrides: list[str]) -> list[str]:
    """Prepares `data`, keeping what it holds, and returns the command that runs the broker."""
    java = java_command()
    data.mkdir(parents=True, exist_ok=True)
    settings = data / "server.properties"
    settings.write_text(_settings(port, data.resolve() / "log"), encoding="ascii")
    if not (data / "log" / "meta.properties").exists():
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).rstrip(b"=").decode()
        _run([*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", str(settings)])
    return [*java, "kafka.Kafka", str(settings), *(part for one in overrides for part in ("--override", one))]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _settings(port: int, log: Path) -> str:
    controller = free_port()
    # A properties file is Latin-1, with Java's escapes for everything else.
    folder = "".join(f"\\u{unit}" for unit in str(log).encode("utf-16-be").hex(" ", 2).split())
    return f"""\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
log.dirs={folder}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=2000
group.initial.rebalance.delay.ms=0
"""


def _java() -> str:
    java = shutil.which("java")
    if java is None:
        raise BrokerUnavailable(f"Kafka needs Java {_JAVA_MAJOR} or later, and `java` is not on the PATH")
    version = re.search(r'version "(\d+)', _run([java, "-version"]))
    if version is None or int(version[1]) < _JAVA_MAJOR:
        raise BrokerUnavailable(f"Kafka needs Java {_JAVA_MAJOR} or later, and {java} is older")
    return java


def _libraries() -> Path:
    cache = platformdirs.user_cache_path("shelfwise", ensure_exists=True)
    folder = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    with FileLock(cache / "kafka.lock"):
        if not folder.exists():
            maven = shutil.which("mvn")
            if maven is None:
                raise BrokerUnavailable("Kafka is fetched by Maven, and `mvn` is not on the PATH")
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                pom = shutil.copy(_POM, scratch)
                goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
                _run([maven, "--batch-mode", "--quiet", "--file", str(pom), *goal])
                Path(scratch, "jars").rename(folder)
    return folder


def _run(command: list[str]) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if done.returncode:
        raise BrokerUnavailable(f"{Path(command[0]).name} failed:\n{done.stdout[-2000:]}")
    return done.stdout
