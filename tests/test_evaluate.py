"""Off-policy estimates, and what the service logs for them."""

import csv
import json
from collections import Counter
from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest
from harness import run_command
from shelfwise.models.audit import decode_audit
from shelfwise.offline.evaluation import study
from shelfwise.offline.evaluation.cases import Case, Cases
from shelfwise.offline.evaluation.policies import LinTS, Uniform
from shelfwise.offline.evaluation.served import audited
from shelfwise.schemas.answers import Outcome
from shelfwise.schemas.config import CHALLENGERS
from shelfwise.schemas.requests import RankRequest
from shop import CONFIG, GENRES, Shop, action, ids, impression, item, records
from worlds import CONFIGS, Shoppers, coverage


@pytest.mark.parametrize(("of", "choices"), [("slots", 1000), ("seeds", 10_000)])
def test_the_intervals_cover_the_true_value(of, choices):
    assert coverage(range(300), of, choices) == pytest.approx([0.95] * 3, abs=0.04)


def test_the_chances_in_audits_are_how_often_options_are_shown():
    shop = Shop(CONFIG.replace('["request"]', '["request"]\nexplore = 1\nsize = 2\npolicy = "round_robin"'))
    request, inverse = RankRequest("search", [f"jazz{number}" for number in range(5)]), Counter()
    for _ in range(4000):
        _, decision = shop.engine.preview(request, shop.now)
        inverse.update(dict(zip(decision.items, 1 / np.array(decode_audit(decision.audits[0]).chances), strict=True)))
    assert [inverse[name] / 4000 for name in request.candidates] == pytest.approx([1] * 5, abs=0.12)


