"""Versions, diff, verify, explain, sql and prune."""

import json
import shutil
import subprocess
import sys

import duckdb
import polars as pl
import pytest
from pytest import approx
from support import Lab, at, one, process, sheet_study

from oddsaudit import AuditError
from oddsaudit.flows.explaining import explain_question
from oddsaudit.flows.reviewing import answer, diff_versions, querying, verify_version
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

QUOTES = """question,title,category,time,last,scheduled,outcome
a,Rain in Oslo,x,2024-03-18T00:00Z,.1,2024-03-20T00:00Z,yes
a,Rain in Oslo,x,2024-03-19T00:00Z,.2,2024-03-20T00:00Z,yes
a,Rain in Oslo,x,2024-03-19T01:00Z,.9,2024-03-20T00:00Z,yes
b,Snow in Oslo,x,2024-03-19T00:00Z,.4,2024-03-20T00:00Z,no
c,Sun in Rome,y,2024-03-19T00:00Z,.7,2024-03-20T00:00Z,yes
d,Fog in Rome,y,2024-03-19T00:00Z,.5,2024-03-20T00:00Z,
"""


def versions_of(lab, name="s"):
    return Versions(Workspace.at(lab.workspace), name)


@pytest.fixture(scope="module")
def sheets(shared, tmp_path_factory):
    """The 2022 sheet as it stood on three days, copied in turn over one file, which is then deleted."""
    lab, results = Lab(tmp_path_factory.mktemp("sheets")), []
    lab.write("study.toml", sheet_study("sheet.csv"))
    for day in ("2022-11-11", "2022-11-20", "."):
        shutil.copyfile(shared / "data/midterms_2022" / day / "midterm_data.csv", lab.folder / "sheet.csv")
        results.append(lab.run())
    (lab.folder / "sheet.csv").unlink()
    return lab, versions_of(lab, "midterms-2022"), results


def test_three_sheets_give_three_versions(sheets):
    lab, _, results = sheets
    expected = [
        (64, [0.057725, 0.057702, 0.050772]),
        (78, [0.092310, 0.096412, 0.089401]),
        (80, [0.096262, 0.102283, 0.096032]),
    ]
    listed = lab.json("versions", "midterms-2022")["versions"]
    assert [(entry["version"], entry["latest"]) for entry in listed] == [(r.version, r is results[-1]) for r in results]
    for number, (result, (n, scores)) in enumerate(zip(results, expected, strict=True)):
        stored = results[-1].history.filter(version=result.version, forecaster="PredictIt")
        for figures in (stored, pl.DataFrame(listed[number]["headline"]).filter(forecaster="PredictIt")):
            assert (figures["n"].to_list(), figures["brier"].to_list()) == ([n] * 3, approx(scores, abs=1e-6))
        assert result.history["version"].n_unique() == number + 1


def test_diff_names_the_newly_called_races(sheets):
    lab, published, results = sheets
    called = diff_versions(published, results[0].version[:6], results[1].version).questions
    races = set(called["question"].str.split(" | ").list.first())
    assert (set(called["cause"]), len(races)) == ({"newly resolved"}, 7)
    for words, count in {"control the Senate": 1, "the House": 1, "Arizona": 2, "Nevada": 2, "Alaska": 1}.items():
        assert sum(words in race for race in races) == count
    said = lab.cli("diff", "study.toml").stdout
    assert "Newly resolved (2):\n  Which party will win the 2022 U.S. Senate election in Georgia?" in said
    assert "Georgia" in results[2].report.read_text().partition("Since the last version")[2]


def test_every_version_verifies_with_the_file_gone(sheets):
    lab, published, results = sheets
    shutil.rmtree(lab.workspace / "lake")
    assert [verify_version(published, result.version, Workers()) for result in results[:2]] == [[], []]
    assert lab.json("verify", "midterms-2022") == {"version": results[2].version, "identical": True, "problems": []}


def test_explain_finds_a_question_by_words_and_shows_its_history(sheets):
    lab, _, results = sheets
    [found] = lab.json("explain", "midterms-2022", "georgia senate democratic")["questions"]
    assert [(row["outcome"], row["version"]) for row in found["outcomes"]] == [
        ("pending", results[0].version),
        ("yes", results[2].version),
    ]
    [pick] = [
        pick for pick in found["picks"] if (pick["row"]["forecaster"], pick["row"]["horizon"]) == ("PredictIt", "1d")
    ]
    assert [(quote["role"], quote["last"], quote["file"], quote["line"]) for quote in pick["quotes"]] == [
        ("taken", 0.43, "sheet.csv", 4)
    ]
    assert "mostly derived from PredictIt" in lab.cli("explain", "midterms-2022", "Senate election in Georgia").stdout


