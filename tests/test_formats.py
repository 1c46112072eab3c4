"""JSON, Feather and database files, and the formats that are not read."""

import gzip
import json
import sqlite3
import zipfile
from contextlib import closing

import duckdb
import polars as pl
import pytest
from pytest import approx
from support import by_question

from oddsaudit import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.mapping import LINE, Shape
from oddsaudit.sources.tables.reading import table_rows

RECORDS = [{"question": "007", "last": 0.8, "outcome": 0}, {"question": "NA", "last": 0.7, "outcome": 1}]
FRAME = pl.DataFrame(RECORDS)
EXPECTED = {"007": (0.8, 0), "NA": (0.7, 1)}
ONE_A_LINE = ",\n".join(map(json.dumps, RECORDS))


def table(path, content=None, **keys):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return pl.concat(rows.frame for rows in table_rows(path, path.name, Shape(Parsing(**keys)), path.parent))


def values(frame):
    return by_question(frame.cast({"last": float, "outcome": int, "question": str}), "last", "outcome")


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        f"[\n{ONE_A_LINE}\n]",
        f'{{\n"name": "set", "tags": ["a"], "rows": [\n{ONE_A_LINE}\n]}}',
        "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        json.dumps(RECORDS),
        json.dumps({"data": {"page": 1, "rows": RECORDS}}, indent=1),
        FRAME.write_ndjson(),
    ],
)
def test_json_layouts(tmp_path, name, text):
    assert values(table(tmp_path / name, text)) == EXPECTED


def test_member_chooses_an_array_also_inside_a_zip(tmp_path):
    text = json.dumps({"users": [{"name": "x"}], "all rows": RECORDS})
    with pytest.raises(AuditError, match=r"set `member` to the array.*all rows"):
        table(tmp_path / "t.json", text)
    assert values(table(tmp_path / "t.json", member="all rows")) == EXPECTED
    assert values(table(tmp_path / "t.json.gz", gzip.compress(text.encode()), member="all rows")) == EXPECTED
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.json", text)
    assert values(table(tmp_path / "t.zip", member="all rows")) == EXPECTED
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("u.json", json.dumps({"rows": RECORDS}))
    assert values(table(tmp_path / "t.zip", member="u.json")) == EXPECTED


@pytest.mark.parametrize("layout", ["{}\n{}\n{}\n{}", "[{},{},{},{}]"])
def test_json_numbers_stay_as_typed(tmp_path, layout):
    ids = ["1.1", "1.10", "9" * 30, "9" * 29 + "8"]
    text = layout.format(*(f'{{"question": {number}, "title": "a \\"1.50\\", b", "last": NaN}}' for number in ids))
    assert table(tmp_path / "t.json", text).select("question", "title", "last").rows() == [
        (number, 'a "1.50", b', None) for number in ids
    ]


