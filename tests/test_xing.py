"""The tables and the score of the RecSys Challenge 2017."""

import json

import pytest
from harness import read_events, run_command
from shelfwise.offline.formats.reader import Problems
from shelfwise.schemas.errors import InvalidInput

TABLES = {
    "users": ["id jobroles career_level country premium", "1 7,8 0 de 1", "2 NULL 3 at 0", "3 9 2 ch 0"],
    "items": ["id title is_payed created_at", "10 7 1 1484000000", "11 8,9 0 1484000001", "12 9 0 1484000002"],
    "interactions": [
        "user_id item_id interaction_type created_at",
        *(f"1 10 {kind} {1485000900 - kind}" for kind in (0, 1, 1, 2, 3, 4, 5)),
        "1 11 4 1485000000",
        "2 11 0 1485000001",
        "2 12 1 1485000002",
        "3 12 4 1485000003",
        "3 11 1 1485000004",
    ],
}


def saved(folder, change=lambda rows: rows):
    for name, rows in TABLES.items():
        (folder / f"{name}.csv").write_text("".join(row.replace(" ", "\t") + "\n" for row in change(rows)))
    return [folder / f"{name}.csv" for name in TABLES]


def events(files, problems=None):
    return [json.loads(line.raw) for line in read_events(files, "[templates.jobs]", problems, format="xing")]


def test_tables_in_any_order_become_events_in_time_order(tmp_path):
    found = events(saved(tmp_path)[::-1])
    assert found[0] == {
        "type": "user",
        "user": "1",
        "fields": {"jobroles": ["7", "8"], "country": "de", "premium": "1"},
    }
    assert found[4]["fields"] == {"title": ["8", "9"], "is_paid": "0", "created_at": "1484000001"}
    assert [(one["type"], one.get("action")) for one in found[6:9]] == [
        ("impression", None),
        ("interaction", "delete"),
        ("impression", None),
    ]
    assert [one["time"] for one in found[3:]] == sorted(one["time"] for one in found[3:])


def test_the_offline_headers_are_read_too(tmp_path):
    def prefixed(rows):
        return [" ".join(f"recsyschallenge_v2017_final.{name}" for name in rows[0].split()), *rows[1:]]

    assert events(saved(tmp_path, prefixed)) == events(saved(tmp_path))


def test_a_bad_row_is_named_and_another_table_is_refused(tmp_path):
    files, problems = saved(tmp_path, lambda rows: [*rows, "1 10 9 5"] if "user_id" in rows[0] else rows), Problems()
    events(files, problems)
    assert problems.first == [f"{files[2]}:14: interaction_type is '9'; expected 0 to 5"]
    files[0].write_text("user_id\n1\n")
    with pytest.raises(InvalidInput, match="none of XING's"):
        events(files)


def test_the_challenges_score(tmp_path):
    (tmp_path / "submission.txt").write_text("10\t1,2\n11 1, 2\n\n12\t2,3,3\n")
    report = json.loads(run_command("score", tmp_path / "submission.txt", *saved(tmp_path), "--json").stdout)
    assert report["score"] == (52 + 50) + (-20 + 0) + (1 - 10 + 25)
    assert (report["items"], report["pairs"]) == (3, 6)
