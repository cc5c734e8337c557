"""The topics of one service, and how they are made."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from kafka.admin import KafkaAdminClient
from kafka.errors import KafkaError, TopicAlreadyExistsError

from ...schemas.config import Kafka
from ...schemas.errors import InvalidInput
from ..checkpoint import IncompatibleStore

MESSAGE_BYTES = 4 * 1024 * 1024
_DAY_MS = 86_400_000

_ROOMY = {"max.message.bytes": MESSAGE_BYTES}
_LOG = {"cleanup.policy": "delete", "retention.ms": 7 * _DAY_MS, "segment.ms": _DAY_MS}
_CHAT = {"cleanup.policy": "delete", "retention.ms": _DAY_MS, "segment.ms": _DAY_MS}
# Small segments let compaction keep up with records that are rewritten several times a second.
_COMPACTED = {"cleanup.policy": "compact", "segment.bytes": 32 * 1024 * 1024, "segment.ms": _DAY_MS}

INPUTS = ("impressions", "interactions", "users", "items")
_SHARDED = {"journal": _LOG | _ROOMY, "state": _COMPACTED | _ROOMY, "tables": _COMPACTED | _ROOMY}
_SETTINGS = {
    **dict.fromkeys(INPUTS, _LOG),
    **_SHARDED,
    "requests": _CHAT,
    "responses": _CHAT | _ROOMY,
    "outcomes": _LOG | _ROOMY,
    "dead-letters": _LOG | _ROOMY,
}


@dataclass(frozen=True)
class Topics:
    broker: str
    settings: Kafka

    def __getitem__(self, name: str) -> str:
        return f"{self.settings.prefix}.{name}"

    @property
    def servers(self) -> list[str]:
        return self.broker.split(",")

    def ensure(self) -> None:
        """Creates those that are missing. It blocks."""
        with closing(self._admin()) as admin:
            existing = set(admin.list_topics())
            replication = self.settings.replication or min(3, len(admin.describe_cluster()["brokers"]))
            missing = {
                self[name]: {
                    "num_partitions": self.settings.partitions,
                    "replication_factor": replication,
                    "configs": {key: str(value) for key, value in configs.items()},
                }
                for name, configs in _SETTINGS.items()
                if self[name] not in existing
            }
            created = admin.create_topics(missing, raise_errors=False)["topics"] if missing else []
            for topic in created:
                if topic["error_code"] not in (
                    0,
                    TopicAlreadyExistsError.errno,
                ):  # another worker may be first
                    raise InvalidInput(f"cannot create the topic {topic['name']}: {topic['error_message']}")
            admin.wait_for_topics([self[name] for name in _SETTINGS], timeout_ms=30_000)
            for topic in admin.describe_topics([self[name] for name in _SHARDED]):
                if (count := len(topic["partitions"])) != self.settings.partitions:
                    raise IncompatibleStore(
                        f"{topic['name']} has {count} partitions, and [kafka] partitions is "
                        f"{self.settings.partitions}; the number cannot change, so set it to {count}"
                    )

    def sources(self) -> dict[tuple[str, int], str]:
        """A name for each input partition. It holds the topic's id, as a topic made anew starts again at offset 0."""
        with closing(self._admin()) as admin:
            return {
                (topic["name"], number): f"{topic['name']}[{number}]#{str(topic['topic_id'])[:8]}"
                for topic in admin.describe_topics([self[name] for name in INPUTS])
                for number in range(len(topic["partitions"]))
            }

    def _admin(self) -> Any:
        client: Any = KafkaAdminClient  # the type checker knows only an older release
        return client(bootstrap_servers=self.servers, client_id="shelfwise", bootstrap_timeout_ms=10_000)


ADMIN_ERRORS = (KafkaError, OSError)
