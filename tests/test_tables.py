"""Tables as people save them, and the flags that say what they hold."""

import csv
import datetime
import gzip
import io
import json
import re
import tomllib

import pyarrow
import pyarrow.parquet
import pytest
from harness import read_events, run_command
from shelfwise.offline.formats.reader import Problems
from shelfwise.schemas.errors import InvalidInput

CONFIG = """
[item_fields]
genre = "category"
price = "number"
release_date = "date"
about = "vector"

[context_fields]
device = "category"

[templates.search]
sources = ["request"]
"""
CLEAN = [
    ["item_id", "title", "genre", "price", "release_date", "note"],
    ["007", "Blue, again", "45|58", "1234.5", "2014-12-13T20:12:35Z", 'a "b"; c'],
    ["1e5", "Grün", "12", "1.234", "2015-01-02", ""],
    ["9007199254740993", "Red", "", "", "", "x"],
]
EXPECTED = [
    ("007", "Blue, again", {"genre": ["45", "58"], "price": 1234.5, "release_date": CLEAN[1][4], "note": CLEAN[1][5]}),
    ("1e5", "Grün", {"genre": "12", "price": 1.234, "release_date": "2015-01-02"}),
    ("9007199254740993", "Red", {"note": "x"}),
]


def text(rows=CLEAN, changes=(), **dialect):
    out, changes = io.StringIO(), dict(changes)
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(
        [changes.get(cell, cell) for cell in row] for row in rows
    )
    return out.getvalue()


def read(folder, content, name="table.csv", problems=None, **reading):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    found = Problems() if problems is None else problems
    events = [json.loads(line.raw) for line in read_events([folder / name], CONFIG, found, **reading)]
    assert problems is not None or found.first == []
    return events


def items(*arguments, **reading):
    return [(one["item"], one["title"], one["fields"]) for one in read(*arguments, **reading)]


def parquet():
    columns = {name: list(cells) for name, *cells in zip(*CLEAN, strict=True)}
    columns |= {"genre": [[45, 58], [12], None], "price": [1234.5, 1.234, float("nan")]}
    moments = [datetime.datetime(2014, 12, 13, 20, 12, 35), datetime.datetime(2015, 1, 2), None]
    columns["release_date"] = pyarrow.array(moments, pyarrow.timestamp("ns", "UTC"))
    pyarrow.parquet.write_table(pyarrow.table(columns), out := io.BytesIO())
    return out.getvalue()


JSON_LINES = (
    json.dumps(
        {"item_id": "007", "title": "Blue, again"} | EXPECTED[0][2] | {"genre": [45, 58], "release_date": 1418501555}
    )
    + '\n{"item_id": 1e5, "title": "Grün", "genre": 12, "price": 1.234, "release_date": "2015-01-02", "note": null}'
    + '\n{"item_id": 9007199254740993, "title": "Red", "note": "x"}'
)

