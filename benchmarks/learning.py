"""Events from the input topics to a durable checkpoint: beside a stock Faust agent, and with a second worker."""

import subprocess
import sys
from pathlib import Path

import report
from driving import ROUNDS, post_events, queue_up, rate, received, until_received, warm_service

EVENTS = 80_000


def _over_topics(service, workload):
    first = service.workers[0]
    goal = received(first) + EVENTS
    queue_up(service, workload.feedback(EVENTS))
    return rate(EVENTS, lambda: until_received(first, goal), *service.workers)


def _stock_faust(service):
    program = Path(__file__).parent / "peers" / "stock_faust.py"
    topics = [service.topic(name) for name in ("impressions", "interactions")]
    command = [sys.executable, program, service.broker.address, str(EVENTS), *topics]
    return EVENTS / float(subprocess.run(command, capture_output=True, check=True).stdout)


def _over_http(service, workload):
    events, (worker,) = [event for _, event in workload.feedback(EVENTS)], service.workers
    return rate(EVENTS, lambda: post_events(worker, events), worker).per_cpu_second


def measure(folder, broker, seed):
    alone, idle, shared = [], [], []
    with warm_service(folder, broker, seed) as one, warm_service(folder, broker, seed, workers=2) as two:
        for _ in range(ROUNDS):
            alone.append(_over_topics(*one))
            idle.append(_stock_faust(one[0]))
            shared.append(_over_topics(*two))
        ours = [each.per_cpu_second for each in alone]
        report.compared("events a CPU-second, against an idle Faust agent", ours, idle, at_least=2)
        report.figure("  a second", [each.per_second for each in alone])
        report.figure("  a CPU-second, over HTTP", _over_http(*one))
    costs = [[1e6 / each.per_cpu_second for each in rates] for rates in (shared, alone)]
    with warm_service(folder, None, seed) as embedded:
        report.figure("  a CPU-second, over HTTP and embedded", _over_http(*embedded))
    report.compared("µs an event on two workers together, against one", *costs, at_most=1.15)
