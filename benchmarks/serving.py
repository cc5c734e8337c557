"""Ranks of 200 candidates beside plain services on other bandits, and pages beside ranks."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import report
from driving import ROUNDS, post_all, queue_up, rate, warm_service
from harness import eventually
from shelfwise.streams.kafka.local_broker import free_port

RANKS, PAGES, CALLERS = 6000, 1000, 32


@contextmanager
def _plain_service(library, folder, seed):
    port, program = free_port(), Path(__file__).parent / "peers" / "plain_service.py"
    command, env = (
        [sys.executable, program, library, str(port), folder, str(seed)],
        {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | env) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield SimpleNamespace(process=process, url=f"http://127.0.0.1:{port}")
        finally:
            process.kill()


def _over_http(server, kind, requests):
    def work():
        post_all(f"{server.url}/v1/{kind}", requests, CALLERS)
        if hasattr(server, "publish"):
            server.publish([{"type": "user", "user": "last"}])  # its decisions are checkpointed too

    return rate(len(requests), work, server).per_cpu_second


def _over_topics(service, requests):
    responses = service.consumer("responses")
    queue_up(service, (("requests", request) for request in requests))

    def answered():
        return sum(responses.end_offsets(list(responses.assignment())).values()) >= len(requests)

    try:
        return rate(len(requests), lambda: eventually(answered, 600, pause=0.1), *service.workers).per_cpu_second
    finally:
        responses.close()


def measure(folder, broker, seed):
    with (
        warm_service(folder, None, seed) as (embedded, workload),
        warm_service(folder, broker, seed) as (on_kafka, _),
        _plain_service("bayesianbandits", folder, seed) as bayesian,
        _plain_service("vowpalwabbit", folder, seed) as vowpal,
    ):
        rounds = []
        for _ in range(ROUNDS):
            ranks, pages, ours = workload.requests(RANKS), workload.pages(PAGES), embedded.workers + on_kafka.workers
            rounds.append(
                [_over_http(server, "rank", ranks) for server in (*ours, bayesian)]
                + [_over_http(vowpal, "rank", ranks[: RANKS // 10])]
                + [_over_http(server, "page", pages) for server in ours]
            )
        ranks, kafka_ranks, of_bayesian, of_vowpal, pages, kafka_pages = map(list, zip(*rounds, strict=True))
        report.compared("ranks a CPU-second, against a service on bayesianbandits", ranks, of_bayesian, at_least=2)
        report.compared("  against one on Vowpal Wabbit", ranks, of_vowpal, at_least=10)
        report.figure("  on Kafka", kafka_ranks)
        report.figure("  on Kafka, over topics", _over_topics(on_kafka, workload.requests(RANKS)))
    costs = [[1e3 / each for each in rates] for rates in (pages, ranks, kafka_pages, kafka_ranks)]
    report.compared("ms of CPU for a page of 5 shelves, against a rank", *costs[:2], at_most=6)
    report.compared("  on Kafka", *costs[2:], at_most=6)