SPELLINGS = {
    "clean.csv": text(),
    "semicolons and decimal commas.csv": text(changes={"1234.5": "1234,5", "1.234": "1,234"}, delimiter=";"),
    "thousands.csv": text(changes={"1234.5": "1.234,50 €", "1.234": "1,234"}),
    "dollars.csv": text(changes={"1234.5": "$1,234.50"}),
    "tabs.tsv": text(delimiter="\t"),
    "bars.csv": text(delimiter="|"),
    "byte-order mark.csv": text().encode("utf-8-sig"),
    "crlf.csv": text(lineterminator="\r\n"),
    "cr.csv": text(lineterminator="\r"),
    "all quoted.csv": text(quoting=csv.QUOTE_ALL),
    "letter case and spaces.CSV": text([[" Item ID", "TITLE ", "Genre", " price", "Release Date", "NOTE"], *CLEAN[1:]]),
    "empty rows.csv": text([[], CLEAN[0], [], [""] * 6, CLEAN[1], [" "], *CLEAN[2:], [""] * 6]),
    "a title.csv": "Catalogue, 2027\n\n" + text(),
    "a padded title.csv": text(
        [["Catalogue"] + [""] * 5, ["Exported", "2027-01-02"] + [""] * 4, *CLEAN], delimiter=";"
    ),
    "an index.csv": text([[str(number or ""), *row, ""] for number, row in enumerate(CLEAN)]),
    "two files joined.csv": text([*CLEAN[:2], CLEAN[0], *CLEAN[2:]]),
    "NA.csv": text(changes={"": "NA"}),
    "NULL.csv": text(changes={"": "NULL"}),
    "UTC.csv": text(changes={CLEAN[1][4]: "2014-12-13 20:12:35 UTC"}),
    "day first.csv": text(changes={CLEAN[1][4]: "13/12/2014 20:12:35", "2015-01-02": "02/01/2015"}),
    "month first.csv": text(changes={CLEAN[1][4]: "12/13/2014 8:12:35 PM", "2015-01-02": "1/2/2015"}),
    "bracketed lists.csv": text(changes={"45|58": "[45, 58]", "12": "[12]"}),
    "quoted lists.csv": text(changes={"45|58": "['45', \"58\"]"}),
    "packed.csv.gz": gzip.compress(text().encode()),
    "typed.parquet": parquet(),
    "packed.parquet.gz": gzip.compress(parquet()),
    "records.jsonl": JSON_LINES,
    "records.jsonl.gz": gzip.compress(JSON_LINES.encode()),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_gives_what_the_clean_file_gives(tmp_path, name):
    assert items(tmp_path, SPELLINGS[name], name, as_="item") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "flag"),
    [
        (text().encode("cp1252"), "not UTF-8 text; name its encoding with --encoding", {"encoding": "cp1252"}),
        (text().encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (
            text(changes={"2015-01-02": "02/01/2015"}),
            r"csv:3: .*day and the month.*--date-order",
            {"date_order": "day-first"},
        ),
        (text(changes={"2015-01-02": "1/2/15"}), "two digits.*--date-order", {"date_order": "month-first"}),
        (text(changes={"1234.5": "12345e-1", "1.234": "1,234"}), "csv:3: .*--decimal", {"decimal": "comma"}),
        (text(changes={"1234.5": "12345e-1"}, delimiter=";"), "csv:3: .*--decimal", {"decimal": "point"}),
    ],
    ids=["cp1252", "utf-16", "day or month", "short year", "comma", "point"],
)
def test_an_ambiguous_file_names_the_cause_and_the_flag_that_settles_it(tmp_path, content, message, flag):
    with pytest.raises(InvalidInput, match=message):
        items(tmp_path, content)
    assert items(tmp_path, content, **flag) == EXPECTED


def test_bad_rows_are_named_by_line_and_the_rest_is_read(tmp_path):
    rows = 'id,title,price,release_date\na,"Two\nlines",1,\nb,B,cheap,\nc,C,1,2,3\n,D,1,\ne,E,1,43831\nf,F,2,\n'
    rows += 'g,"open,3,\nh,H,4,\n'
    problems = Problems()
    assert [one["item"] for one in read(tmp_path, rows, problems=problems)] == ["a", "f"]
    reasons = [re.sub(r".*csv:", "", problem) for problem in problems.first]
    expected = [
        "4: `price` is 'cheap'",
        "5: the row has 5 cells",
        "6: its `item` is empty",
        "7: `release_date` is 43831",
        "9-10: ",
    ]
    assert [reason[: len(start)] for reason, start in zip(reasons, expected, strict=True)] == expected


def test_values_in_another_case_are_one_value_and_totals_and_footers_are_no_items(tmp_path):
    rows, problems = "id;genre;price;x\na;Café;1.500;0,5\nb;CAFE\u0301;2;\nTotal;;1.502;\nPrinted today\n", Problems()
    fields = [(one["fields"]["genre"], one["fields"]["price"]) for one in read(tmp_path, rows, problems=problems)]
    assert (fields, problems.count) == ([("Café", 1500), ("Café", 2)], 2)


