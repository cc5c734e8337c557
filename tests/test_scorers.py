"""One contract for all scorers and votes, how they are trained, and how workers get them."""

import json
import subprocess
import sys
from statistics import mode

import numpy as np
import pytest
import safetensors.numpy
import xgboost
from harness import ROOT, eventually, run_command
from jobs import BOARD, XING, examples, generated, job, postings, trained
from shelfwise.models.keys import key_of
from shelfwise.models.scorers import trees
from shelfwise.models.scorers.ensemble import Ensemble
from shelfwise.models.scorers.pairs import Pairs
from shelfwise.offline.simulator.jobs import Jobs
from shelfwise.offline.training.fitting import fit
from shelfwise.offline.training.judging import Validation
from shelfwise.offline.training.trees import with_trees
from shelfwise.schemas.config import TRAINED
from shelfwise.schemas.config_file import parse_config
from shelfwise.schemas.errors import InvalidInput
from shelfwise.streams.entries import Entry
from shelfwise.streams.model_parts import in_parts
from shop import NOW, Shop, action, ids, impression, item, user

CONFIG = parse_config(XING)


def later():
    return examples().take(slice(len(examples()) * 4 // 5, None))


def standing(ensemble, name, pairs):
    return ensemble.standing(name, ensemble.ballots(pairs, [name]))


@pytest.mark.parametrize("name", TRAINED)
class TestContract:
    def test_it_prefers_what_users_later_acted_on(self, name):
        scores, positive = standing(trained(), name, later().pairs), later().grades(CONFIG) > 0
        assert scores[positive].mean() > scores[~positive].mean() + 0.05

    def test_a_pair_scores_the_same_alone_and_after_saving(self, name):
        pairs, loaded = later().pairs.take(slice(20)), Ensemble.unpack(trained().packed())
        alone = [standing(loaded, name, pairs.take([row]))[0] for row in range(20)]
        assert alone == pytest.approx(standing(trained(), name, pairs), abs=0.01)

    @pytest.mark.parametrize("count", [0, 3])
    def test_it_scores_pairs_of_which_nothing_is_known(self, name, count):
        pairs = later().pairs.take(slice(count))
        blank = Pairs(pairs.layout, np.full_like(pairs.numbers, np.nan), np.full_like(pairs.tokens, 7))
        scores = standing(trained(), name, blank)
        assert scores.shape == (count,)
        assert ((scores >= 0) & (scores <= 1)).all()

    def test_it_is_a_source_and_a_feature_that_obeys_filters(self, name):
        template = f'[templates.only]\nsources = ["{name}"]\nwhere = {{ country = "de" }}\nsize = 5\n'
        shop = Shop(XING + template, [json.loads(line.raw) for line in generated() if b'"type":"item"' in line.raw])
        shop.publish(user("ann", jobroles="nurse", discipline_id="1"), *(action("reply", str(one)) for one in (1, 2)))
        items = [str(number) for number in range(1, 100)]
        assert len(shop.rank("only")["items"]) == 5, "before any training"
        assert not shop.features(items, template="only")[f"score({name})"].any()
        shop.engine.shard.apply(Entry(NOW, in_parts(trained().packed())))
        shop.checkpoint()
        assert shop.features(items, template="only")[f"score({name})"].std() > 0.05
        assert [one["fields"] for one in shop.rank("only", fields=["country"])["items"]] == [{"country": "de"}] * 5


def test_the_served_trees_give_xgboosts_own_predictions():
    rng = np.random.default_rng(0)
    x = np.where(rng.random((500, 6)) < 0.2, np.nan, rng.normal(size=(500, 6)).round(1)).astype(np.float32)
    data = xgboost.DMatrix(x, np.nan_to_num(x[:, 0] * x[:, 1], nan=2), base_margin=np.zeros(500))
    booster = xgboost.train({"max_depth": 4}, data, 20)
    empty = {"base": 0, "roots": [], "nodes": np.zeros((0, 4)), "values": []}
    assert trees.margins(with_trees(empty, booster), x) == pytest.approx(booster.predict(data), abs=1e-5)


def test_the_papers_graded_targets():
    done = [[], ["delete"], ["click"], ["click", "delete"], ["recruiter_interest"], ["click", "reply"], ["bookmark"]]
    some = examples().take(np.arange(len(done)))
    some.actions[:] = list(map(frozenset, done))
    assert some.grades(CONFIG).tolist() == [0, -1, 1, 1, 2, 3, 3]


def test_the_threshold_cuts_where_picks_start_to_lose():
    rewards = np.array([5, 1, 0, 1, -10, 1])
    validation = Validation(list("abcdef"), list("abcdef"), rewards, np.random.default_rng(0))
    assert validation.best_threshold(np.array([0.9, 0.8, 0.5, 0.35, 0.2, 0.1])) == 0.35
    assert validation.best_threshold(np.array([0.9, 0.8, 0.5, 0.35, 1.0, 0.1])) in (0.1, -np.inf)


def test_weights_follow_the_validation_scores():
    manifest = trained().manifest
    assert sum(manifest.weights.values()) == pytest.approx(1)
    assert max(manifest.weights, key=manifest.weights.get) == max(manifest.weights, key=manifest.validation.get)


def test_fine_tuning_goes_on_from_the_earlier_model():
    tuned, earlier = fit(CONFIG, later(), ["xgboost", "logistic"], earlier=trained()), trained().fitted
    nodes = earlier["xgboost"]["nodes"]
    np.testing.assert_array_equal(tuned.fitted["xgboost"]["nodes"][: len(nodes)], nodes)
    assert len(tuned.fitted["xgboost"]["nodes"]) > len(nodes)
    assert np.corrcoef(*(one["logistic"]["wide"].ravel() for one in (tuned.fitted, earlier)))[0, 1] > 0.5


def test_too_little_data_is_refused():
    with pytest.raises(InvalidInput, match="too little to train on: 30 pairs"):
        fit(CONFIG, examples().take(slice(30)), ["logistic"])


def tampered(change):
    ensemble = Ensemble.unpack(trained().packed())
    probe = ensemble._probe()
    ensemble._probe = lambda: probe
    change(ensemble.fitted)
    return ensemble.packed()


BROKEN = {
    "damaged": lambda: trained().packed()[:-100],
    "checksum": lambda: trained().packed()[:-1] + b"?",
    "not one that": lambda: safetensors.numpy.save({"weights": np.zeros(3)}),
    "not finite": lambda: tampered(lambda fitted: fitted["deep"]["layer0"].fill(np.nan)),
    "outside themselves": lambda: tampered(lambda fitted: fitted["xgboost"]["nodes"].fill(0)),
    "does not score as it did": lambda: tampered(lambda fitted: fitted["logistic"]["wide"].fill(1)),
}


@pytest.mark.parametrize("reason", BROKEN)
def test_a_worker_keeps_its_model_when_a_broken_one_reaches_it(reason):
    shop = Shop(XING, [])
    for packed in (trained().packed(), BROKEN[reason]()):
        shop.engine.shard.apply(Entry(NOW, in_parts(packed)))
        shop.checkpoint()
    status = shop.model.scoring.status()
    assert status.version == Ensemble.unpack(trained().packed()).version
    assert reason in status.refused


def test_a_model_outlasts_an_added_field_and_an_upload_that_broke_off_but_not_the_loss_of_a_field():
    shop = Shop(XING, [])
    shop.engine.shard.apply(Entry(NOW, [*in_parts(trained().packed()), *in_parts(bytes(600_000))[:2]]))
    shop.checkpoint()
    shop.restart(XING.replace("[item_fields]", '[item_fields]\nsalary = "number"'))
    assert shop.model.scoring.status().version
    shop.restart(XING.replace('employment = "category"', ""))
    assert shop.model.scoring.status().version is None
    assert "employment" in shop.model.scoring.status().refused


def test_an_untrained_service_shows_a_new_nurse_the_new_nursing_job_first():
    old = [one | {"time": NOW - 10**7} for one in postings(200) if not one["item"].startswith("nurse")]
    shop = Shop(
        BOARD, [*old, job("wanted", "Registered Nurse"), *(job(f"new{number}", "Night chef") for number in range(300))]
    )
    shop.publish(user("ann", wants="nurse"))
    assert np.mean([ids(shop.page()[0])[0] == "wanted" for _ in range(200)]) >= 0.98


def test_a_new_item_that_fits_the_profile_is_a_candidate_among_many_popular_ones_that_do():
    shop = Shop(BOARD.replace(', "new", "weighted_borda"', ""), [one | {"time": NOW - 10**7} for one in postings(500)])
    shop.publish(*(action("click", f"nurse{number}", user="bob") for number in range(500)))
    shop.publish(job("wanted", "Registered nurse"), user("ann", wants="nurse"))
    assert key_of("wanted") in shop.candidates(size=1)[0].keys


WITHOUT_TRAINING_LIBRARIES = (
    sys.executable,
    "-c",
    "import sys; sys.modules.update(dict.fromkeys(['gensim', 'jax', 'optax', 'xgboost']))\n"
    "from shelfwise.cli.main import main; main()",
)


def test_every_worker_takes_a_new_version_without_a_restart_or_the_training_libraries(on_kafka, tmp_path):
    one, other = (on_kafka.worker(XING, program=WITHOUT_TRAINING_LIBRARIES) for _ in range(2))
    one.ready(), other.ready()
    status, answer = one.call("PUT", "/v1/scorers/model", trained().packed()[:-1])
    assert (status, one.ok("GET", "/v1/scorers")["version"]) == (400, None), answer
    version = one.ok("PUT", "/v1/scorers/model", trained().packed())["version"]
    eventually(lambda: other.ok("GET", "/v1/scorers")["version"] == version)
    one.publish(
        [item(f"{role}{at}", title=role) for role in ("nurse", "chef") for at in range(5)]
        + [user("ann", jobroles="nurse")]
    )
    assert mode(ids(other.rank("jobs_for_you", user="ann"))[0][:-1] for _ in range(5)) == "nurse"
    audience = other.ok("POST", "/v1/audience", {"item": "nurse1"})
    assert [member["user"] for member in audience["users"]] == ["ann"]
    done = subprocess.run(
        [*WITHOUT_TRAINING_LIBRARIES, "train", "--outcomes", "--config", one.arguments[5]], capture_output=True
    )
    assert b"pip install 'shelfwise[train]'" in done.stderr


def test_the_three_ways_to_train_from_files_and_from_the_outcomes(service, tmp_path):
    config = XING.replace("weighted_borda", "xgboost").replace('"1w"', '"3s"')
    worker, files = service.worker(config).ready(), Jobs(2, users=60, items=100, end=NOW).write(tmp_path)
    options = "--config", worker.arguments[3], "--url", worker.url, "--format", "xing", "--json"
    assert "no outcome holds" in run_command("train", "--outcomes", *options, check=False).stderr
    worker.publish([item(str(number), title=("nurse", "chef")[number % 2]) for number in range(40)])
    for name in map(str, range(30)):
        worker.publish([user(name, jobroles="nurse")], wait=False)
        shelf = worker.rank("jobs_for_you", user=name, size=20)
        clicks = [action("click", one, shelf["decision"], name) for one in ids(shelf) if int(one) % 2 == 0]
        worker.publish([impression(shelf["decision"], name), *clicks], wait=False)
    eventually(lambda: len(worker.lines("/v1/outcomes")) == 30)
    assert worker.lines("/v1/outcomes?since=2100-01-01") == []
    earlier = [part for file in files for part in ("--earlier", file)]
    ways = {"online-only": [], "fine-tuning": ["--fine-tune"]} if service.broker else {"retraining": earlier}
    for way, flags in ways.items():
        (tmp_path / "week.toml").write_text(config.replace('"3s"', '"1w"'))
        report = json.loads(
            run_command("train", "--outcomes", *flags, "--config", tmp_path / "week.toml", *options[2:]).stdout
        )["scorers"]
        assert (report["mode"], report["version"]) == (way, worker.ok("GET", "/v1/scorers")["version"])
        assert report["pairs"] > 2000 if flags == earlier else report["pairs"] == 600


def test_compare_and_features_print_the_papers_tables(tmp_path):
    files = Jobs(3, users=300, items=200, end=NOW).write(tmp_path)
    options = "--format", "xing", "--config", ROOT / "examples/jobs/shelfwise.toml"
    voters = "--voter", "xgboost", "--voter", "item_neighbour"
    report = json.loads(run_command("compare", *files, *options, *voters, "--json").stdout)
    assert [name for name, row in report["scores"].items() if row["before"] is None] == list(TRAINED[6:])
    assert all(row["after"]["low"] < row["after"]["value"] < row["after"]["high"] for row in report["scores"].values())
    assert report["scores"]["weighted_borda"]["after"]["value"] > report["chance"]["high"]
    assert list(report["positive_ratios"]["wide_and_deep"]) == ["online_only", "fine_tuning", "retraining"]
    assert "equal(discipline_id, discipline_id)" in run_command("features", *files, *options).stdout