def test_explain_shows_the_quotes_around_the_cutoff(lab):
    version = lab.run(QUOTES).version
    [found] = explain_question(versions_of(lab), version, "rain", Workers())
    roles = [("before the cutoff", 2), ("taken", 3), ("after the cutoff", 4)]
    assert found.picks[0].quotes.select("role", "line").rows() == roles
    assert found.claims.select("outcome", "file", "line").rows() == [("yes", "quotes.csv", 2)]
    with pytest.raises(AuditError, match="No question has 'hail'"):
        explain_question(versions_of(lab), version, "hail", Workers())


def test_reversing_an_outcome_and_undoing_it(lab):
    first, second = lab.run(QUOTES), lab.run(QUOTES.replace("00Z,no", "00Z,yes"))
    share = one(diff_versions(versions_of(lab), None, None).questions)
    assert (share["question"], share["cause"]) == ("b", "outcome reversed")
    assert (share["bias_pp"], share["brier"]) == approx((-100 / 3, (0.36 - 0.16) / 3))
    third = lab.run(QUOTES)
    assert (third.version, third.published) == (first.version, True)
    assert [entry.version for entry in versions_of(lab).log()] == [first.version, second.version, first.version]
    assert (lab.workspace / "reports/s/latest.html").read_bytes() == first.report.read_bytes()
    assert diff_versions(versions_of(lab), None, None).changes.before == second.version


def test_correcting_a_category_publishes_and_an_idle_rerun_does_not(lab):
    first = lab.run(QUOTES)
    again = lab.run(QUOTES + "a,Rain in Oslo,x,2024-03-19T02:00Z,.95,2024-03-20T00:00Z,yes\n")
    assert (again.version, again.published, len(versions_of(lab).log())) == (first.version, False, 1)
    assert lab.run(QUOTES.replace("Snow in Oslo,x", "Snow in Oslo,y")).published
    changes = diff_versions(versions_of(lab), None, None).changes
    assert (changes.series, changes.other[0].endswith("changed (1): Snow in Oslo")) == ([], True)


def test_every_cause_at_once_adds_up(lab):
    rest = "2024-03-19T00:00Z,.3,2024-03-20T00:00Z,no\n"
    before = lab.run(f"{QUOTES}e,,y,{rest}f,,y,{rest}g,,y,{rest}")
    changed = QUOTES.replace(",.4,", ",.45,").replace("00Z,no", "00Z,yes").replace("00Z,\n", "00Z,no\n")
    tail = '[[exclusions]]\nwhere.question = "c"\nreason = "Doubtful."'
    after = lab.run(
        f"{changed}h,,y,{rest}f,,y,{rest.replace(',no', ',void')}g,,y,{rest.replace('03-20', '03-25')}", tail=tail
    )
    difference = diff_versions(versions_of(lab), None, None)
    assert sorted(difference.questions.select("question", "cause").rows()) == [
        ("b", "outcome reversed"),
        ("b", "price revised"),
        ("c", "rule changed"),
        ("d", "newly resolved"),
        ("e", "question removed"),
        ("f", "outcome voided or restored"),
        ("g", "time corrected"),
        ("h", "question added"),
    ]
    for name in ("bias_pp", "brier"):
        assert difference.questions[name].sum() == approx(after.bias[name][0] - before.bias[name][0], abs=1e-12)


def test_a_new_horizon_is_a_rule_change(lab):
    lab.run(QUOTES)
    lab.run(top='horizons = ["2d", "1d"]')
    changes = diff_versions(versions_of(lab), None, None).changes
    assert [(series.horizon, series.n, series.causes[0].cause) for series in changes.series] == [
        ("2d", (0, 1), "rule changed")
    ]
    assert changes.other == ["The study changed: horizons."]


def test_the_machine_and_the_row_order_change_nothing(lab):
    header, *rows = QUOTES.splitlines()
    first = lab.run(QUOTES, top='horizons = ["2d", "1d"]\nsplits = ["category", "month"]\ncontrols.half = 0.5')
    elsewhere = Lab(lab.folder / "elsewhere")
    elsewhere.write("other.csv", "\n".join([header, *reversed(rows)]))
    elsewhere.write("study.toml", lab.study_path.read_text().replace("quotes.csv", "other.csv"))
    env = {"TZ": "Asia/Kathmandu", "LC_ALL": "th_TH.UTF-8", "POLARS_MAX_THREADS": "5"}
    second = elsewhere.json("run", "study.toml", env=env)
    assert second["version"] == first.version
    other = type(first.tables)(second["database"])
    for name in set(first.tables) - {"manifest", "history"}:
        assert first[name].drop("file", "line", strict=False).equals(other[name].drop("file", "line", strict=False))