def test_mapping_constants_prefixes_and_collected_lists(tmp_path):
    rows = "Job.ID,Position,Skill,Added by,Embedding\n1,Nurse,a;b,ann,1;0\n2,Chef,c,bob,\n1,,b;d,cy,\n"
    flags = {"map": ("item=job.id", "title=Position", "genre=Skill", "about=Embedding"), "set": ("kind=job", "price=0")}
    assert read(tmp_path, rows, prefix=("job:",), list_separator=";", collect=("Skill",), **flags) == [
        {
            "type": "item",
            "item": "job:1",
            "kind": "job",
            "title": "Nurse",
            "fields": {"price": 0, "genre": list("abd"), "about": [1, 0]},
        },
        {"type": "item", "item": "job:2", "kind": "job", "title": "Chef", "fields": {"price": 0, "genre": ["c"]}},
    ]


def test_interactions_are_filtered_and_sorted_by_time(tmp_path):
    rows = "userId,movieId,rating,timestamp\n1,a,4.0,1600000300\n1,b,2,1600000100\nNA,c,5,1600000200\n"
    events = read(tmp_path, rows, set=("action=like",), where=("rating>=4",), prefix=("user=u",))
    assert [(one.get("user"), one["item"], one["action"]) for one in events] == [
        (None, "c", "like"),
        ("u1", "a", "like"),
    ]


def test_the_rows_of_a_list_become_one_impression_and_its_clicks(tmp_path):
    rows = "request id,user,item,rank,click,Device,time\nr,ann,b,2,yes,tv,20\nr,bob,z,1,0,,10\nr,ann,a,1,no,tv,20\n"
    bobs, anns, click = read(tmp_path, rows)
    assert (bobs["ranked"], anns["ranked"], anns["context"], anns["template"]) == (
        ["z"],
        ["a", "b"],
        {"device": "tv"},
        "search",
    )
    assert click == {"type": "interaction", "action": "click", "item": "b", "user": "ann", "decision": "r", "time": 20}


def test_a_taxonomys_roots_have_no_parent(tmp_path):
    events = read(tmp_path, "genre_id,parent,title\n1,0,Rock\n2,1,Punk\n3,3,Jazz\n", set=("field=genre",))
    assert [(one["value"], one.get("parent"), one["title"]) for one in events] == [
        ("1", None, "Rock"),
        ("2", "1", "Punk"),
        ("3", None, "Jazz"),
    ]


@pytest.mark.parametrize(
    ("content", "reading", "message"),
    [
        (text(), {"map": ("genre=Genr",)}, "unknown column 'Genr'; did you mean 'genre'"),
        (text(), {"where": ("prize>1",)}, "did you mean 'price'"),
        (text(), {"map": ("genre",)}, "expected NAME=COLUMN"),
        ("user,item\nann,a\n", {}, "--set action=click"),
        ("name,colour\nA,red\n", {}, "--map item=COLUMN"),
        ("1,2,3\n4,5,6\n", {}, "no header row"),
        ("", {}, "no header row"),
        ("id,Size,size \na,1,2\n", {}, "two columns"),
        (text(), {"format": "events", "set": ("a=b",)}, "is for a table"),
    ],
)
def test_a_flag_or_a_table_that_cannot_be_meant_so_is_explained(tmp_path, content, reading, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, content, **reading)


def test_a_file_of_another_format_is_refused_as_a_whole(tmp_path):
    with pytest.raises(InvalidInput, match=r"--as.*--format"):
        read(tmp_path, JSON_LINES, "records.jsonl")


SLOTS = ",timestamp,item_id,position,click,propensity_score\n0,2020-03-24 10:01:03+00:00,7,2,1,0.0125\n"


