"""The running service. Tests that take `service` run embedded and on Kafka."""

import gzip
import http.client
import json
import random
import threading
import time
from statistics import mode

import pytest
from harness import Service, eventually, run_command
from shelfwise.schemas import limits
from shop import CONFIG, action, balanced, ids, impression, item, listed, records

SHELF = ["jazz0", "rock0", "folk0", "soul0"]
STEADY = CONFIG.replace('sources = ["request"]', 'sources = ["request"]\nexplore = 0')


def test_a_click_changes_the_next_ranking_and_the_posterior_within_a_second(service):
    worker = service.worker(STEADY).ready()
    worker.publish([item(f"{genre}{n}", genre=genre) for genre in ("jazz", "rock") for n in range(5)])
    shelf = worker.rank("search", user="ann", candidates=["jazz0", "rock0"])
    assert (shelf["logged"], shelf["degraded"]) == (True, False)
    worker.publish([impression(shelf["decision"])])
    before = worker.weights("search")

    def scores():
        ranked = worker.rank("search", user="ann", candidates=["rock1", "jazz1"])["items"]
        return {one["item"]: one["score"] for one in ranked}

    worker.publish([action("play", "jazz0", shelf["decision"])], wait=False)
    time.sleep(1)
    assert worker.weights("search")["bias"] > before["bias"]
    assert sum(now["jazz1"] > now["rock1"] for now in (scores() for _ in range(30))) >= 27


def test_after_kill_9_every_acknowledged_event_counts_exactly_once(service):
    worker = service.worker(CONFIG).ready()
    worker.publish(records())
    acknowledged, stopping = [], threading.Event()

    def send():
        """Sends each batch until it is acknowledged, and never after."""
        while not stopping.is_set():
            number = len(acknowledged)
            user = f"u{number % 37}"
            batch = [action("play", "jazz0", number, user, id=number), listed(number, SHELF, user, id=number)]
            batch.append(action("play", "rock0", user=user, id=f"alone-{number}"))
            while True:
                try:
                    if worker.call("POST", "/v1/events", batch)[0] == 200:
                        break
                except (OSError, http.client.HTTPException):
                    pass
                time.sleep(0.05)
            acknowledged.append(number)

    sender, rng = threading.Thread(target=send, daemon=True), random.Random(5)
    sender.start()
    for _ in range(3 if service.broker is None else 2):
        time.sleep(rng.uniform(0.6, 1.2))
        shelf = worker.rank("home", user="ann")
        worker.kill()
        worker.start().ready()
        assert shelf["logged"]
        worker.publish([impression(shelf["decision"]), action("play", ids(shelf)[0], shelf["decision"])])
    stopping.set()
    sender.join()

    count, kills = len(acknowledged), 3 if service.broker is None else 2
    eventually(lambda: worker.stats()["ledger"]["applied"] >= 20 + 3 * count + 2 * kills)
    time.sleep(0.6)
    stats = worker.stats()
    assert stats["templates"] == {
        "search": {"impressions": 4 * count, "reward": count},
        "home": {"impressions": 5 * kills, "reward": kills},
    }
    assert stats["ledger"]["applied"] == 20 + 3 * count + 2 * kills
    assert stats["ledger"]["duplicate"] <= 3 * kills, "only a batch that was cut off is sent twice"
    assert balanced(stats["ledger"])


def test_a_clean_restart_keeps_the_posterior_the_history_and_the_catalogue(service):
    worker = service.worker(STEADY).ready()
    worker.publish(records())
    worker.publish([listed(1, SHELF), *[action("play", "soul0", 1, id=number) for number in range(9)]])
    before = worker.weights("search"), worker.stats()
    assert worker.stop() == 0
    worker.start().ready()
    assert (worker.weights("search"), worker.stats()) == (pytest.approx(before[0]), before[1])
    assert mode(ids(worker.rank("search", user="ann", candidates=["jazz1", "soul1"]))[0] for _ in range(9)) == "soul1"
    assert "Traceback" not in worker.log.read_text()


