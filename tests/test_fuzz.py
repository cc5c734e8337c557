"""No input is a server error, and none stops a shard."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from music import FIELDS, catalogue
from shelfwise.models.page.ranker import asker
from shelfwise.schemas import limits
from shelfwise.schemas.errors import InvalidInput
from shelfwise.schemas.requests import REQUEST_TYPES, decode_request
from shelfwise.streams.entries import Entry, decode_message, encode_entry, encode_message
from shelfwise.streams.intake import EventReader, Intake
from shop import Shop, balanced

CONFIG = FIELDS.replace("[user_fields]", 'price = "number"\nabout = "text"\n[user_fields]\nprice = "number"')
CONFIG += """
[templates]
t = { seeds = ["genre"], sources = ["request", "personal", "new"], max_per = { artist = 2 } }
like = { like = "item" }
"""
NAMES = ["genre", "artist", "released", "sound", "price", "about", "country", "device", "hour", "weekday", "kind"]

words = st.sampled_from(["jazz0", "jazz", "ann", "bob", "t", "like", "play", "follow", "delete", "-3d", "{user.genre}"])
odd = st.sampled_from(
    [0, -1, 2**63, 2**64, -(2**70), 1e308, -1e308, 5e-324, "", "\0", "\x1e", "\x1f", "\ud800", "1e999"]
)
scalars = words | words | odd | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
keys = st.sampled_from([*NAMES, "min", "max", "not", "item", "position"])
anything = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=2))
ids, id_lists, fields = (
    words | words | odd,
    st.lists(words | odd, max_size=4),
    st.dictionaries(keys, anything, max_size=3),
)


def shaped(kind, required, /, **optional):
    return st.fixed_dictionaries({"type": st.just(kind), **required}, optional={"id": ids, **optional})


times = st.integers(0, 2 * 10**9) | odd
events = st.one_of(
    shaped("item", {"item": ids, "fields": fields}, time=times, kind=ids, title=scalars, hidden=st.booleans()),
    shaped("value", {"field": st.just("genre"), "value": ids}, parent=ids, title=ids, aliases=id_lists),
    shaped("user", {"user": ids, "fields": fields}, time=times),
    shaped("alias", {"user": ids, "was": ids}, time=times),
    shaped("impression", {"decision": ids, "template": st.just("t")}, user=ids, ranked=id_lists, context=fields),
    shaped("impression", {"decision": ids}, user=ids, seen=id_lists, time=times),
    shaped("interaction", {"action": words, "item": ids}, user=ids, decision=ids, time=times, count=st.integers(0, 9)),
    anything,
)
common = {"user": ids, "context": fields, "where": fields, "exclude": id_lists, "fields": st.lists(keys, max_size=2)}
pins = st.lists(st.fixed_dictionaries({"item": ids, "position": st.integers(1, 12)}), max_size=3)
requests = shaped("page", {}, size=st.integers(1, 4), **common) | shaped(
    "rank", {"template": st.sampled_from(["t", "like"])}, seed=ids | fields, candidates=id_lists, pins=pins, **common
)


@pytest.fixture(scope="module")
def shop():
    return Shop(CONFIG, catalogue())


@settings(max_examples=400)
@given(st.lists(events.map(json.dumps).map(str.encode) | st.binary(max_size=12), max_size=6), requests)
def test_any_events_pass_through_the_journal_and_any_request_gets_an_answer_or_a_reason(shop, batch, request):
    intake, before = Intake(EventReader(shop.model.config, 1), shop.now), shop.engine.tables.stats().ledger.received
    for raw in batch:
        intake.add(raw, shop.now)
    for entry in intake.entries.values():
        for read in decode_message(encode_message(encode_entry(entry))):
            shop.engine.shard.apply(read)
    shop.checkpoint(after_s=1)
    ledger = msgspec.to_builtins(shop.engine.tables.stats().ledger)
    assert (balanced(ledger), ledger["received"]) == (True, before + len(batch))
    with contextlib.suppress(InvalidInput):
        decoded = decode_request(json.dumps(request).encode(), REQUEST_TYPES[request["type"]])
        answer = getattr(shop.engine, request["type"])(decoded, shop.now)
        shelves = json.loads(msgspec.json.encode(answer if isinstance(answer, list) else [answer]))
        assert all(isinstance(one["score"], float) for shelf in shelves for one in shelf["items"])
        decisions = [shop.engine.shard.open_decision(shelf["decision"]) for shelf in shelves if shelf["items"]]
        assert all(one.user == asker(decoded) for one in decisions)
        assert encode_entry(Entry(shop.now, decisions))


def test_a_context_field_takes_only_so_many_distinct_values(monkeypatch):
    monkeypatch.setattr(limits, "DISTINCT_CONTEXT_VALUES", 3)
    fresh = Shop(CONFIG, catalogue())
    for device in ("a", "b", "c", "a"):
        assert fresh.page(context={"device": device})
    with pytest.raises(InvalidInput, match="3 distinct values"):
        fresh.page(context={"device": "d"})


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_openapi_document(embedded, tmp_path):
    worker = embedded.worker(CONFIG).ready()
    worker.publish(catalogue())
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("st"), "run", f"{worker.url}/openapi.json", "--checks", checks]
    command += ["--seed", "1", "--max-examples", "25", "--phases", "coverage,fuzzing", "--suppress-health-check", "all"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    assert worker.is_ready()
    assert "Traceback" not in worker.log.read_text()