def test_an_open_bandit_log_that_a_spreadsheet_saved_gives_the_same_events(tmp_path):
    saved = "Timestamp;Item ID;Position;Click;Propensity score\n24.03.2020 10:01:03;7;2,0;TRUE;0,0125\n"
    slot, click = read(tmp_path, SLOTS, format="open-bandit")
    assert (slot["ranked"], slot["context"]["_propensity"], click["decision"]) == (["7"], 0.0125, slot["decision"])
    assert read(tmp_path, saved, format="open-bandit") == [slot, click]


def test_an_open_bandit_log_that_lacks_a_column_or_a_cell_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="no `click`"):
        read(tmp_path, SLOTS.replace("click", "other"), format="open-bandit")
    problems = Problems()
    assert read(tmp_path, SLOTS.replace("0.0125", ""), problems=problems, format="open-bandit") == []
    assert "`propensity_score` is empty" in problems.first[0]


def test_open_bandit_and_dsjson(public_data):
    def counted(files, format):
        problems = Problems()
        events = [json.loads(line.raw) for line in read_events(files, CONFIG, problems, format=format)]
        assert problems.first == []
        return [sum(one["type"] == kind for one in events) for kind in ("item", "impression", "interaction")], events

    assert counted(public_data("open-bandit/random/men").glob("*.csv"), "open-bandit")[0] == [34, 10_000, 46]
    path = public_data("vw-dsjson/dsjson_cb.json")
    counts, events = counted([path], "dsjson")
    assert counts[:2] == [4, 23]
    assert sum(one.get("reward", 0) for one in events) == -sum(
        json.loads(line)["_label_cost"] for line in path.read_text().splitlines()
    )
    assert (events[4]["ranked"], events[4]["context"]["weather"], events[0]["fields"]["roast"]) == (
        ["Latte"],
        "Sunny",
        "dark",
    )
    assert counted([public_data("vw-dsjson/ccb_data.json")], "dsjson")[0][1] == 59


def test_init_drafts_types_and_templates_and_keeps_users_text_as_text(tmp_path):
    header = [
        "SKU",
        "Name",
        "Brand",
        "Preis €",
        "Zip",
        "Added",
        "Year",
        "Photo",
        "Description",
        "Vec",
        'Größe "EU"\n[x]',
    ]
    rows = [
        [
            f"s{n}",
            f"Pan {n}",
            f"B{n % 3}\n[templates.x]",
            f"{n},5",
            f"0{n % 2}",
            f"0{1 + n % 9}/01/2020",
            1990 + n,
            f"https://x/{n}",
            f"a fine pan number {n}",
            [n / 7] * 8,
            "SM"[n % 2],
        ]
        for n in range(20)
    ]
    (tmp_path / "shop.csv").write_text(text([header, *([*map(str, row)] for row in rows)], delimiter=";"))
    report = json.loads(run_command("init", "--from", "shop.csv", "--json", cwd=tmp_path).stdout)
    config = tomllib.loads((tmp_path / "shelfwise.toml").read_text())
    assert list(config["item_fields"].values()) == [
        "category",
        "number",
        "category",
        "date",
        "date",
        "stored",
        "text",
        "vector",
        "category",
    ]
    assert list(config["templates"]) == [
        "for_you",
        "brand_for_you",
        "grösse_eu_x_for_you",
        "more_like",
        "new",
        "popular",
        "search",
    ]
    assert report["next"][1].endswith("--date-order day-first|month-first")
    checked = json.loads(
        run_command("validate", "shop.csv", "--date-order", "day-first", "--json", cwd=tmp_path).stdout
    )
    assert (checked["events"], checked["rejected"], checked["warnings"]) == ({"item": 20}, 0, [])
    assert "--force" in run_command("init", cwd=tmp_path, check=False).stderr
    assert "genre_for_you" in run_command("init", "--force", cwd=tmp_path).stdout


