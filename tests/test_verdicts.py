"""Verdicts, their doubts, the findings and the monitor."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import witness
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit, logit
from simulated_checks import sample_of
from simulated_markets import SHAPES, TRUE_LINES, Market, with_late_noes
from support import at, one

import oddsaudit
from oddsaudit.warehouse import analysis
from oddsaudit.warehouse.statistics import tables
from oddsaudit.warehouse.statistics.means import DIFFERENCE, bias_figures, paired_figures, with_bias_verdicts
from oddsaudit.warehouse.statistics.slopes import SLOPE, slope_figures
from oddsaudit.warehouse.statistics.verdicts import with_verdict


def market(size=600, days=200, lean=0.15, slope=1.0, seed=0):
    random = np.random.default_rng(seed)
    chance = random.uniform(0.1, 0.8, size)
    columns = {"question": np.arange(size), "event": np.arange(size), "day": np.arange(size) % days}
    columns |= {"last": (expit(slope * logit(chance)) + lean).round(3), "chance": chance.round(3)}
    due = at("2023-01-01T12:00") + pl.duration(days="day")
    frame = pl.DataFrame(columns | {"outcome": (random.random(size) < chance).astype(int)})
    return frame.with_columns(scheduled=due, time=due - timedelta(days=1)).drop("day")


def run(lab, frame, top="", **study):
    frame.write_parquet(lab.folder / "q.parquet")
    return lab.run(path="q.parquet", top='horizons = ["1d"]\n' * ("time" in frame.columns) + top, **study)


def judged(table, **where):
    row = one(table.filter(weighting="equal") if "weighting" in table.columns else table, **where)
    return row["verdict"], row["doubt"]


@given(
    st.builds(
        Market,
        st.sampled_from(SHAPES),
        st.integers(8, 60),
        st.sampled_from(["rare", "common"]),
        st.sampled_from([*TRUE_LINES]),
        days=st.sampled_from([0, 1, 8]),
    ),
    st.sampled_from([0, 0.2]),
)
def test_not_detected_stands_exactly_where_the_interval_holds_zero(market, late):
    pairs = with_late_noes(market.draw(60), late).with_columns(rival="other_price", rival_mid="mid")
    sample, alike = sample_of(pairs, ["equal", "volume"]), (["weighting"], ["run"])
    bias = with_bias_verdicts(bias_figures(sample), *alike)
    for rows, verdict, ends, null in [
        (bias, "verdict", "bias_{}_pp", 0),
        (bias, "overconfidence_verdict", "overconfidence_{}_pp", 0),
        (with_verdict(slope_figures(sample), SLOPE, *alike), "verdict", "slope_{}", 1),
        (with_verdict(paired_figures(sample), DIFFERENCE, *alike), "verdict", "brier_diff_{}", 0),
    ]:
        assert (rows.filter(pl.col("effective_events") < 10)[verdict] == "too_few_events").all()
        rows = rows.filter(~pl.col(verdict).is_in(["too_few_events", "overround"]))
        holds = (rows[ends.format("lo")] <= null) & (null <= rows[ends.format("hi")])
        assert holds.to_list() == (rows[verdict] == "not_detected").to_list()
        assert (rows[verdict] == "in_doubt").to_list() == rows[
            verdict.replace("verdict", "doubt")
        ].is_not_null().to_list()


def test_a_bias_over_many_days_is_a_claim(lab):
    results = run(lab, market())
    assert judged(results.bias) == ("too_high", None)
    claim = one(results.findings, kind="bias")
    assert (claim["is_claim"], claim["forecaster"], claim["estimate"]) == (True, "m", results.bias["bias_pp"][0])
    assert claim["text"].startswith(f"“m” prices YES {claim['estimate']:.1f} points too high")


@pytest.mark.parametrize(("days", "expected"), [(1, ("in_doubt", "one_swing")), (5, ("in_doubt", "one_swing"))])
def test_too_few_blocks_of_days_may_be_one_swing(lab, days, expected):
    results = run(lab, market(days=days))
    assert judged(results.bias) == expected
    assert not results.findings["is_claim"].any()


def test_a_block_is_twice_the_horizon(lab):
    frame = market(days=30)
    frame = pl.concat([frame, frame.with_columns(time=pl.col("scheduled") - timedelta(days=14))])
    frame.write_parquet(lab.folder / "q.parquet")
    bias = lab.run(path="q.parquet", top='horizons = ["14d", "1d"]').bias
    assert [judged(bias, horizon=label) for label in ("14d", "1d")] == [("in_doubt", "one_swing"), ("too_high", None)]


@pytest.mark.parametrize(
    ("keys", "expected", "is_claim"),
    [
        ({}, ("in_doubt", "no_events"), False),
        ({"event": "question"}, ("too_high", None), False),
        ({"independent": True}, ("too_high", None), True),
    ],
)
def test_with_no_dates_a_claim_needs_independent_rows(keys, expected, is_claim):
    results = oddsaudit.score(market().select("question", "outcome", probability="last"), **keys)
    assert judged(results.bias) == expected
    assert one(results.findings, kind="bias")["is_claim"] == is_claim


@pytest.mark.parametrize(("days", "has_events", "clusters"), [(10, False, 10), (9, False, 600), (10, True, 600)])
def test_days_stand_in_for_missing_events(shared, lab, days, has_events, clusters):
    frame = market(days=days)
    row = one(run(lab, frame if has_events else frame.drop("event")).bias, weighting="equal")
    expected = witness.interval(shared, "bias", frame["last"], frame["outcome"], frame["question"] % clusters)
    assert (row["events"], row["bias_lo_pp"]) == (clusters, approx(100 * expected.lo))


def test_a_source_with_events_keeps_them_beside_one_without(lab):
    market(days=20).drop("event").write_parquet(lab.folder / "bare.parquet")
    bias = run(lab, market(days=20), tail='[[sources]]\nname = "bare"\npath = "bare.parquet"').bias
    assert dict(bias.filter(weighting="equal").select("forecaster", "events").rows()) == {"m": 600, "bare": 20}


@pytest.mark.parametrize(("with_book", "expected"), [(1, ("in_doubt", "price_rule")), (0.4, ("too_high", None))])
def test_a_bias_that_the_midpoints_do_not_show_is_in_doubt(lab, with_book, expected):
    has_book = pl.col("question") < 600 * with_book
    sides = {name: pl.when(has_book).then(pl.col("chance") + half) for name, half in (("bid", -0.09), ("ask", 0.09))}
    results = run(lab, market(lean=0.09, seed=1).with_columns(**sides))
    assert judged(results.bias) == expected


def test_one_of_many_equals_is_in_doubt_and_alone_is_not(lab):
    outcomes = [[1] * 38 + [0] * 62] + [[1] * 50 + [0] * 50] * 19
    frame = pl.DataFrame({"forecaster": range(20), "outcome": outcomes, "probability": 0.5}).explode("outcome")
    assert judged(oddsaudit.score(frame[:100], independent=True).bias) == ("too_high", None)
    assert judged(oddsaudit.score(frame, independent=True).bias, forecaster="0") == ("in_doubt", "many_looks")


def two_sides(lab, split):
    rows = [
        f"{race}{side},{race},{side},0.5,{int((race < 38) == (side == 'D'))}" for race in range(100) for side in "DR"
    ]
    quotes = "\n".join(["question,event,party,last,outcome", *rows])
    return lab.run(quotes, top=f'splits = ["{split}"]', source='columns.side = "party"')


def test_mirror_images_count_once(shared, lab):
    results = two_sides(lab, "side")
    alone = witness.interval(shared, "bias", [0.5] * 100, np.arange(100) < 38, range(100)).p_value
    assert results.bias_by_segment.filter(weighting="equal")["p_value"].to_list() == approx([alone, alone])
    assert judged(results.bias) == ("overround", None)


def test_a_split_is_named_by_the_column_that_it_resolves_to(lab):
    by_role, by_name = two_sides(lab, "side"), two_sides(lab, "party")
    assert "side" in by_role.findings["kind"]
    assert all(
        by_role[name].equals(by_name[name]) for name in ("bias_by_segment", "calibration_by_segment", "findings")
    )


def test_late_upsets_do_not_make_fair_prices_timid(lab):
    is_upset = (pl.col("last") > 0.5) != (pl.col("outcome") == 1)
    frame = market(1500, lean=0).with_columns(pl.when(~is_upset | (pl.col("question") % 5 == 0)).then("outcome"))
    results = run(lab, frame)
    assert one(results.calibration_slope, weighting="equal")["slope_lo"] > 1.5
    assert judged(results.calibration_slope) == ("awaiting_outcomes", None)
    assert set(results.bias["overconfidence_verdict"]) == {"awaiting_outcomes"}


@pytest.mark.parametrize(("slope", "verdict"), [(2.0, "too_extreme"), (0.4, "too_timid")])
def test_the_slope_and_overconfidence_agree_on_their_words(lab, slope, verdict):
    results = run(lab, market(2000, lean=0, slope=slope))
    assert {*results.calibration_slope["verdict"], *results.bias["overconfidence_verdict"]} == {verdict}


@pytest.mark.parametrize(("mark", "is_compared"), [("from_close", True), ("knew_results", False)])
def test_hindsight_gets_no_verdict_and_no_alarm(lab, monkeypatch, mark, is_compared):
    compute = tables.compute_tables
    monkeypatch.setattr(
        analysis, "compute_tables", lambda ledger, *rest, **more: compute(replace(ledger, **{mark: {0}}), *rest, **more)
    )
    results = run(lab, market(2000, lean=0.19), top="controls.half = 0.5")
    assert judged(results.bias, forecaster="m") == ("in_doubt", "look_ahead")
    assert (len(results.comparison), len(results.skill)) == (is_compared, is_compared)
    assert one(results.monitor.select("alarm", "muted")) == {"alarm": False, "muted": "look_ahead"}
    assert results.monitor["wealth"].item() > 20
    assert not results.findings["is_claim"].any()


@pytest.mark.parametrize(("lean", "age_hours", "leaning"), [(0, 0, None), (0.15, 0, "too_high"), (-0.09, 5, "too_low")])
def test_the_monitor_agrees_with_the_witness(shared, lab, lean, age_hours, leaning):
    frame = market(4000, days=400, lean=lean).with_columns(
        pl.when(pl.col("question") % 97 > 0).then("outcome"),
        pl.col("time") - timedelta(hours=age_hours),
        event=pl.col("question") % 1200,
    )
    of_events = frame.group_by("scheduled", "event").agg(
        pl.mean("last"),
        pl.min("time"),
        yes=pl.col("outcome").fill_null(0).mean(),
        open=pl.col("outcome").is_null().mean(),
    )
    days = of_events.group_by("scheduled").agg(pl.mean("last", "yes", "open"), pl.min("time")).sort("scheduled")
    plain = witness.method(shared)
    days = days[plain.days_to_bet(days["time"].dt.epoch(), days["scheduled"].dt.epoch())]
    wealth = plain.wealth(*(days[name].to_numpy() for name in ("last", "yes", "open")))[-1]
    row = one(run(lab, frame).monitor)
    assert (row["betting_days"], row["pending"], row["wealth"]) == (len(days), 42, approx(wealth))
    assert (row["alarm"], row["leaning"]) == (wealth >= 20, leaning)


def test_a_segment_with_no_pairs_stores_no_bins():
    frame = pl.DataFrame({"forecaster": ["a", "b"], "topic": ["x", "y"], "probability": 0.5, "outcome": 1})
    bins = oddsaudit.score(frame, by="topic").calibration_by_segment
    assert set(bins.select("forecaster", "segment").rows()) == {("a", "x"), ("b", "y")}
