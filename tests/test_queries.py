"""The worked queries of the manual, on the demo, each against the same answer reached another way."""

import re

import polars as pl
import pytest
import witness
from pytest import approx
from support import PROJECT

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


def test_the_macros(demo):
    results, (longshots, busy, improved, *_) = demo
    pairs = results.pairs.filter(horizon="1d", price_rule="last")
    rows = pairs.filter(pl.col("p") < 0.2, forecaster="overconfident")
    p, y, ones = rows["p"], rows["y"], [1] * len(rows)
    expected = witness.interval(p - y, ones, rows["event"].to_list(), ones, p)[:3]
    assert longshots.row(0)[3:] == approx([100 * figure for figure in expected])

    rows = pairs.filter(forecaster="fair").sort("volume", "question")[: busy["n"][0]]
    p, y = rows["p"], rows["y"]
    assert busy.row(0)[3:] == approx(
        witness.interval((p - y) ** 2, [1] * len(p), rows["event"].to_list(), 1 - 2 * p)[:3]
    )

    early = results.pairs.filter(horizon="14d", price_rule="last", forecaster="fair")
    both = pairs.filter(forecaster="fair").join(early, on="question")
    change = ((both["p"] - both["y"]) ** 2 - (both["p_right"] - both["y"]) ** 2).mean()
    assert improved.row(0)[:3] == ("fair", len(both), approx(change))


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
