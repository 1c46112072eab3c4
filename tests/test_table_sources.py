"""Every shape and format of table, and what becomes of bad rows and bad studies."""

import bz2
import gzip
import hashlib
import json
import lzma
import zipfile
from http.server import BaseHTTPRequestHandler

import polars as pl
import pytest
from support import by_question, http_server, one

from oddsaudit import AuditError

CLEAN = "question,last,outcome\n007,0.25,yes\nNA,0.6,no\n"
FRAME = pl.DataFrame({"question": ["007", "NA"], "last": [0.25, 0.6], "outcome": ["yes", "no"]})
EXPECTED = {"007": (0.25, 1), "NA": (0.6, 0)}


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/q.csv", CLEAN)
        archive.writestr("README", "Not a table.")


WRITERS = {
    "q.tsv": lambda path: FRAME.write_csv(path, separator="\t"),
    "q.parquet": FRAME.write_parquet,
    "q.xlsx": FRAME.write_excel,
    "q.jsonl": FRAME.write_ndjson,
    "q.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "q.csv.bz2": lambda path: path.write_bytes(bz2.compress(CLEAN.encode())),
    "q.jsonl.xz": lambda path: path.write_bytes(lzma.compress(FRAME.write_ndjson().encode())),
    "q.zip": zipped,
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(lab, name):
    WRITERS[name](lab.folder / name)
    source = 'member = "data/q.csv"' if name == "q.zip" else ""
    assert by_question(lab.picks(top="", path=name, source=source), "p", "y") == EXPECTED


def test_a_glob_is_the_files_that_match_now(lab):
    lab.write("q/1.csv", CLEAN)
    extra = lab.write("q/2.csv", "outcome,question,last\n1,c,.5\n")
    first = lab.run(top="", path="q/*.csv")
    assert by_question(first.ledger, "file") == {"007": "q/1.csv", "NA": "q/1.csv", "c": "q/2.csv"}
    extra.unlink()
    assert by_question(lab.run().pairs, "p", "y") == EXPECTED


def test_a_wide_table_loses_only_the_bad_cell(lab):
    quotes = "id,part,x7,x1,y1,outcome\nr,D,10,20,-1,1\nr,R,oops,80,70,0\n" + "".join(f"{n},D,,,,0\n" for n in range(2))
    source = """
        columns.question = ["id", "part"]
        scale = 100
        missing = [-1]
        wide.X = { 7d = "x7", 1d = "x1" }
        wide.Y = { 1d = "y1" }
        """
    results = lab.run(quotes, top='horizons = ["7d", "1d"]', source=source)
    assert sorted(results.pairs.select("forecaster", "question", "horizon", "p").rows()) == [
        ("X", "r | D", "1d", 0.2),
        ("X", "r | D", "7d", 0.1),
        ("X", "r | R", "1d", 0.8),
        ("Y", "r | R", "1d", 0.7),
    ]
    assert one(results.rejects)["line"] == 3
    assert len(results.ledger) == 2 * 4 * 2


def test_questions_tables_inherit_the_mapping_or_bring_their_own(lab):
    lab.write("won.csv", "race,winner\na,TRUE\nunquoted,FALSE\n")
    lab.write("about.tsv", "code\tkind\tstate\na\tsenate\tGA\n")
    source = """
        columns = { question = "race", outcome = "winner" }
        questions = ["won.csv", { path = "about.tsv", columns = { question = "code", category = "kind" } }]
        """
    picks = lab.picks("forecaster,race,last\nf,a,.7\n", top="", source=source)
    assert picks.select("forecaster", "question", "status", "y", "category", "state").rows() == [
        ("f", "a", "scored", 1, "senate", "GA"),
        ("m", "unquoted", "no_quote", 0, None, None),
    ]


def test_sql_sees_typed_rows_and_the_file_name_and_keeps_lines(lab):
    lab.write("GA_daily.csv", "code,cents,model,won\n007,40,lite,1\n007,55,classic,1\n008,140,classic,0\n")
    source = """sql = '''SELECT left(filename, 2) || code AS question, cents / 100 AS probability, won AS outcome
                  FROM file WHERE model = 'classic' '''"""
    results = lab.run(top="", path="*_daily.csv", source=source)
    assert results.pairs.select("question", "p", "line").rows() == [("GA007", 0.55, 3)]
    assert one(results.rejects)["line"] == 4
    counts = json.loads(results.database.with_name("manifest.json").read_text())["counts"]["m"]
    assert counts == {"read": 3, "added": 0, "dropped": 1, "stored": 1, "duplicates": 0, "rejected": 1}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT question, avg(a) AS last, 1 AS outcome FROM file GROUP BY question", [0.3]),
        ("SELECT question, q0 AS last FROM (PIVOT (SELECT *, 'q0' AS k FROM file) ON k USING max(a))", [0.4]),
        ("SELECT DISTINCT question, b AS last, 1 AS outcome FROM file", [0.9]),
        (
            "SELECT *, 1 AS outcome FROM (UNPIVOT (FROM file LIMIT 1) ON a, b INTO NAME forecaster VALUE last)",
            [0.2, 0.9],
        ),
    ],
)
def test_sql_may_merge_or_multiply_rows(lab, query, expected):
    picks = lab.picks("question,a,b\nq,.2,.9\nq,.4,.9\n", top="", source=f'sql = "{query}"')
    assert picks["p"].to_list() == expected


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM read_csv('{other}')",
        "SELECT * FROM '{other}'",
        "SELECT * FROM file, glob('{other}')",
        "COPY file TO '{other}'",
        "SET enable_external_access = true; SELECT * FROM '{other}'",
        "ATTACH '{other}.db'",
    ],
)
def test_sql_reaches_no_other_file(lab, query):
    other = lab.write("other.csv", CLEAN.replace("007", "private"))
    with pytest.raises(AuditError, match=r"quotes\.csv: the study's `sql` failed"):
        lab.run(CLEAN, top="", source=f'sql = "{query.format(other=other)}"')
    assert "private" in other.read_text()


