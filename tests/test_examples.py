"""The examples, run as their own text says."""

import re
import subprocess
import sys

from harness import ROOT


def tour(service, name):
    folder = ROOT / "examples" / name
    worker = service.worker((folder / "shelfwise.toml").read_text()).ready()
    done = subprocess.run([sys.executable, folder / "tour.py", worker.url], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert worker.stats()["ledger"]["rejected"] == 0
    return done.stdout


def test_music(embedded):
    newcomer, voice, *_, later = tour(embedded, "music").strip().split("\n\n")
    assert "Listen again" not in newcomer
    assert re.search(r"Playing Rock: \w+ \w+ (Mix|Radio)$", voice)
    titles = [line.split(":")[0].strip() for line in later.splitlines()[1:]]
    assert titles[0] == "Listen again"
    for pattern in (".+ for you", "More like The .+", "(?!More).+ like The .+", "New releases"):
        assert any(re.fullmatch(pattern, title) for title in titles), titles


def test_jobs(embedded):
    printed = tour(embedded, "jobs")
    assert re.search(r"before any click: (\w+ \w+, )?\w+ nurse", printed)
    assert re.search(r"With the trained vote: .*nurse", printed)
    assert re.search(r"goes to: .*\bann\b", printed)


def test_shop(embedded):
    *home, similar, search, more = lines = tour(embedded, "shop").splitlines()
    assert sorted(line.split(":")[0].split()[-1] for line in home) == ["30", "picks", "picks"]
    assert not any("Fir" in line for line in lines), "out of stock"
    assert not any("Hazel" in line for line in home), "does not ship to her"
    assert similar.startswith("Similar to ")
    assert search.startswith("search: Elm Pan Pro, ")
    assert len(set(re.findall(r"\w+ Pan Pro", search + more))) == 5
