"""The topics of one service, and how they are made."""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from kafka.admin import ConfigResource, KafkaAdminClient
from kafka.errors import KafkaError, TopicAlreadyExistsError

from ...schemas.config import Config
from ...schemas.errors import InvalidInput
from ..checkpoint import IncompatibleStore
from .security import PASSWORD, USERNAME, Security

MESSAGE_BYTES = 4 * 1024 * 1024
INPUTS = ("impressions", "interactions", "users", "items")
ADMIN_ERRORS = (KafkaError, OSError)

_DAY_MS = 86_400_000
_COMPACTED = ("state", "tables")
_SHARDED = ("journal", *_COMPACTED)


class Topic(NamedTuple):
    name: str
    partitions: int
    replication: int
    configs: dict[str, str]


class Topics:
    """The methods that call Kafka block."""

    def __init__(self, broker: str, config: Config) -> None:
        self.broker = broker
        self.servers = [server.strip() for server in broker.split(",")]
        self.settings = config.kafka
        self._config = config

    def __getitem__(self, name: str) -> str:
        return f"{self.settings.prefix}.{name}"

    @cached_property
    def security(self) -> Security:
        return Security(self.settings, self._config.folder or Path())

    def wanted(self, brokers: int = 3) -> list[Topic]:
        replication = self.settings.replication or min(3, brokers)
        in_sync = {"min.insync.replicas": self.settings.min_in_sync or (replication // 2 + 1 if replication > 2 else 1)}
        return [
            Topic(self[name], self.settings.partitions, replication, {k: str(v) for k, v in (own | in_sync).items()})
            for name, own in _configs(round(1000 * self._config.retention.seconds("logs"))).items()
        ]

    def commands(self, user: str) -> Iterator[str]:
        """For someone who runs Kafka's own tools: they create the topics, and let `user` run the service."""
        server = ["--bootstrap-server", self.broker]
        for topic in self.wanted():
            shape = ["--partitions", str(topic.partitions), "--replication-factor", str(topic.replication)]
            configs = [part for name, value in topic.configs.items() for part in ("--config", f"{name}={value}")]
            create = ["--create", "--if-not-exists", "--topic", topic.name]
            yield shlex.join(["kafka-topics.sh", *server, *create, *shape, *configs])
        allow = ["--add", "--allow-principal", f"User:{user}", "--resource-pattern-type", "prefixed"]
        rights = {
            "--topic": ("Read", "Write", "DescribeConfigs"),
            "--group": ("Read",),
            "--transactional-id": ("Write",),
        }
        for resource, operations in rights.items():
            allowed = [part for operation in operations for part in ("--operation", operation)]
            yield shlex.join(["kafka-acls.sh", *server, *allow, resource, self[""], *allowed])

    def ensure(self, update: bool = False) -> list[Topic]:
        """Creates those that are missing and, with `update`, gives the others their settings."""
        with self._explained(), closing(self._admin()) as admin:
            existing = set(admin.list_topics())
            wanted = self.wanted(len(admin.describe_cluster()["brokers"]))
            if not (update or self._config.pushes or self["audiences"] in existing):
                (spare,) = (topic for topic in wanted if topic.name == self["audiences"])
                wanted.remove(spare)
                with suppress(InvalidInput):  # an account that may create no topics runs without one that it never uses
                    _create(admin, [spare])
            _create(admin, [topic for topic in wanted if topic.name not in existing])
            admin.wait_for_topics([topic.name for topic in wanted], timeout_ms=30_000)
            if update and (old := [topic for topic in wanted if topic.name in existing]):
                results = admin.alter_configs([_resource(topic.name, topic.configs) for topic in old])["topic"]
                for name, result in results.items():
                    if result != "OK":
                        raise InvalidInput(f"cannot change the topic {name}: {result}")
            self._check(admin)
        return wanted

    def sources(self) -> dict[tuple[str, int], str]:
        """A name for each input partition. It holds the topic's id, as a topic made anew starts again at offset 0."""
        with closing(self._admin()) as admin:
            return {
                (topic["name"], number): f"{topic['name']}[{number}]#{str(topic['topic_id'])[:8]}"
                for topic in admin.describe_topics([self[name] for name in INPUTS])
                for number in range(len(topic["partitions"]))
            }

    def _check(self, admin: Any) -> None:
        for topic in admin.describe_topics([self[name] for name in _SHARDED]):
            if (count := len(topic["partitions"])) != self.settings.partitions:
                raise IncompatibleStore(
                    f"{topic['name']} has {count} partitions, and [kafka] partitions is "
                    f"{self.settings.partitions}; the number cannot change, so set it to {count}"
                )
        described = admin.describe_configs([_resource(self[name]) for name in _SHARDED], config_filter="all")["topic"]
        for name in _SHARDED:
            # An account that may not read them gets none.
            found = {key: entry["value"] for key, entry in described.get(self[name], {}).items()}
            policy = "compact" if name in _COMPACTED else "delete"
            too_small = int(found.get("max.message.bytes", MESSAGE_BYTES)) < MESSAGE_BYTES
            if too_small or found.get("cleanup.policy", policy) != policy:
                raise IncompatibleStore(
                    f"{self[name]} would lose data: it needs cleanup.policy={policy} and max.message.bytes of "
                    f"{MESSAGE_BYTES} or more; `shelfwise topics --create` sets them"
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ADMIN_ERRORS as error:
            # kafka-python drops a refusal that arrives with the broker's hang-up, and reports only a timeout.
            login = f", {USERNAME} and {PASSWORD}" if self.settings.sasl else ""
            raise InvalidInput(
                f"cannot use Kafka at {self.broker}: {error}; check the address{login}, and [kafka] tls and sasl"
            ) from None

    def _admin(self) -> Any:
        client: Any = KafkaAdminClient  # the type checker knows only an older release
        options = self.security.client_options()
        return client(bootstrap_servers=self.servers, client_id="shelfwise", bootstrap_timeout_ms=10_000, **options)


def _configs(logs_ms: int) -> dict[str, dict[str, Any]]:
    def kept(ms: int) -> dict[str, Any]:
        return {"cleanup.policy": "delete", "retention.ms": ms, "segment.ms": max(1000, min(_DAY_MS, ms // 4))}

    roomy, log, chat = {"max.message.bytes": MESSAGE_BYTES}, kept(logs_ms), kept(min(logs_ms, _DAY_MS))
    compacted = {
        "cleanup.policy": "compact",
        "segment.bytes": 32 * 1024 * 1024,  # so that compaction keeps up with records that change many times a second
        "segment.ms": chat["segment.ms"],
        "min.compaction.lag.ms": min(600_000, chat["segment.ms"]),  # the time that a backup has to read them
        "max.compaction.lag.ms": max(1000, chat["retention.ms"]),  # bounds how long an erased user's records stay
        "delete.retention.ms": chat["retention.ms"],
    }
    return {
        **dict.fromkeys(INPUTS, log),
        **dict.fromkeys(("journal", "outcomes", "audiences", "dead-letters"), log | roomy),
        **dict.fromkeys(_COMPACTED, compacted | roomy),
        "requests": chat,
        "responses": chat | roomy,
    }


def _resource(topic: str, configs: dict[str, str] | None = None) -> Any:
    resource: Any = ConfigResource
    return resource("topic", topic, configs)


def _create(admin: Any, topics: list[Topic]) -> None:
    shapes = {
        topic.name: {
            "num_partitions": topic.partitions,
            "replication_factor": topic.replication,
            "configs": topic.configs,
        }
        for topic in topics
    }
    for topic in admin.create_topics(shapes, raise_errors=False)["topics"] if shapes else ():
        if topic["error_code"] not in (0, TopicAlreadyExistsError.errno):  # another worker may be first
            raise InvalidInput(
                f"cannot create the topic {topic['name']}: {topic['error_message']} "
                "`shelfwise topics` prints the commands for someone who may"
            )
