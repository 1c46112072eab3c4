"""Real forecasts, against the figures that their authors published or that their SOURCE.txt recomputes."""

import polars as pl
import pytest
from pytest import approx
from support import one, sheet_study

import oddsaudit

HORIZONS = ["14d", "7d", "1d"]


@pytest.fixture(scope="module")
def midterms(shared, tmp_path_factory):
    return oddsaudit.run("midterms-2022", mirror=shared / "data", workspace=tmp_path_factory.mktemp("midterms"))


@pytest.mark.parametrize(
    ("comparison", "forecaster", "n", "scores"),
    [
        ("market against model", "PredictIt", 80, [0.096262, 0.102283, 0.096032]),
        ("market against model", "FiveThirtyEight", 80, [0.062641, 0.066642, 0.067961]),
        ("market against model", "incumbent", 80, [0.15] * 3),
        ("market against model", "no-skill", 80, [0.25] * 3),
        ("real against play money", "PredictIt", 62, [0.123156, 0.131261, 0.123660]),
        ("real against play money", "Manifold", 62, [0.106594, 0.110481, 0.105412]),
        ("real against play money", "incumbent", 62, [0.161290] * 3),
    ],
)
def test_2022_brier_scores(midterms, comparison, forecaster, n, scores):
    rows = midterms.comparison_bias.filter(comparison=comparison, forecaster=forecaster, weighting="equal")
    assert rows.select("horizon", "n").rows() == [(horizon, n) for horizon in HORIZONS]
    assert rows["brier"].to_list() == approx(scores, abs=1e-6)


def test_2022_intervals(midterms):
    def figures(row, stem, unit=""):
        return approx([row[f"{stem}{end}{unit}"] for end in ("", "_lo", "_hi")], abs=1e-6)

    where = {"forecaster": "PredictIt", "horizon": "1d", "weighting": "equal"}
    overall, side = one(midterms.bias, **where), one(midterms.bias_by_segment, segment="Democratic", **where)
    gap = one(midterms.comparison, forecaster_a="PredictIt", forecaster_b="FiveThirtyEight", horizon="1d")
    assert figures(overall, "bias", "_pp") == [1.025, -0.114241, 1.407755]
    assert figures(overall, "overconfidence", "_pp") == [0.575, -8.145137, 12.779446]
    assert figures(overall, "brier") == [0.096032, 0.050609, 0.175626]
    assert (side["n"], figures(side, "bias", "_pp")) == (40, [-14.725, -23.929482, -5.492435])
    assert figures(gap, "brier_diff") == [0.028071, 0.003663, 0.052422]
    assert overall["verdict"] == "overround"
    assert [(row["verdict"], row["doubt"]) for row in (side, gap)] == [("in_doubt", "one_swing")] * 2


def test_2022_is_told_as_facts_of_that_election(midterms):
    assert not midterms.findings["is_claim"].any()
    lean = one(midterms.findings, kind="side")
    ranking = one(midterms.findings, kind="comparison", forecaster="FiveThirtyEight", rival="PredictIt")
    assert "priced the Democratic side too low on average: PredictIt by 14.7 points" in lean["text"]
    assert ranking["text"].startswith("In 2022, FiveThirtyEight was more accurate than PredictIt")
    assert [ranking[name] for name in ("estimate", "lo", "hi")] == approx([-0.028071, -0.052422, -0.003663], abs=1e-6)
    assert [(row["verdict"], row["doubt"]) for row in (lean, ranking)] == [("in_doubt", "one_swing")] * 2


def test_2022_overround(midterms):
    overround = midterms.overround.filter(forecaster="PredictIt")
    assert overround["overround_pp"].to_list() == approx([0.95, 1.80, 2.05])
    assert overround["events"].to_list() == [40] * 3


def test_2022_reasons_are_printed(midterms):
    statuses = midterms.ledger.filter(forecaster="Election Betting Odds")
    assert (set(statuses["status"]), statuses["p"].null_count(), len(statuses)) == ({"excluded"}, 0, 240)
    page = midterms.report.read_text()
    assert "independent was endorsed by the Democrats" in page
    assert "mostly derived from PredictIt" in page


def test_2018_market_against_model(lab, shared):
    results = lab.run(
        top='horizons = ["14d", "7d", "1d"]',
        path=str(shared / "data/models_markets_2018/compare.csv"),
        source="""
        timezone = "America/New_York"
        columns = { forecaster = "method", question = "race", time = "date", probability = "prob", outcome = "winner" }
        set = { scheduled = "2018-11-06" }
        """,
    )
    rows = results.bias.filter(horizon="1d", weighting="equal").select("forecaster", "n", "brier").rows()
    assert rows == [("market", 111, approx(0.092249, abs=1e-6)), ("model", 111, approx(0.095588, abs=1e-6))]


def test_niamey_decompositions(lab, shared):
    results = lab.run(
        top="",
        path=str(shared / "data/niamey_2016/precip_Niamey_2016.csv"),
        source='columns = { question = "date", outcome = "obs" }\nwide = ["Logistic", "EMOS", "ENS", "EPC"]',
    )
    inf = float("inf")
    expected = {
        "Logistic": [0.205746, 0.017076, 0.055541, 0.244211, 0.598297, 0.050874, 0.134100, 0.681524],
        "EMOS": [0.232025, 0.018283, 0.030469, 0.244211, 0.653682, 0.048736, 0.076578, 0.681524],
        "ENS": [0.266168, 0.066072, 0.044115, 0.244211, inf, inf, 0.099827, 0.681524],
        "EPC": [0.234282, 0.022350, 0.032279, 0.244211, 0.661282, 0.057558, 0.077800, 0.681524],
    }
    for forecaster, figures in expected.items():
        row = results.decomposition.filter(forecaster=forecaster, weighting="equal").select(pl.col(pl.Float64)).row(0)
        assert list(row) == approx(figures, abs=5.1e-7)
    ensemble = one(results.bias, forecaster="ENS", weighting="equal")
    assert (ensemble["log_loss"], ensemble["certain_misses"]) == (inf, 6)


def test_pending_bounds_of_11_november_hold_the_final_figures(lab, shared, midterms):
    lab.write("study.toml", sheet_study(shared / "data/midterms_2022/2022-11-11/midterm_data.csv"))
    early = lab.run()
    for table, key in (("bias", []), ("bias_by_segment", ["segment"])):
        both = early[table].join(midterms[table], on=["forecaster", "horizon", "weighting", *key], suffix="_final")
        assert len(both) == len(midterms[table])
        assert (both["pending"] > 0).all()
        for name, low, high in (("bias_pp", "bias_min_pp", "bias_max_pp"), ("brier", "brier_min", "brier_max")):
            assert both[f"{name}_final"].is_between(both[low] - 1e-9, both[high] + 1e-9).all()