def test_rejects_give_the_physical_line(lab):
    quotes = (
        'Title,,,\nquestion,title,last,outcome\na,"two\nlines",.5,1\n\nb,x,1.5,1\nc,x,.5\n,x,.5,1\nd,x,.5,1,extra\n'
    )
    rejects = lab.run(quotes, top="").rejects
    assert rejects["line"].to_list() == [6, 7, 8, 9]
    for reason, cause in zip(rejects["reason"], ["'1.5' is not a price", "3 cells", "blank", "5 cells"], strict=True):
        assert cause in reason


@pytest.mark.parametrize(("good", "bad", "stops"), [(0, 1, True), (1, 10, False), (100, 11, True), (209, 11, False)])
def test_too_many_bad_rows_stop_the_run(lab, good, bad, stops):
    quotes = "question,last,outcome\n" + "".join(f"q{n},{'maybe' if n < bad else 0.5},1\n" for n in range(good + bad))
    if stops:
        with pytest.raises(AuditError, match=rf"(?s)quotes.csv: {bad} of {good + bad} rows.*line 2: last 'maybe'"):
            lab.run(quotes, top="", options={"dry_run": True})
    else:
        assert len(lab.run(quotes, top="", options={"dry_run": True}).rejects) == bad


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"top": 'horizon = ["1d"]'}, "unknown key 'horizon'. Did you mean 'horizons'"),
        ({"source": 'time_zone = "UTC"'}, r"sources\[1\]: unknown key 'time_zone'. Did you mean 'timezone'"),
        ({"source": 'columns.probabilty = "last"'}, "Did you mean 'probability'"),
        ({"source": 'columns.outcome = "outcomes"'}, "quotes.csv: there is no column 'outcomes'.*'outcome'"),
        ({"source": 'columns.event = "race"\nquestions = "quotes.csv"'}, "none of its tables has the column 'race'"),
        ({"source": 'timezone = "Eastern"'}, "'Eastern' is not a time zone"),
        ({"top": 'horizons = ["2w"]'}, "'2w' is not a horizon"),
        ({"top": 'splits = ["state"]'}, "splits: the questions have no column 'state'"),
        ({"top": "controls.m = 0.5"}, "also a forecaster's name"),
        ({"top": "horizons = ["}, "not valid TOML"),
        ({"path": "nowhere/*.csv"}, "no file matches"),
        ({"tail": '[[exclusions]]\nwhere.question = "a"'}, r"exclusions\[1\].reason: this key is required"),
        ({"tail": '[[comparisons]]\nname = "c"\nforecasters = ["m", "M2"]'}, "no forecaster 'M2'"),
    ],
)
def test_a_bad_study_names_its_fault(lab, study, message):
    lab.write("quotes.csv", CLEAN)
    with pytest.raises(AuditError, match=message):
        lab.run(**study)


def test_a_column_that_varies_within_a_question_cannot_be_a_split(lab):
    quotes = "forecaster,question,last,outcome,kind\nx,a,.5,1,market\ny,a,.5,1,model\n"
    assert "kind" not in lab.picks(quotes, top="").columns
    with pytest.raises(AuditError, match="'a' has both 'market' and 'model'"):
        lab.run(top='splits = ["kind"]')


@pytest.fixture
def site():
    class Site(BaseHTTPRequestHandler):
        asked = 0

        def do_GET(self):
            Site.asked += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(CLEAN)))
            self.end_headers()
            self.wfile.write(CLEAN.encode())

        def log_message(self, *_):
            pass

    with http_server(Site) as Site.url:
        yield Site


