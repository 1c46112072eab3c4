"""The worked queries of the manual, on the demo, each against the same answer reached another way."""

import re

import duckdb
import polars as pl
import pytest
import witness
from pytest import approx
from support import PROJECT, one

import oddsaudit
from oddsaudit.flows.reviewing import answer, querying
from oddsaudit.schemas.dictionary import data_dictionary
from oddsaudit.synthetic import synthetic_market
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

QUERIES = re.findall(r"```sql\n(.*?)```", (PROJECT / "docs/queries.md").read_text(), re.DOTALL)


def test_the_data_dictionary_is_current():
    assert (PROJECT / "docs/tables.md").read_text() == data_dictionary() + "\n"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    results = oddsaudit.demo(workspace=folder)
    with querying(Versions(Workspace(folder), "demo"), results.version, None, Workers()) as connection:
        return results, [answer(connection, query, None) for query in QUERIES]


def test_the_macros(shared, demo):
    results, (longshots, busy, improved, *_) = demo
    pairs = results.pairs.filter(horizon="1d", price_rule="last")
    rows = pairs.filter(pl.col("p") < 0.2, forecaster="overconfident")
    expected = witness.interval(shared, "bias", rows["p"], rows["y"], rows["event"])[:3]
    assert longshots.row(0)[3:] == approx([100 * figure for figure in expected])

    rows = pairs.filter(forecaster="fair").sort("volume", "question")[: busy["n"][0]]
    assert busy.row(0)[3:] == approx(witness.interval(shared, "brier", rows["p"], rows["y"], rows["event"])[:3])

    early = results.pairs.filter(horizon="14d", price_rule="last", forecaster="fair")
    both = pairs.filter(forecaster="fair").join(early, on="question")
    change = ((both["p"] - both["y"]) ** 2 - (both["p_right"] - both["y"]) ** 2).mean()
    assert improved.row(0)[:3] == ("fair", len(both), approx(change))
    expected = witness.interval(
        shared, "difference", both["p"], both["y"], both["event"], rival=both["p_right"].to_numpy()
    )
    assert improved.row(0)[3:] == approx(expected[1:3])


def beside(results, query):
    """A query's rows, in another database to which the results are attached."""
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{results.database}' AS audit (READ_ONLY)")
        return connection.sql(query).fetchall()


@pytest.mark.parametrize("name", ["mine", "pairs", "given", "terms"])
def test_an_attached_macro_leaves_out_rows_with_no_outcome(demo, name):
    rows = "VALUES (NULL, 1, 0.9, 1), (NULL, 2, 0.9, 0), (NULL, 3, 0.9, NULL), (NULL, 4, 0.9, NULL)"
    query = f"WITH {name} (cell, event, p, y) AS ({rows}) SELECT n, bias_pp FROM audit.bias_interval('{name}')"
    assert beside(demo[0], query) == [(2, approx(40))]


def test_the_macros_give_the_reports_interval_where_events_have_one_winner(shared, tmp_path):
    results = oddsaudit.run("midterms-2022", mirror=shared / "data", workspace=tmp_path)
    row = one(results.bias, forecaster="PredictIt", horizon="1d", weighting="equal")
    mine = "WITH mine AS (SELECT 1 AS cell, *{} FROM audit.pairs WHERE forecaster = 'PredictIt' AND horizon = '1d') "
    for macro, ends in (("bias", ("bias_lo_pp", "bias_hi_pp")), ("brier", ("brier_lo", "brier_hi"))):
        [found] = beside(results, mine.format("") + f"SELECT {', '.join(ends)} FROM audit.{macro}_interval('mine')")
        assert found == approx([row[end] for end in ends])
    [(wider,)] = beside(
        results, mine.format(", false AS one_winner") + "SELECT bias_hi_pp FROM audit.bias_interval('mine')"
    )
    assert wider > row["bias_hi_pp"] + 1


def test_the_other_queries(demo):
    results, (_, _, _, biased, segments, fates, misses, corrected, history, prices) = demo
    quotes, questions = synthetic_market()
    assert dict(biased.select("forecaster", "verdict").rows())["yes-biased"] == "too_high"
    assert "yes-biased" in segments["forecaster"] and "fair" not in segments["forecaster"]
    assert set(fates.drop("forecaster").cast(pl.Int64).sum_horizontal()) == {len(questions)}
    assert (misses["p"] - misses["y"]).abs().to_list() == approx([0.98] * 10)
    assert corrected["corrected"].to_list() == approx([0.76, 0.76], abs=0.07)  # expit(logit(0.9) / 1.9)
    assert history["version"].to_list() == [results.version]
    assert prices.equals(quotes.filter(forecaster="fair", question="Q7").sort("time").select(prices.columns))
