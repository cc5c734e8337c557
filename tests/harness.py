"""Real processes for tests and benchmarks: a Kafka broker, and workers."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from shelfwise.offline.formats.options import Reading
from shelfwise.offline.formats.reader import Log, Problems
from shelfwise.schemas.config_file import parse_config
from shelfwise.streams.kafka.local_broker import free_port

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
SHELFWISE = str(Path(sys.executable).with_name("shelfwise"))


def eventually(check, seconds=30.0, pause=0.02):
    """Repeats `check` until it returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(pause)
    return result


def read_events(files, config, problems=None, order="as written", **reading):
    """As `import` would read them."""
    return list(Log(list(files), Reading(**reading)).read(parse_config(config), problems or Problems(), order))


def run_command(*arguments, check=True, **options):
    done = subprocess.run([SHELFWISE, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


class Process:
    def __init__(self, arguments, log, env=None):
        self.arguments, self.log, self.env = [SHELFWISE, *map(str, arguments)], log, env or {}
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.arguments, stdout=log, stderr=log, env=os.environ | self.env)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def alive(self):
        assert self.process.poll() is None, self.log.read_text()
        return True


class Broker(Process):
    def __init__(self, folder, overrides=()):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        settings = [f"--override={override}".replace("{port}", str(self.port)) for override in overrides]
        super().__init__(["broker", "--port", self.port, "--data", folder / "kafka", *settings], folder / "kafka.log")

    def ready(self):
        eventually(lambda: self.alive() and self._listening(), 120, pause=0.2)
        return self

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Worker(Process):
    def __init__(self, folder, config, *arguments, env=None):
        # A worker that is still starting has not taken its port, but has its file.
        self.port = next(port for port in iter(free_port, 0) if not (folder / f"{port}.toml").exists())
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {}
        path = folder / f"{self.port}.toml"
        path.write_text(config)
        super().__init__(["serve", "--config", path, "--port", self.port, *arguments], path.with_suffix(".log"), env)

    def call(self, method, path, body=None, headers=None):
        """The status, and the answer's JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            raw = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            connection.request(method, path, raw, {"Content-Type": "application/json"} | self.headers | (headers or {}))
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def ok(self, method, path, body=None):
        status, answer = self.call(method, path, body)
        assert status == 200, answer
        return answer

    def lines(self, path):
        with urllib.request.urlopen(urllib.request.Request(self.url + path, headers=self.headers)) as response:
            return list(map(json.loads, response))

    def is_ready(self):
        try:
            return self.alive() and self.call("GET", "/readyz") == (200, {"status": "ready"})
        except OSError:
            return False

    def ready(self):
        eventually(self.is_ready, 90, pause=0.05)
        return self

    def publish(self, events, wait=True):
        receipt = self.ok("POST", f"/v1/events?wait={wait}", events)
        assert receipt["rejected"] == []

    def rank(self, template, **request):
        return self.ok("POST", "/v1/rank", {"template": template, **request})

    def page(self, **request):
        return self.ok("POST", "/v1/page", request)["shelves"]

    def stats(self):
        return self.ok("GET", "/v1/stats")

    def weights(self, template):
        weights = self.ok("GET", f"/v1/templates/{template}/weights")["weights"]
        return {name: weight["mean"] for name, weight in weights.items()}


class Service:
    """The workers of one service: on Kafka under a prefix of its own if there is a `broker`, or else embedded."""

    def __init__(self, folder, broker=None):
        self.folder, self.broker = folder, broker
        self.prefix = f"test-{uuid.uuid4().hex[:8]}"
        self.workers = []

    def worker(self, config, partitions=4, env=None, program=(SHELFWISE,), kafka=""):
        """Started, but not yet ready."""
        if self.broker:
            config += f'\n[kafka]\nprefix = "{self.prefix}"\npartitions = {partitions}\n{kafka}'
        store = ["--broker", self.broker.address] if self.broker else ["--data", self.folder / "data"]
        self.workers.append(Worker(self.folder, config, *store, env=env))
        self.workers[-1].arguments[:1] = program
        return self.workers[-1].start()

    def topic(self, name):
        return f"{self.prefix}.{name}"

    def producer(self, **options):
        return KafkaProducer(bootstrap_servers=self.broker.address, **options)

    def consumer(self, name):
        """Of committed records, from the start of the topic."""
        consumer = KafkaConsumer(
            bootstrap_servers=self.broker.address,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_wait_ms=50,
        )
        topic = self.topic(name)
        consumer.assign([TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)])
        return consumer

    def read(self, name, count):
        """At least `count` records, each as its key and its JSON."""
        consumer, records = self.consumer(name), []

        def enough():
            for batch in consumer.poll(100).values():
                records.extend((record.key, json.loads(record.value)) for record in batch)
            return len(records) >= count

        try:
            eventually(enough)
        finally:
            consumer.close()
        return records

    def close(self):
        for worker in self.workers:
            worker.kill()