PIN = hashlib.sha256(CLEAN.encode()).hexdigest()


def test_a_pinned_url_is_fetched_once(lab, site):
    study = {"top": "", "path": None, "source": f'url = "{site.url}/q.csv"\nsha256 = "{PIN}"'}
    with pytest.raises(AuditError, match="without --offline"):
        lab.picks(options={"offline": True}, **study)
    for _ in range(2):
        assert by_question(lab.picks(**study), "p", "y") == EXPECTED
    assert site.asked == 1


def test_a_wrong_hash_is_refused(lab, site):
    for _ in range(2):
        with pytest.raises(AuditError, match=f"its SHA-256 is {PIN}"):
            lab.run(top="", path=None, source=f'url = "{site.url}/q.csv"\nsha256 = "{"0" * 64}"')


def test_a_mirror_finds_a_file_by_its_gunzipped_hash(lab, site):
    lab.write("mirror/q.csv", "a decoy")
    lab.write("mirror/deep/anything.gz", gzip.compress(CLEAN.encode()))
    source = f'url = "{site.url}/q.csv"\nsha256 = "{PIN}"'
    picks = lab.picks(top="", path=None, source=source, options={"mirror": lab.folder / "mirror"})
    assert (by_question(picks, "p", "y"), site.asked) == (EXPECTED, 0)


@pytest.mark.parametrize(
    ("second", "source", "message"),
    [
        ("question,last\nb,.6\nc,.3\n", "scale = 100", "2.csv, line 2: last is .6, and none of that column"),
        ("question,time,last\nb,2024-01-01,1\n", "scale = 100", "some have neither"),
        ("question,last\nb,1\n", 'scale = 100\nquestions = "ids.csv"', "no id in common.*'7'"),
    ],
)
def test_a_file_unlike_the_rest_is_refused(lab, second, source, message):
    lab.write("1.csv", "question,last\n007,60\n")
    lab.write("2.csv", second)
    lab.write("ids.csv", "question,outcome\n7,yes\n")
    with pytest.raises(AuditError, match=message):
        lab.run(path="?.csv", source=source)


def test_percentages_do_not_hide_among_other_files_fractions(lab):
    lab.write("1.csv", "question,last\na,60\nb,1\n")
    lab.write("2.csv", "question,last\nc,.6\nd,.3\n")
    with pytest.raises(AuditError, match=r"1\.csv, line 2: last is 60"):
        lab.run(path="?.csv")


def test_sql_changes_nothing_that_it_only_passes_on(lab):
    quotes = "id;rowid;t;last;volume;n\n1.1;1;2024-03-19 09:00;0,5;1.200;N/A\n1.10;0;2024-03-19 07:00;0,6;950;2\n"
    source = """
        timezone = "America/New_York"
        missing = "n/a"
        set.scheduled = "2024-03-20T14:00Z"
        sql = "SELECT id AS question, t::TIMESTAMPTZ AS time, last, volume FROM file WHERE coalesce(n, 1) > 0"
        """
    picks = by_question(lab.picks(quotes, source=source), "p", "volume", "age_hours")
    assert picks == {"1.1": (0.5, 1200, 1), "1.10": (0.6, 950, 3)}
    with pytest.raises(AuditError, match="must be cast or left out"):
        lab.run(source='sql = "SELECT id AS question, last, INTERVAL 1 DAY AS span FROM file"')


def test_scattered_bad_cells_do_not_stop_a_wide_table(lab):
    rows = [f"q{n},{'x' if n < 11 else '.5'}" + ",.5" * 9 for n in range(50)]
    quotes = "\n".join(["question," + ",".join(f"f{n}" for n in range(10)), *rows])
    assert len(lab.run(quotes, top="", source='wide = ["f*"]', options={"dry_run": True}).rejects) == 11


def test_labels_that_the_study_lacks_are_reported(lab):
    results = lab.run("question,horizon,last\na,1D,.5\na,1w,.4\n", options={"dry_run": True})
    assert (one(results.sample)["p"], one(results.notes)["text"].endswith(": 1w.")) == (0.5, True)


def test_how_rows_fall_into_files_does_not_change_the_version(lab):
    lab.write("one/1.csv", "question,category,last,outcome\na,x,.5,1\na,y,.5,1\na,z,.5,1\n")
    lab.write("two/1.csv", "question,category,last,outcome\na,x,.5,1\na,y,.5,1\n")
    lab.write("two/2.csv", "category,question,last,outcome\nz,a,.5,1\n")
    assert lab.run(top="", path="one/*").version == lab.run(top="", path="two/*").version
