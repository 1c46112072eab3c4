"""Opening a version from Python, and what its results offer."""

import html
import shutil
import tarfile
from xml.etree import ElementTree

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from support import PROJECT, Lab, one
from typer.testing import CliRunner

import oddsaudit
from oddsaudit import AuditError
from oddsaudit.cli import app

QUOTES = """
question,title,time,last,scheduled,outcome
a,<b>Rain</b>,2024-03-18T12:00Z,.1,2024-03-20T00:00Z,yes
a,<b>Rain</b>,2024-03-19T00:00Z,.2,2024-03-20T00:00Z,yes
b,Snow,2024-03-19T00:00Z,.4,2024-03-20T00:00Z,{}
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Two versions of a study whose files are gone."""
    lab = Lab(tmp_path_factory.mktemp("opened"))
    lab.first, lab.second = (lab.run(QUOTES.format(outcome)).version for outcome in ("", "no"))
    lab.study_path.unlink()
    (lab.folder / "quotes.csv").unlink()
    return lab


@pytest.fixture
def results(lab):
    return oddsaudit.open("s", workspace=lab.workspace)


def test_open_gives_any_version_and_writes_nothing(lab):
    before = {path: path.stat().st_mtime_ns for path in lab.workspace.rglob("*")}
    latest, first = (oddsaudit.open("s", version=name, workspace=lab.workspace) for name in (None, lab.first[:6]))
    assert (latest.version, latest.pairs["p"].to_list(), first.pairs["p"].to_list()) == (lab.second, [0.2, 0.4], [0.2])
    assert latest.quotes.select(pl.len()).collect().item() == 3
    assert before == {path: path.stat().st_mtime_ns for path in lab.workspace.rglob("*")}
    with pytest.raises(AuditError, match="Run it first"):
        oddsaudit.open("other", workspace=lab.workspace)


def test_quotes_is_a_lazy_frame_that_a_query_may_read_twice(results):
    quotes = results.quotes
    assert isinstance(quotes, pl.LazyFrame)
    latest = quotes.join(quotes.group_by("question").agg(pl.max("time")), on=["question", "time"])
    assert latest.select("question", "last").sort("question").collect().rows() == [("a", 0.2), ("b", 0.4)]
    assert quotes.filter(pl.col("last") > 0.3).select("line").head(1).collect().item() == 4
    assert len(quotes.head(2).filter(pl.col("last") > 0).collect()) == 2


def test_a_connection_joins_the_analysts_files_and_frames_and_cannot_change_the_results(results, tmp_path):
    regions = pl.DataFrame({"question": ["a", "b"], "region": ["north", "south"]})
    regions.write_csv(tmp_path / "regions.csv")
    with results.connect() as connection:
        connection.execute("CREATE TABLE mine AS SELECT *, region AS cell FROM pairs JOIN regions USING (question)")
        biases = connection.sql("SELECT cell, bias_pp FROM bias_interval(mine)").fetchall()
        assert dict(biases) == approx({"north": -80, "south": 40})
        query = f"SELECT count(*) FROM quotes JOIN '{tmp_path}/regions.csv' USING (question) WHERE region = 'north'"
        assert connection.sql(query).fetchall() == [(2,)]
        with pytest.raises(duckdb.Error, match="read-only"):
            connection.execute("DELETE FROM bias")


@pytest.mark.parametrize("few_changes", [1, 100])
def test_versions_diff_and_explain_are_frames(lab, monkeypatch, few_changes):
    monkeypatch.setattr("oddsaudit.warehouse.changes.FEW", few_changes)
    versions = oddsaudit.versions("s", workspace=lab.workspace)
    assert versions.select("version", "latest", "n").rows() == [(lab.first, False, 1), (lab.second, True, 2)]
    diff = oddsaudit.diff("s", workspace=lab.workspace)
    assert (one(diff.series)["bias_pp_before"], one(diff.series)["bias_pp_after"]) == approx((-80, -20))
    assert (one(diff.causes)["cause"], one(diff.causes)["bias_pp"]) == ("newly resolved", approx(60))
    assert "newly resolved" in diff._repr_html_() and "newly resolved" in repr(diff)
    explained = oddsaudit.explain("s", "rain", workspace=lab.workspace)
    assert explained.quotes.select("role", "last").rows() == [("before the cutoff", 0.1), ("taken", 0.2)]
    assert one(explained.ledger)["status"] == "scored"
    assert "&lt;b&gt;Rain" in explained._repr_html_() and "<b>" not in explained._repr_html_()


def test_export_writes_the_lakes_quotes(lab, results, tmp_path):
    for kind in ("parquet", "csv"):
        words = ["export", "s", "quotes", "-o", f"{tmp_path}/q.{kind}", "--workspace", str(lab.workspace)]
        assert "Wrote 3 rows" in CliRunner().invoke(app, words).output
    assert_frame_equal(pl.read_parquet(tmp_path / "q.parquet"), results.quotes.collect(), check_row_order=False)
    assert sorted(pl.read_csv(tmp_path / "q.csv")["last"]) == [0.1, 0.2, 0.4]


def test_a_version_of_the_first_release_opens_and_its_pairs_can_be_scored(tmp_path):
    with tarfile.open(PROJECT / "tests/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    results = oddsaudit.open("kept", workspace=tmp_path / "ws")
    figures = ("forecaster", "horizon", "weighting", "n", "bias_pp", "brier")
    for like in (None, results):
        scores = oddsaudit.score(results.pairs, like=like)
        assert_frame_equal(scores.bias.select(figures), results.bias.select(figures))
    assert "<svg" in results._repr_html_()
    count = len(results.quotes.collect())
    shutil.rmtree(tmp_path / "ws/lake")
    assert results.connect().sql("SELECT count(*) FROM quotes").fetchall() == [(count,)] != [(0,)]


def test_results_show_themselves_and_draw_charts(results, tmp_path):
    for shown in (results, oddsaudit.score(results.pairs)):
        assert results.findings["text"][0] in html.unescape(shown._repr_html_())
        assert ElementTree.fromstring(shown.chart("reliability", forecaster="m", horizon="1d").svg).tag.endswith("svg")
    with pytest.raises(AuditError, match="no horizon '7d'"):
        results.chart("reliability", horizon="7d")
    assert results.write_report(tmp_path / "copy.html").read_bytes() == results.report.read_bytes()
    with pytest.raises(AuditError, match="workspace's own"):
        oddsaudit.score(results.pairs, report=results.report)