def test_windows_close_on_a_running_service(service):
    worker = service.worker('[templates.search]\nsources = ["request"]\nreward_window = "1s"').ready()
    worker.publish([listed("list", SHELF), action("play", "jazz0", "list"), action("play", "jazz0", "none")])
    eventually(lambda: worker.stats()["ledger"]["orphan"] == 1)
    if service.broker:
        ((key, outcome),) = service.read("outcomes", 1)
        assert (key, [slot["reward"] for slot in outcome["items"]]) == (b"list", [1, 0, 0, 0])


class TestHttp:
    @pytest.fixture(scope="class")
    @classmethod
    def worker(cls, tmp_path_factory):
        service = Service(tmp_path_factory.mktemp("http"))
        yield service.worker(CONFIG).ready()
        service.close()

    def test_a_bad_event_is_named_and_kept_and_the_rest_are_accepted(self, worker):
        status, receipt = worker.call("POST", "/v1/events?wait=true", [item("a"), action("clik", "a"), item("b")])
        assert (status, receipt["accepted"], receipt["rejected"][0]["index"]) == (200, 2, 1)
        letter = worker.ok("GET", "/v1/dead-letters")["dead_letters"][0]
        assert (letter["reason"], json.loads(letter["event"])) == (
            receipt["rejected"][0]["reason"],
            action("clik", "a"),
        )

    def test_json_lines_may_have_a_byte_order_mark_blank_lines_and_gzip(self, worker):
        body = f"{json.dumps(item('a'))}\r\n\r\n{json.dumps(item('b'))}".encode("utf-8-sig")
        headers = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}
        assert worker.call("POST", "/v1/events", gzip.compress(body), headers) == (200, {"accepted": 2, "rejected": []})

    @pytest.mark.parametrize(
        ("method", "path", "body", "status", "message"),
        [
            ("POST", "/v1/events", b"[{", 400, "truncated"),
            ("POST", "/v1/events", [], 400, "no event"),
            ("POST", "/v1/events", {"type": "item"}, 400, "`item`"),
            ("POST", "/v1/events?wait=maybe", [], 400, "true or false"),
            ("POST", "/v1/events", [0] * (limits.EVENTS_PER_BODY + 1), 413, "limit"),
            ("POST", "/v1/rank", b"", 400, "`template`"),
            ("POST", "/v1/rank", {"template": "home", "sise": 3}, 400, "did you mean 'size'"),
            ("GET", "/v1/rank", None, 405, "POST /v1/rank"),
            ("GET", "/table/", None, 404, "/v1/events"),
        ],
    )
    def test_an_error_is_json_that_names_the_cause(self, worker, method, path, body, status, message):
        answer = worker.call(method, path, body)
        assert answer[0] == status
        assert message in answer[1]["error"]

    def test_a_body_is_limited_after_decompression(self, worker):
        body = gzip.compress(b" " * (limits.BODY_BYTES + 1))
        assert worker.call("POST", "/v1/events", body, {"Content-Encoding": "gzip"})[0] == 413

    @pytest.mark.parametrize(
        "headers", [{"Origin": "http://shop.example"}, {"Origin": "null"}, {"Host": "shop.example"}]
    )
    def test_a_web_page_cannot_call_a_loopback_service(self, worker, headers):
        assert worker.call("POST", "/v1/rank", {"template": "home"}, headers)[0] == 403

    def test_a_second_worker_cannot_open_the_same_folder(self, worker):
        arguments = [argument if argument != str(worker.port) else 0 for argument in worker.arguments[1:]]
        assert "another worker is using" in run_command(*arguments, check=False).stderr


def test_tokens_are_required_off_loopback_and_separate_serving_from_administration(embedded, tmp_path):
    tokens = {"SHELFWISE_TOKEN": "s" * 16, "SHELFWISE_ADMIN_TOKEN": "a" * 16}
    worker = embedded.worker(CONFIG, env=tokens).ready()
    statuses = [
        [worker.call("GET", path, headers={"Authorization": f"Bearer {token}"})[0] for token in ("", *tokens.values())]
        for path in ("/healthz", "/v1/stats", "/v1/dead-letters")
    ]
    assert statuses == [[200, 200, 200], [401, 200, 200], [401, 401, 200]]
    refused = run_command(*worker.arguments[1:], "--host", "0.0.0.0", check=False)
    assert (refused.returncode, "SHELFWISE_TOKEN" in refused.stderr) == (1, True)