@pytest.mark.parametrize("victim", ["raw", "report.html", "manifest.json", "results.duckdb"])
def test_verify_notices_an_edit(lab, victim):
    results = lab.run(QUOTES)
    path = results.report.with_name(victim)
    if victim == "results.duckdb":
        with duckdb.connect(path) as database:
            database.execute("UPDATE bias SET brier = 0.01; UPDATE stored.quoted_rows SET p = 30 WHERE p = 40")
    else:
        path = next(lab.workspace.glob("raw/??/*")) if victim == "raw" else path
        path.write_bytes(path.read_bytes() + b" ")
    problems = verify_version(versions_of(lab), results.version, Workers())
    assert str(path) in problems[0]
    if victim == "results.duckdb":
        assert problems[1].startswith("ledger: p is stored as 0.3 and rebuilt as 0.4, first at (m, m, b")
        assert problems[2].startswith("bias: brier is stored as 0.01")
        assert lab.cli("verify", "s", check=False).returncode == 1


def test_verify_rebuilds_with_the_versions_own_as_of(lab):
    results = lab.run(
        QUOTES.replace("c,Sun in Rome,y,2024-03-19T00:00Z,.7,2024-03", "c,,y,2024-04-19T00:00Z,.7,2024-04"),
        options={"as_of": "2024-04-01"},
    )
    assert "not_due" in results.ledger["status"]
    assert verify_version(versions_of(lab), results.version, Workers()) == []


def test_sql_reads_a_version_and_the_lake_and_nothing_else(lab):
    first = lab.run(QUOTES)
    lab.run(QUOTES.replace(",.4,", ",.45,"))
    assert lab.json("sql", "s", "SELECT p FROM pairs WHERE question = 'b'", "--version", first.version) == [{"p": 0.4}]
    assert "0.45" in lab.cli("sql", "s", input="SELECT p FROM pairs").stdout
    with querying(versions_of(lab), first.version, None, Workers()) as connection:
        history = answer(
            connection, "SELECT time, last, file, line FROM quotes WHERE question = 'a' ORDER BY time", None
        )
        assert history.row(2) == (at("2024-03-19T01:00"), 0.9, "quotes.csv", 4)
        stored = next(lab.workspace.glob("lake/*/quotes-0.parquet"))
        for query in (
            "DELETE FROM ledger",
            "CREATE TABLE t AS SELECT 1",
            f"FROM '{lab.folder}/quotes.csv'",
            f"COPY bias TO '{stored}'",
        ):
            with pytest.raises(AuditError):
                answer(connection, query, None)


def test_prune_shows_first_and_spares_the_latest_other_studies_and_raw(lab):
    variants = [QUOTES.replace(",.4,", f",.4{digit},") for digit in "123"]
    results = [lab.run(quotes) for quotes in [*variants, variants[0]]]
    lab.write("quotes.csv", variants[1])
    lab.cli("run", lab.write("other.toml", lab.study_path.read_text().replace('name = "s"', 'name = "other"')))
    files = set(lab.workspace.rglob("*"))
    shown = lab.json("prune", "s", "--keep", 0, stdin=subprocess.DEVNULL)
    assert (set(shown["versions"]), len(shown["parts"]), shown["removed"]) == (
        {r.version for r in results[1:3]},
        1,
        False,
    )
    assert set(lab.workspace.rglob("*")) == files
    assert lab.json("prune", "s", "--keep", 0, "--yes")["removed"]
    gone = files - set(lab.workspace.rglob("*"))
    parts = {lab.workspace / "lake" / part for part in shown["parts"]}
    assert {path for path in gone if path.parent not in gone} == {results[1].database, results[2].database, *parts}
    assert verify_version(versions_of(lab), results[0].version, Workers()) == []
    rebuilt = lab.run(variants[2])
    assert (rebuilt.version, rebuilt.history["version"].n_unique()) == (results[2].version, 3)


READER = """
import duckdb, sys
database = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
for _ in sys.stdin:
    print(database.sql("SELECT sum(y) FROM pairs").fetchall()[0][0], flush=True)
"""