def read_all(folder, tables, **reading):
    for name, content in tables.items():
        (folder / name).write_text(content)
    problems = Problems()
    events = [
        json.loads(line.raw) for line in read_events([folder / one for one in tables], CONFIG, problems, **reading)
    ]
    assert problems.first == []
    return events


@pytest.mark.parametrize(
    "tables",
    [
        {
            "shown.csv": "request_id,user_id,item_id,position,timestamp\nr,u,a,1,1700000000\nr,u,b,2,1700000000\n",
            "clicks.csv": "id,request_id,user_id,item_id,timestamp\n1,r,u,b,20231114221320\n",
        },
        {"shown.csv": "request_id,user_id,item_id,clicked,timestamp\nr,u,a,0.0,1700000000\nr,u,b,2,1700000000\n"},
        {"shown.csv": "request_id,item_id,position,clicked,timestamp\nr,a,1,0,1700000000\nr,b,2,1.0,1700000000\n"},
    ],
)
def test_a_constant_action_makes_no_click_of_a_slot_that_was_only_shown(tmp_path, tables):
    shown, click = read_all(tmp_path, tables, set=["action=click"])
    assert (shown["ranked"], click["item"], click["time"], click.get("id")) == (["a", "b"], "b", 1700000000, None)


def test_a_constant_leaves_another_tables_own_column_alone(tmp_path):
    tables = {
        "books.csv": "book_id,title\na,A\n",
        "loans.csv": "user_id,book_id,timestamp\nu,a,1700000000\n",
        "sales.csv": "user_id,book_id,event,timestamp\nu,a,purchase,1700000001\n",
    }
    loan, sale, book = read_all(tmp_path, tables, set=["action=click", "time=now"])
    assert [(one["action"], one["time"]) for one in (loan, sale)] == [("click", 1700000000), ("purchase", 1700000001)]
    assert book["time"] > 1700000001


@pytest.mark.parametrize(
    ("content", "way_out"),
    [
        ("reader_id,book_id,timestamp\nu,a,1700000000\n", "--as"),
        ("session_id,item_id,event,timestamp\ns,a,click,1700000000\n", "--as"),
        ("product_id,title,account_id,genre\na,A,u,folk\n", "--as"),
        ("artist_id,track_id,title\nx,a,A\n", "--map item="),
        ("user_id,item_id,event,clicked\nu,a,click,0\n", "--where"),
        ("user_id,item_id,event,date,time\nu,a,click,2026-11-02,1830\n", "--map time="),
        ('item_id,price,sizes\na,1.250,"3,17"\n', "--decimal"),
    ],
)
def test_a_table_with_two_readings_is_refused_with_the_flag_that_settles_it(tmp_path, content, way_out):
    with pytest.raises(InvalidInput, match=way_out):
        read(tmp_path, content)


def test_a_stray_quote_between_tabs_merges_no_rows_in_silence(tmp_path):
    problems = Problems()
    content = 'item_id\ttitle\tgenre\nz\tZ\tx\na\t"Open\tx\nb\tB\ty\nc\t12"\tz\n'
    assert [one["item"] for one in read(tmp_path, content, "table.tsv", problems)] == ["z"]
    assert ":3-5: a quote" in problems.first[0]


def test_init_keeps_measures_as_numbers_whatever_their_names_contain(tmp_path):
    rows = "".join(f"{one},T{one},{one / 7:.2f},{one * 3},{one % 90},{one % 4}\n" for one in range(200))
    (tmp_path / "all.csv").write_text("id,title,discount_percentage,wattage,artist_popularity,category\n" + rows)
    run_command("init", "--from", "all.csv", cwd=tmp_path)
    fields = tomllib.loads((tmp_path / "shelfwise.toml").read_text())["item_fields"]
    assert [fields[name] for name in ("discount_percentage", "wattage", "artist_popularity")] == ["number"] * 3
    assert fields["category"] == "category"
