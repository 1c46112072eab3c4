"""Each statistic against an independent implementation."""

from datetime import timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import witness
from pytest import approx
from scipy import stats
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss, log_loss
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint
from support import Lab, at, one

import oddsaudit
from oddsaudit.warehouse.statistics.calculator import interval_macros

WEIGHTINGS = ["equal", "event", "volume"]


def market(seed, size, events, slope=1.0, lean=0.0):
    random = np.random.default_rng(seed)
    event = (random.random(size) ** 2 * events).astype(int)
    chance = random.uniform(0.05, 0.95, size)
    scheduled = pl.Series([at("2020-01-01T12:00") + timedelta(days=int(day)) for day in event])
    return pl.DataFrame(
        {
            "question": np.arange(size),
            "event": event,
            "category": event % 5,
            "scheduled": scheduled,
            "time": scheduled - timedelta(days=1),
            "last": expit(slope * logit(chance) + lean).round(2).clip(0.01, 0.99),
            "volume": random.lognormal(3, 1, size).round(2),
            "outcome": (random.random(events)[event] < chance).astype(int),
        }
    )


def run(folder, frame, **study):
    frame.write_parquet(folder / "q.parquet")
    return Lab(folder).run(path="q.parquet", **study)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    frame = market(1, 600, 150, slope=1.4, lean=0.5)
    top = 'horizons = ["1d"]\ncontrols.base = 0.4\nsplits = ["category", "quarter"]'
    return frame, run(tmp_path_factory.mktemp("sample"), frame, top=top)


def arrays(frame, weighting):
    weights = {"equal": pl.lit(1.0), "event": 1 / pl.len().over("event"), "volume": pl.col("volume")}
    frame = frame.with_columns(w=weights[weighting])
    return (frame[name].to_numpy() for name in ("last", "outcome", "w", "event"))