@pytest.mark.parametrize("read_only", [True, False])
def test_publishing_does_not_disturb_a_reader_of_latest(lab, read_only):
    lab.run(QUOTES)
    latest = lab.workspace / "reports/s/latest.duckdb"
    with process(
        [sys.executable, "-c", READER, latest, read_only], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as reader:

        def ask():
            print(file=reader.stdin, flush=True)
            return reader.stdout.readline()

        assert ask() == "2\n"
        second = lab.run(QUOTES.replace("00Z,no", "00Z,yes"))
        assert ask() == "2\n"
    assert latest.read_bytes() == second.database.read_bytes()


def test_every_table_and_column_has_a_comment(sheets):
    with duckdb.connect(sheets[2][0].database, read_only=True) as database:
        for catalog in ("tables", "views", "columns"):
            query = f"SELECT comment FROM duckdb_{catalog}() WHERE NOT internal AND schema_name = 'main'"
            comments = database.sql(query).fetchall()
            assert comments and all(comment for (comment,) in comments)


OLD_READER = """
import duckdb, json, sys
database = duckdb.connect(sys.argv[1], read_only=True)
for (table,) in database.sql("SHOW TABLES").fetchall():
    database.sql(f"SELECT max(COLUMNS(*)::VARCHAR) FROM {table}").fetchall()
print(json.dumps([duckdb.__version__, *database.sql(sys.argv[2]).fetchall()[0]]))
"""


def test_the_database_answers_in_old_duckdb(sheets, tmp_path):
    release = "1.1.3"
    installed = subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", "-q", "--target", tmp_path, f"duckdb=={release}"]
    )
    if installed.returncode:
        pytest.skip(f"DuckDB {release} cannot be installed here")
    shutil.copyfile(sheets[2][2].database, tmp_path / "copy.duckdb")
    where = "WHERE forecaster = 'PredictIt' AND horizon = '1d'"
    query = f"WITH mine AS (SELECT 1 AS cell, * FROM pairs {where}) SELECT bias_lo_pp FROM bias_interval('mine')"
    done = subprocess.run(
        [sys.executable, "-c", OLD_READER, "copy.duckdb", query], cwd=tmp_path, capture_output=True, text=True
    )
    assert json.loads(done.stdout or json.dumps(done.stderr)) == [release, approx(-0.114241, abs=1e-6)]


def test_a_report_as_of_a_date_never_stands_for_another_run(lab):
    june, july = (lab.run(QUOTES, options={"as_of": day}) for day in ("2024-06-01", "2024-07-01"))
    lab.run()
    assert "As of 1 June" in june.report.read_text() and "As of 1 July" in july.report.read_text()
    assert "were not known then" not in (lab.workspace / "reports/s/latest.html").read_text()
    again = lab.run(options={"as_of": "2024-06-01"})
    assert (again.version, again.published) == (june.version, False)


def test_a_version_that_comes_back_names_what_its_report_compares_with(lab):
    a, b, c = (lab.run(QUOTES.replace(",.4,", f",.4{digit},")) for digit in "123")
    assert diff_versions(versions_of(lab), None, None).changes.other == []
    lab.run(QUOTES.replace(",.4,", ",.42,"))
    changes = diff_versions(versions_of(lab), None, None).changes
    assert (changes.before, changes.after) == (c.version, b.version)
    assert f"written after {a.version}" in changes.other[-1]
    assert f"version {a.version}" in (lab.workspace / "reports/s/latest.html").read_text()


def test_a_renamed_and_reordered_file_is_named_as_it_is_now(lab):
    header, *rows = (QUOTES + "e,,y,2024-03-19T00:00Z,oops,2024-03-20T00:00Z,no\n").splitlines()
    rows += [f"z{number},,y,2024-03-19T00:00Z,.5,2024-03-20T00:00Z,no" for number in range(30)]
    first = lab.run("\n".join([header, *rows]))
    second = lab.run("\n".join([header, *reversed(rows)]), path="renamed.csv")
    assert (second.version, first.rejects["file", "line"].row(0)) == (first.version, ("quotes.csv", 8))
    assert second.rejects["file", "line"].row(0) == ("renamed.csv", 32)
    for name in ("ledger", "pairs"):
        assert second[name].filter(question="b")["file", "line"].row(0) == ("renamed.csv", 35)
        assert second[name].schema == first[name].schema
        assert second[name].drop("file", "line").equals(first[name].drop("file", "line"))
    assert "renamed.csv, line 32" in lab.cli("run", "study.toml").stdout