def test_the_seed_bandits_own_logs_give_the_value_of_random_seeds_and_of_a_fresh_bandit():
    shop, rng = Shop(CONFIG + '[templates.genre]\nseeds = ["genre"]\nsize = 1', records()), np.random.default_rng(0)
    rates = dict(zip(GENRES, (0.6, 0.3, 0.2, 0.1), strict=True))
    for visit in range(8000):
        shelf = shop.rank("genre", user=None)
        clicks = [action("play", ids(shelf)[0], shelf["decision"], None)] * (
            rng.random() < rates[shelf["seed"]["genre"]]
        )
        shop.send(impression(shelf["decision"], None), *clicks)
        if visit % 50 == 0:
            shop.checkpoint(600)
    _, cases = audited((msgspec.json.decode(json.dumps(one), type=Outcome) for one in shop.outcomes), "seeds", None)
    assert len(cases) < 800, "few choices are audited"
    entrants = [
        study.entrant(name, config, "genre", "seeds", cases, 1)
        for name, config in (("uniform", None), ("ours", shop.model.config))
    ]
    uniform, ours = study.evaluate(entrants, cases, "seeds", "genre", 1, 0.3, 0).policies
    assert uniform.dr.low < 0.3 < uniform.dr.high < ours.dr.low < 0.6 < ours.dr.high
    assert ours.lift.low > 0


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = Counter(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_default_logs_put_a_good_a_middling_and_a_bad_configuration_in_order(tmp_path):
    shoppers = Shoppers(0, candidates=20, users=200, items=100)
    shop = Shop(CONFIGS["good"], shoppers.events())
    for _ in range(300):
        for request in (shoppers.request() for _ in range(100)):
            shop.send(*shoppers.feedback(request["user"], shop.engine.rank(RankRequest("search", **request), shop.now)))
        shop.checkpoint(60)
    (tmp_path / "outcomes.jsonl").write_text("".join(json.dumps(one) + "\n" for one in shop.outcomes))
    names = {"good": "good", "middling": "middling", "bad": "<b>bad $x$"}
    for name, config in CONFIGS.items():
        (tmp_path / names[name]).write_text(config)
    policies = [part for name in names.values() for part in ("--policy", name)]
    command = "evaluate", "outcomes.jsonl", "--format", "outcomes", *policies, "--json", "--html", "report.html"
    report = json.loads(run_command(*command, cwd=tmp_path).stdout)
    good, middling, bad = report["policies"]
    assert good["dr"]["value"] > middling["dr"]["value"] > bad["dr"]["value"]
    assert (report["dr"], bad["verdict"], report["notes"]) == (good["dr"], "worse than good", [])
    page = Page((tmp_path / "report.html").read_text())
    assert (names["bad"] in page.text, page.tags["b"], page.tags["script"], page.tags["img"]) == (True, 0, 0, 2)
    assert all(source.startswith("data:") for source in page.sources)


def test_on_the_open_bandit_data_the_estimates_are_those_of_their_definitions(public_data):
    def estimate(policy):
        log = public_data(f"open-bandit/{policy}/men/men.csv")
        with log.open() as file:
            rows = np.array([(int(row["click"]), float(row["propensity_score"])) for row in csv.DictReader(file)])
        report = json.loads(
            run_command("evaluate", log, "--format", "open-bandit", "--policy", "uniform", "--json").stdout
        )
        return report, rows[:, 0], 1 / 34 / rows[:, 1]

    report, clicks, weights = estimate("bts")
    assert report["ips"]["value"] == pytest.approx((clicks * weights).mean(), abs=1e-12)
    assert report["snips"]["value"] == pytest.approx(clicks @ weights / weights.sum(), abs=1e-12)
    assert report["effective_sample_size"] == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert report["dr"]["low"] < 46 / 10_000 < report["dr"]["high"], "the click rate of the random policy's own log"


def test_it_says_when_the_data_cannot_tell(public_data, tmp_path):
    (tmp_path / "f.toml").write_text('[item_fields]\nroast = "category"\n[templates.menu]')
    log = public_data("vw-dsjson/dsjson_cb.json")
    printed = run_command(
        "evaluate", log, "--format", "dsjson", "--policy", "uniform", "--policy", tmp_path / "f.toml"
    ).stdout
    assert printed.count("the data cannot tell: it would choose as the log did in effectively") == 2


def test_the_challengers_learn_what_is_not_linear_and_lints_does_not():
    rng, curve, cases = np.random.default_rng(0), np.arange(1.0, 9) ** -0.5, []
    for time in range(2500):
        x = np.hstack([np.ones((8, 1)), rng.normal(size=(8, 2))]).astype(np.float16)
        rewards = rng.random(8) < curve * np.where(x[:, 1] * x[:, 2] > 0.3, 0.6, 0.05)
        cases.append(Case(time, None, x, np.arange(8.0), np.arange(8), np.ones(8), curve, rewards, curve, 8))
    cases = Cases.of(cases, bytes(12))
    entrants = [study.Entrant("uniform", Uniform(), cases), study.Entrant("lints", LinTS(np.zeros(3), 1), cases)]
    entrants += [study.entrant(name, None, "t", "slots", cases, 1) for name in CHALLENGERS]
    _, lints, *challengers = study.evaluate(entrants, cases, "slots", "t", 1, None, 0).policies
    assert lints.lift.high < 0.1 < min(one.lift.low for one in challengers)
    assert min(one.ndcg_at_10 for one in challengers) > lints.ndcg_at_10 + 0.1


def test_the_simulator_lets_the_challengers_take_over():
    from shelfwise.offline.simulator.experiments import ARMS, World, run_arm

    results = [run_arm(settings, World(300, 60, 600, 2), seed=0) for settings in ARMS["challengers"].values()]
    assert len(set(results)) == 3
    assert min(users for users, _, _ in results) > 0.3


def test_a_long_list_of_candidates_is_served_with_no_audit():
    shop = Shop(CONFIG.replace('["request"]', '["request"]\nexplore = 1\nsize = 2'), [item("a")])
    assert shop.engine.preview(RankRequest("search", list(range(5000))), shop.now)[1].audits is None


def test_a_guess_at_how_far_people_look_makes_no_policy_better(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"{number},u{number},i{item},{place},{int(rng.random() < 0.3 / place)},{1_700_000_000 + 60 * number}\n"
        for number in range(300)
        for place, item in enumerate(rng.permutation(20)[:8], 1)
    ]
    (tmp_path / "log.csv").write_text("request_id,user_id,item_id,position,clicked,timestamp\n" + "".join(rows))
    for name, decay in (("a", 0.5), ("b", 0.2)):
        template = f'[templates.all]\npolicy = "round_robin"\nposition_decay = {decay}'
        (tmp_path / f"{name}.toml").write_text(template)
    arguments = ("log.csv", "--policy", "a.toml", "--policy", "b.toml", "--json")
    first, second = json.loads(run_command("evaluate", *arguments, cwd=tmp_path).stdout)["policies"]
    assert second["ips"] == pytest.approx(first["ips"])