def test_nested_values_reach_sql_as_lists_and_structs(tmp_path):
    text = """[{"id": "a", "about": {"n": 2, "x": null}, "series": [[10, 0.50], [20, 1]], "mixed": [1], "none": {}},
               {"id": "b", "about": null, "series": [], "mixed": "N/A", "none": {}}]"""
    sql = "SELECT id, about.n + 1, unnest(series)[2] AS last, mixed IS NULL FROM file"
    assert table(tmp_path / "t.json", text, sql=sql).drop(LINE).rows() == [("a", 3, 0.5, False), ("a", 3, 1, False)]


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
def test_the_nesting_limit_counts_true_depth(tmp_path, name):
    def nested(depth):
        return '{"question": "' + "[" * 99 + '", "x": ' + "[[]," * (depth - 2) + "0" + "]" * (depth - 2) + "}"

    layout = "[{}]" if name == "t.json" else "{}"
    assert len(table(tmp_path / name, layout.format(nested(64 - (name == "t.json"))))) == 1
    with pytest.raises(AuditError, match="deeper than the limit of 64"):
        table(tmp_path / name, layout.format(nested(65)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", f"[\n{ONE_A_LINE}", "not valid JSON at line 3"),
        ("t.json", '{"last": {"0": 0.8}}', 'orient="records"'),
        ("t.json", "[[1, 2]]", "no JSON object"),
        ("t.json", "3", "no array of objects"),
        ("t.db", "question,last\n", "cannot be read as a DuckDB or SQLite file"),
        ("t.dta", b"<stata_dta>\0", "a Stata file, which is not read.*CSV"),
        ("t.RDS", gzip.compress(b"X\n", mtime=0), "an R data file"),
        ("t.tar.gz", gzip.compress(b"\0", mtime=0), "an archive other than a zip"),
    ],
)
def test_what_is_no_table_is_named(tmp_path, name, content, message):
    with pytest.raises(AuditError, match=f"{name}: .*{message}"):
        table(tmp_path / name, content)


@pytest.mark.parametrize(
    "write", [FRAME.write_ipc, FRAME.write_ipc_stream, FRAME.cast({"question": pl.Categorical}).write_ipc]
)
def test_feather(tmp_path, write):
    write(tmp_path / "t.arrow")
    assert values(table(tmp_path / "t.arrow")) == EXPECTED


@pytest.mark.parametrize("open_database", [duckdb.connect, sqlite3.connect])
def test_a_database_is_read_and_left_untouched(lab, open_database):
    path = lab.folder / "t.db"
    with closing(open_database(str(path))) as database:
        if open_database is sqlite3.connect:
            database.execute("PRAGMA journal_mode = WAL")
        database.execute('CREATE TABLE "my quotes" (question TEXT, last DOUBLE, outcome INTEGER)')
        database.execute("""INSERT INTO "my quotes" VALUES ('007', 0.8, 0), ('NA', 0.7, 1)""")
        database.execute("CREATE TABLE notes (words TEXT)")
        database.commit()
    before = path.read_bytes(), sorted(lab.folder.iterdir())
    with pytest.raises(AuditError, match=r"set `member` to the table.*my quotes"):
        table(path)
    assert table(path, member="notes").columns == [LINE, "words"]
    assert (path.read_bytes(), sorted(lab.folder.iterdir())) == before
    assert by_question(lab.picks(top="", path="t.db", source='member = "my quotes"'), "p", "y") == EXPECTED


def test_a_duckdb_column_that_polars_cannot_hold_is_text(tmp_path):
    with duckdb.connect(tmp_path / "t.duckdb") as database:
        database.execute("CREATE TABLE t AS SELECT INTERVAL 1 DAY AS wait")
    assert table(tmp_path / "t.duckdb")["wait"].to_list() == ["1 day"]


def test_a_sqlite_column_may_mix_kinds(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.sqlite")) as database:
        database.execute("CREATE TABLE t AS VALUES (1), (0.1 + 0.2), ('x'), (NULL), (x'ff'), (9007199254740993)")
    assert table(tmp_path / "t.sqlite")[:, 1].to_list() == ["1", repr(0.1 + 0.2), "x", None, "FF", str(2**53 + 1)]


def test_real_documents(shared, tmp_path):
    def read(name, sql):
        rows = table_rows(shared / "samples" / name, name, Shape(Parsing(sql=sql)), tmp_path)
        return pl.concat(batch.frame for batch in rows)

    prices = read(
        "forecastbench/2024-07-21-human.cut.json",
        "SELECT id, freeze_datetime_value::DOUBLE AS p FROM file "
        "WHERE source IN ('infer', 'manifold', 'metaculus', 'polymarket')",
    )
    results = read(
        "forecastbench/2024-07-21_resolution_set.cut.json",
        "SELECT id, resolved_to::DOUBLE AS y FROM file WHERE resolved",
    )
    pairs = prices.join(results, on="id")
    assert (len(pairs), ((pairs["p"] - pairs["y"]) ** 2).mean()) == (57, approx(0.128614, abs=1e-6))
    assert len(read("manifold_trades/manifold_resolved_sample.jsonl.gz", "SELECT unnest(series)[2] FROM file")) == 27503


def test_a_database_with_rows_still_in_its_log_is_refused_until_it_is_closed(lab):
    with closing(sqlite3.connect(lab.folder / "quotes.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 'a' question, .4 last, 1 outcome")
        with pytest.raises(AuditError, match="Close the program"):
            lab.picks(top="", path="quotes.db")
    assert by_question(lab.picks(), "p") == {"a": 0.4}