def test_the_t_quantile_in_sql():
    freedom = [1, 1.01, 1.5, 2, 3.7, 9, 39, 1e3, 1e9]
    with duckdb.connect() as connection:
        connection.execute(interval_macros())
        found = [
            value for (value,) in connection.sql(f"SELECT t975(df) FROM unnest({freedom}) AS listed (df)").fetchall()
        ]
    assert found == approx(stats.t.ppf(0.975, freedom), rel=1e-10)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_means_and_their_intervals(sample, weighting):
    frame, results = sample
    p, y, w, event = arrays(frame, weighting)
    row, side = one(results.bias, forecaster="m", weighting=weighting), np.sign(p - 0.5)
    for stem, unit, scale, expected in [
        ("bias", "_pp", 100, witness.interval(p - y, w, event, np.ones(len(p)), p)),
        ("overconfidence", "_pp", 100, witness.interval(side * (p - y), w, event, side, p)),
        ("brier", "", 1, witness.interval((p - y) ** 2, w, event, (1 - p) ** 2 - p**2)),
    ]:
        assert [row[f"{stem}{end}{unit}"] / scale for end in ("", "_lo", "_hi")] == approx(expected[:3], abs=1e-9)
        assert row["effective_events"] == approx(expected[3])
    assert row["brier"] == approx(brier_score_loss(y, p, sample_weight=w))
    assert row["log_loss"] == approx(log_loss(y, p, sample_weight=w))


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_bins_include_wilsons_interval(sample, weighting):
    frame, results = sample
    for row in results.calibration.filter(forecaster="m", weighting=weighting).to_dicts():
        p, y, w, event = arrays(frame.filter((pl.col("last") * 100).round() // 10 == row["bin"]), weighting)
        _, low, high, effective = witness.interval(p - y, w, event, np.ones(len(p)), p)
        mean_p, rate = np.average(p, weights=w), np.average(y, weights=w)
        wilson = proportion_confint(rate * effective, effective, method="wilson")
        rates = [max(min(mean_p - high, wilson[0]), 0), min(max(mean_p - low, wilson[1]), 1)]
        assert [row["n"], row["yes_rate_lo"], row["yes_rate_hi"]] == approx([len(p), *rates], abs=1e-8)
        assert [row["bias_hi_pp"], row["bias_lo_pp"]] == approx([100 * (mean_p - end) for end in rates], abs=1e-6)


def test_segments_are_corrected_by_holm(sample):
    frame, results = sample
    rows = results.bias_by_segment.filter(forecaster="m", weighting="equal")
    freedom = np.maximum(rows["effective_events"].to_numpy() - 1, 1)
    t = rows["bias_pp"] / (rows["bias_hi_pp"] - rows["bias_pp"]) * stats.t.ppf(0.975, freedom)
    assert rows["p_value"].to_list() == approx(
        multipletests(2 * stats.t.sf(abs(t), freedom), method="holm")[1], abs=1e-7
    )
    assert rows.filter(split="quarter")["segment"].to_list() == ["2020-Q1", "2020-Q2"]
    assert (
        rows.filter(split="category")["n"].to_list()
        == frame["category"].value_counts().sort("category")["count"].to_list()
    )


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_the_decomposition_and_curve(sample, weighting):
    frame, results = sample
    p, y, w, _ = arrays(frame, weighting)
    fitted = IsotonicRegression().fit_transform(p, y, sample_weight=w)
    quoted, best, flat = (
        brier_score_loss(y, q, sample_weight=w) for q in (p, fitted, 0 * p + np.average(y, weights=w))
    )
    row = one(results.decomposition, forecaster="m", weighting=weighting)
    assert [row["miscalibration"], row["discrimination"], row["uncertainty"]] == approx(
        [quoted - best, flat - best, flat]
    )
    curve = results.reliability_curve.filter(forecaster="m", weighting=weighting)
    assert curve["yes_rate"].to_numpy()[np.searchsorted(curve["p_hi"], p)] == approx(fitted)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_slope_and_intercept(sample, weighting):
    frame, results = sample
    p, y, w, event = arrays(frame, weighting)

    def fit(rows):
        return (
            sm.GLM(y[rows], sm.add_constant(logit(p[rows])), sm.families.Binomial(), var_weights=w[rows]).fit().params
        )

    full, events = fit(event >= 0), np.unique(event)
    shifts = np.array([fit(event != left) - full for left in events])
    error = np.sqrt((len(events) - 1) / len(events) * (shifts**2).sum(axis=0))
    row = one(results.calibration_slope, forecaster="m", weighting=weighting)
    assert [row["intercept"], row["slope"]] == approx(full, abs=1e-6)
    effective = one(results.bias, forecaster="m", weighting=weighting)["effective_events"]
    freedom = np.minimum(effective - 2, error**4 / (shifts**4).sum(axis=0))
    reach = [row["intercept_hi"] - row["intercept"], row["slope_hi"] - row["slope"]]
    # One Newton step is not quite a refit, and the product never goes below the error of independent pairs.
    assert reach == approx(stats.t.ppf(0.975, freedom) * error, rel=0.1)


def test_no_slope_where_a_price_separates_the_outcomes():
    frame = pl.DataFrame({"probability": [0.0, 0.2, 0.4, 0.6, 0.9], "outcome": [1, 0, 0, 1, 1]})
    row = one(oddsaudit.score(frame).calibration_slope, weighting="equal")
    assert (row["slope"], row["n"], row["certain"]) == (None, 4, 1)


def test_skill_and_the_paired_interval(sample):
    frame, results = sample
    p, y, w, event = arrays(frame, "equal")
    row = one(results.skill, control="base")
    assert row["skill"] == approx(1 - brier_score_loss(y, p) / brier_score_loss(y, 0 * p + 0.4))
    expected = witness.interval((p - y) ** 2 - (0.4 - y) ** 2, w, event, 2 * (0.4 - p))
    assert [row["brier_diff"], row["brier_diff_lo"], row["brier_diff_hi"]] == approx(expected[:3])


def test_clustering_by_another_column(tmp_path, sample):
    frame, _ = sample
    row = one(run(tmp_path, frame, top='horizons = ["1d"]\ncluster = "category"').bias, weighting="event")
    p, y, w, _ = arrays(frame, "event")
    expected = witness.interval(p - y, w, frame["category"].to_numpy(), np.ones(len(p)), p)
    assert (row["events"], row["verdict"], row["bias_lo_pp"]) == (5, "too_few_events", approx(100 * expected[1]))


@pytest.mark.parametrize(
    ("yes", "no", "pending", "verdict"),
    [
        (9, 0, 0, "too_few_events"),
        (10, 10, 0, "not_detected"),
        (40, 0, 2, "too_low"),
        (0, 40, 2, "too_high"),
        (40, 0, 60, "awaiting_outcomes"),
    ],
)
def test_verdicts_and_pending_bounds(yes, no, pending, verdict):
    frame = pl.DataFrame({"probability": 0.5, "outcome": [1] * yes + [0] * no + [None] * pending})
    row, total = one(oddsaudit.score(frame).bias, weighting="equal"), len(frame)
    assert (row["verdict"], row["pending"]) == (verdict, pending)
    assert [row["bias_min_pp"], row["bias_max_pp"]] == approx(
        [50 - 100 * (yes + pending) / total, 50 - 100 * yes / total]
    )


def test_one_event_has_no_interval():
    results = oddsaudit.score(pl.DataFrame({"probability": [0.2, 0.3], "outcome": 1, "e": "x"}), event="e")
    assert results.bias["bias_lo_pp"].null_count() == len(results.bias) == 2
    assert results.calibration["bias_lo_pp"].null_count() == len(results.calibration)


def test_a_correction_helps_an_overconfident_market_and_not_a_fair_one(tmp_path):
    planted = run(tmp_path, market(2, 4000, 1500, slope=2.2)).recalibration
    assert planted["verdict"].to_list() == ["helps", "helps"]
    assert (planted["brier_after"] < planted["brier_before"]).all()
    assert "helps" not in run(tmp_path, market(2, 4000, 1500)).recalibration["verdict"]


def test_pending_noes_do_not_make_a_correction_help(tmp_path):
    frame = market(2, 4000, 1500)
    late = (pl.col("outcome") == 0) & (pl.col("question") % 3 > 0)
    waiting = run(tmp_path, frame.with_columns(outcome=pl.when(~late).then("outcome"))).recalibration
    assert (waiting["brier_diff_hi"] < 0).all()
    assert set(waiting["verdict"]) == {"cannot_tell"}


def test_a_few_pending_questions_leave_a_correction_helping(tmp_path):
    frame = market(2, 4000, 1500, slope=2.2).with_columns(outcome=pl.when(pl.col("question") % 200 > 0).then("outcome"))
    assert set(run(tmp_path, frame).recalibration["verdict"]) == {"helps"}


def two_elections(first, second):
    day = pl.when(pl.col("question") < first).then(at("2020-11-03T12:00")).otherwise(at("2022-11-08T12:00"))
    frame = market(5, first + second, 900).with_columns(event="question", scheduled=day)
    return frame.with_columns(time=pl.col("scheduled") - timedelta(days=1))


def test_a_small_later_election_is_later_data(tmp_path):
    assert run(tmp_path, two_elections(450, 50)).recalibration.select("folds", "n").rows() == [(1, 50), (1, 50)]


def test_a_fit_that_does_not_exist_is_not_a_lack_of_later_data(tmp_path):
    results = run(tmp_path, two_elections(100, 100).with_columns(last=0.5))
    row = one(results.recalibration, method="logistic")
    assert (row["verdict"], row["n"]) == ("cannot_tell", 0)


def test_a_fold_is_fitted_on_exactly_what_was_resolved_before_it(sample):
    frame, results = sample
    fold = results.recalibration_map.filter(method="isotonic", fold=1)
    past = frame.filter(pl.col("scheduled") < fold["fitted_before"][0])
    expected = IsotonicRegression(out_of_bounds="clip").fit(past["last"], past["outcome"]).predict(fold["p"])
    assert fold["corrected"].to_numpy() == approx(expected)


def test_later_outcomes_never_change_an_earlier_fit(tmp_path):
    frame = market(3, 1500, 600, slope=1.5).with_columns(pl.col("outcome").cast(pl.String))
    # Every seventh question is resolved very late, so being due is not enough to be fitted on.
    delay = pl.when(pl.col("question") % 7 == 0).then(900).otherwise(0)
    frame = frame.with_columns(resolved_at=pl.col("scheduled") + pl.duration(days=delay))
    before = run(tmp_path, frame).recalibration_map
    boundary = before.filter(fold=2)["fitted_before"][0]
    altered = pl.when(pl.col("question") % 3 == 0).then(pl.lit("void")).otherwise(pl.lit("1"))
    changed = frame.with_columns(outcome=pl.when(pl.col("resolved_at") >= boundary).then(altered).otherwise("outcome"))
    after = run(tmp_path, changed).recalibration_map
    early = pl.col("fold").is_in([1, 2])
    assert before.filter(early).equals(after.filter(early))
    assert not before.filter(fold=3).equals(after.filter(fold=3))


def test_one_election_day_has_no_later_data(tmp_path):
    frame = market(4, 300, 200).with_columns(pl.col("scheduled", "time").first())
    results = run(tmp_path, frame)
    assert (set(results.recalibration["verdict"]), len(results.recalibration_map)) == ({"no_later_data"}, 0)


@pytest.mark.parametrize(("pending", "verdict"), [(0, "worse"), (100, "awaiting_outcomes")])
def test_a_comparison_waits_for_the_noes_that_could_undo_it(lab, pending, verdict):
    outcomes = ["1"] * 100 + ["0"] * 20 + [""] * pending
    rows = [f"{name},{n},{p},{y}" for name, p in (("fair", 0.5), ("keen", 0.6)) for n, y in enumerate(outcomes)]
    row = one(lab.run("\n".join(["forecaster,question,last,outcome", *rows]), top="").comparison)
    assert (row["n"], row["pending"], row["verdict"]) == (120, pending, verdict)
