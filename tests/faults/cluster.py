"""A cluster, and the things that go wrong with it. One worker always survives."""

import signal
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

from harness import Broker, Service, eventually
from kafka.admin import ConfigResource, KafkaAdminClient
from shelfwise.streams.kafka.clients import SESSION_TIMEOUT_S
from shelfwise.streams.kafka.topics import MESSAGE_BYTES

PARTITIONS = 4
CONFIG = """
[item_fields]
price = "number"

[learning]
half_life = "9999999w"

[templates.search]
sources = ["request"]
reward_window = "1d"
explore = 0

[templates.probe]
size = 4
reward_window = "1s"
"""


class Cluster:
    def __init__(self, folder, rng):
        self.broker = Broker(folder, ["log.cleaner.backoff.ms=200"]).start()
        self.service, self.up, self._rng = Service(folder, self.broker), [], rng

    def close(self):
        self.service.close()
        self.broker.kill()

    def join(self):
        """In a new folder, so with nothing on its disk."""
        self.service.folder = self.broker.log.parent / f"worker-{len(self.service.workers)}"
        self.service.folder.mkdir()
        program = [sys.executable, str(Path(__file__).with_name("mortal_worker.py"))]
        self._trust(self.service.worker(CONFIG, PARTITIONS, program=program).ready())

    def leave(self):
        assert self._victim().stop() == 0

    def kill(self):
        self._victim().kill()

    def kill_inside_a_checkpoint(self):
        victim = self._victim()
        victim.process.send_signal(signal.SIGUSR1)
        assert victim.process.wait(60) == -signal.SIGKILL

    def freeze(self):
        victim = self._victim()
        victim.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT_S + self._rng.uniform(2, 5))
        victim.process.send_signal(signal.SIGCONT)
        self._trust(victim.ready())

    def restart_broker(self):
        self.broker.kill() if self._rng.random() < 0.5 else self.broker.stop()
        eventually(lambda: all(worker.call("GET", "/readyz")[0] == 503 for worker in self.up), 10)
        self.broker.start().ready()
        for worker in self.up:
            worker.ready()

    def fail_a_send(self):
        """The broker refuses one topic's part of each checkpoint, and takes the rest."""
        name, before = self._rng.choice(["state", "tables", "outcomes"]), self._restorations()
        with self._configured([name], {"max.message.bytes": 64}, {"max.message.bytes": MESSAGE_BYTES}):
            eventually(lambda: self._restorations() > before, 60)

    def start_afresh_after_compaction(self):
        eager = {"segment.ms": 500, "min.compaction.lag.ms": 0, "delete.retention.ms": 1000}
        eager |= {"min.cleanable.dirty.ratio": 0}
        usual = {"segment.ms": 86_400_000, "min.compaction.lag.ms": 600_000, "delete.retention.ms": 86_400_000}
        before = self._compacted_to()
        with self._configured(["state", "tables"], eager, usual):
            eventually(lambda: all(self._compacted_to().get(log, 0) > before.get(log, 0) for log in self._logs()), 90)
        old = self.up.copy()
        self.join()
        for worker in old:
            self.up.remove(worker)
            worker.kill()

    def _trust(self, worker):
        worker.trusted_since = time.monotonic()
        self.up.append(worker)

    def _victim(self):
        if len(self.up) < 2:
            self.join()
        return self.up.pop(self._rng.randrange(len(self.up)))

    def _restorations(self):
        return sum(worker.log.read_text().count("will be restored") for worker in self.service.workers)

    def _logs(self):
        return [(self.service.topic(name), str(shard)) for name in ("state", "tables") for shard in range(PARTITIONS)]

    def _compacted_to(self):
        lines = (self.broker.log.parent / "kafka/log/cleaner-offset-checkpoint").read_text().splitlines()[2:]
        return {(topic, partition): int(offset) for topic, partition, offset in map(str.split, lines)}

    @contextmanager
    def _configured(self, names, during, after):
        def configure(settings):
            configs = {key: str(value) for key, value in settings.items()}
            with closing(KafkaAdminClient(bootstrap_servers=self.broker.address)) as admin:
                results = admin.alter_configs([ConfigResource("topic", self.service.topic(n), configs) for n in names])
            assert set(results["topic"].values()) == {"OK"}

        configure(during)
        yield
        configure(after)


FAULTS = [
    Cluster.join,
    Cluster.leave,
    Cluster.kill,
    Cluster.kill_inside_a_checkpoint,
    Cluster.freeze,
    Cluster.restart_broker,
    Cluster.fail_a_send,
    Cluster.start_afresh_after_compaction,
]
