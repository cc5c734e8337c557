"""The tutorial and the how-tos, run from their own text."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT
from shelfwise.streams.kafka.local_broker import free_port

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
ON_THE_DEFAULT_PORT = re.compile(r"(shelfwise (serve|import) (?!.*--(?:port|url)).*?)( &| *#.*)?$", re.MULTILINE)


def blocks(page):
    found = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [code if language == "sh" else f"python - <<'PYTHON'\n{code}PYTHON\n" for language, code in found]


def follow(folder, steps, changes=()):
    """In one shell, on free ports. Returns what it printed."""

    def with_address(found):
        return f"{found[1]} {'--port 8080' if found[2] == 'serve' else '--url localhost:8080'}{found[3] or ''}"

    script, ports = ON_THE_DEFAULT_PORT.sub(with_address, "".join(steps)), {"8080": free_port(), "8081": free_port()}
    script = re.sub(r"\b808[01]\b", lambda found: str(ports[found[0]]), script)
    for old, new in (*changes, ("curl ", "curl --fail ")):
        script = script.replace(old, new)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (folder / "printed").open("w+") as printed:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=folder, env=env, stdout=printed, stderr=printed, process_group=0
        )
        try:
            status = shell.wait(240)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, (folder / "printed").read_text()
    return (folder / "printed").read_text()


def test_the_tutorial_the_python_page_and_the_move_to_kafka(tmp_path, on_kafka, program):
    program("kcat")
    prefix = f"printf '[kafka]\\nprefix = \"{on_kafka.prefix}\"\\npartitions = 2' >> shelfwise.toml\n"
    changes = [("localhost:9092", on_kafka.broker.address), ("shelfwise.interactions", on_kafka.topic("interactions"))]
    changes.append(('prefix="shelfwise"', f'prefix="{on_kafka.prefix}"'))
    steps = [*blocks("docs/tutorial.md"), *blocks("docs/python.md"), prefix, *blocks("docs/kafka.md")]
    printed = follow(tmp_path, [*steps, "sleep 1; curl -s localhost:8081/v1/stats > stats.json"], changes)
    assert "there are interactions and no lists" in printed
    assert re.search(r'"title":"(Crime|Horror|Science fiction) for you"', printed)
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats["ledger"]["applied"] == stats["ledger"]["received"] >= 12 + 5 + 2 + 2
    assert sum(totals["reward"] for totals in stats["templates"].values()) == 2


def test_the_readme(tmp_path):
    own_data = blocks("README.md")[1].replace(". .venv/bin/activate", "")
    assert '"title":"The ' in follow(tmp_path, [blocks("docs/tutorial.md")[0], own_data])


def test_coming_from_metarank_or_personalizer(tmp_path):
    follow(tmp_path, [*blocks("docs/migrating.md"), "sleep 1; curl -s localhost:8080/v1/stats > stats.json"])
    assert json.loads((tmp_path / "stats.json").read_text())["templates"]["menu"] == {"impressions": 4, "reward": 2}


def test_raw_movielens_and_fma_files_give_titled_personal_pages(tmp_path, public_data):
    (tmp_path / "movielens").symlink_to(public_data("movielens-latest-small"))
    (tmp_path / "fma").symlink_to(public_data("fma"))
    bodies = {
        name: json.dumps({"template": "for_you", "user": name, "size": 30, "fields": ["genres"]}) for name in (3, 20)
    }
    asks = [f"curl -s localhost:8080/v1/rank -d '{body}' > {name}.json\n" for name, body in bodies.items()]
    assert "rejected  0" in (printed := follow(tmp_path, [*blocks("docs/own-data.md"), *asks]))
    assert not re.search(r"rejected +[1-9]", printed)

    def read(name):
        return json.loads((tmp_path / f"{name}.json").read_text())

    def holding(name, genre):
        return sum(genre in item["fields"]["genres"] for item in read(name)["items"])

    shelves = read("films")["shelves"]
    assert len(shelves) == 5
    assert all(re.search(r"[a-z]{2}", one["title"]) and one["items"][0]["title"] for one in shelves)
    assert holding(3, "Sci-Fi") + holding(20, "Children") > holding(20, "Sci-Fi") + holding(3, "Children") + 10
    assert (read("tracks")["title"], len(read("tracks")["items"])) == ("Punk for you", 10)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], target
