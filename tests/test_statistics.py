"""Each statistic against an independent implementation."""

from datetime import timedelta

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
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate, chain

WEIGHTINGS = ["equal", "event", "volume"]
IS_EARLY = pl.col("scheduled").dt.quarter() == 1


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
    # Two clusters with weights 1 and w, or many equal ones, give any effective number of events.
    weights = [[1, 1e-3], [1, 0.3], [1, 1], [1, 2, 3, 4], [1] * 9, [1] * 39, [1] * 20_000]
    sums = pl.DataFrame({"cell": range(len(weights)), "weight": [[*map(float, w)] for w in weights]}).explode("weight")
    sums = sums.with_columns(total=pl.int_range(pl.len()) % 2 * 1.0, statistic=pl.lit("of_x"), n=1, cancels=False)
    sums = sums.with_columns(net=0.0, gross=0.0, observed=0.0, expected=0.0, price=0.0, yes=0.0, copies=1, pool="cell")
    steps = {name: sql(name) for name in ("pool_moments", "cell_moments", "intervals")}
    members = "SELECT DISTINCT pool, cell, false AS per_event FROM event_sums"
    found = calculate(chain(members=members, **steps), event_sums=sums)
    quantiles = (found["hi"] - found["estimate"]) / found["standard_error"]
    assert quantiles.to_list() == approx(stats.t.ppf(0.975, found["effective_events"]), rel=1e-10)


def assert_means_agree(shared, row, p, y, w, cluster, cancel=False):
    for stem, unit, scale in [("bias", "_pp", 100), ("overconfidence", "_pp", 100), ("brier", "", 1)]:
        expected = witness.interval(shared, stem, p, y, cluster, w, cancel)
        assert [row[f"{stem}{end}{unit}"] / scale for end in ("", "_lo", "_hi")] == approx(expected[:3], abs=1e-9)
        assert row["effective_events"] == approx(expected.effective)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_means_and_their_intervals(shared, sample, weighting):
    frame, results = sample
    p, y, w, event = arrays(frame, weighting)
    row = one(results.bias, forecaster="m", weighting=weighting)
    assert_means_agree(shared, row, p, y, w, event)
    assert row["p_value"] == approx(witness.interval(shared, "bias", p, y, event, w).p_value)
    assert row["brier"] == approx(brier_score_loss(y, p, sample_weight=w))
    assert row["log_loss"] == approx(log_loss(y, p, sample_weight=w))

    left_out = np.array([np.average(p - y, weights=w * (event != one)) for one in np.unique(event)])
    variance = (len(left_out) - 1) * np.mean((left_out - row["bias_pp"] / 100) ** 2)
    assert row["bias_se_pp"] == approx(100 * np.sqrt(variance))


@pytest.mark.parametrize("seed", range(4))
def test_small_and_extreme_samples_agree_with_the_witness(shared, seed):
    random, has_one_winner = np.random.default_rng(seed), bool(seed % 2)
    event = np.repeat(np.arange(240), 3)
    p = random.choice([0, 0.0004, 0.02, 0.3, 0.5, 0.97, 1], len(event))
    y = np.arange(len(event)) % 3 == random.integers(0, 3, 240)[event] if has_one_winner else random.random(720) < p
    group = np.digitize(event, [2, 5, 12, 30, 90])
    frame = pl.DataFrame({"probability": p, "outcome": y.astype(int), "event": event, "group": group})
    rows = oddsaudit.score(frame, event="event", by="group").bias_by_segment.filter(weighting="equal").to_dicts()
    assert len(rows) == 6
    for row in rows:
        own = group == int(row["segment"])
        assert_means_agree(shared, row, p[own], y[own], 1.0, event[own], cancel=has_one_winner)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_bins_take_clopper_and_pearsons_interval(sample, weighting):
    frame, results = sample
    for row in results.calibration.filter(forecaster="m", weighting=weighting).to_dicts():
        p, y, w, event = arrays(frame.filter((pl.col("last") * 100).round() // 10 == row["bin"]), weighting)
        effective = w.sum() ** 2 / (np.bincount(event, w) ** 2).sum()
        mean_p, rate = np.average(p, weights=w), np.average(y, weights=w)
        rates = proportion_confint(rate * effective, effective, method="beta")
        assert [row["n"], row["yes_rate_lo"], row["yes_rate_hi"]] == approx([len(p), *rates], abs=1e-8)
        assert [row["bias_hi_pp"], row["bias_lo_pp"]] == approx([100 * (mean_p - end) for end in rates], abs=1e-6)


def test_segments_are_corrected_by_holm(shared, sample):
    frame, results = sample
    rows = results.bias_by_segment.filter(forecaster="m", weighting="equal")
    parts = [*frame.sort("category").partition_by("category"), *(frame.filter(q) for q in (IS_EARLY, ~IS_EARLY))]
    assert rows.select("segment", "n").rows() == [*zip([*"01234", "2020-Q1", "2020-Q2"], map(len, parts), strict=True)]
    plain = [witness.interval(shared, "bias", one["last"], one["outcome"], one["event"]).p_value for one in parts]
    has_enough = (rows["effective_events"] >= 10).to_numpy()  # the others can have no verdict, so are no looks
    assert 3 < has_enough.sum() < len(rows)
    expected = multipletests(np.array(plain)[has_enough], method="holm")[1]
    assert rows["p_value"].to_numpy()[has_enough] == approx(expected, abs=1e-7)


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


def test_skill_and_the_paired_interval(shared, sample):
    frame, results = sample
    p, y, w, event = arrays(frame, "equal")
    row = one(results.skill, control="base")
    assert row["skill"] == approx(1 - brier_score_loss(y, p) / brier_score_loss(y, 0 * p + 0.4))
    expected = witness.interval(shared, "difference", p, y, event, w, rival=0.4)
    assert [row["brier_diff"], row["brier_diff_lo"], row["brier_diff_hi"]] == approx(expected[:3])


def test_clustering_by_another_column(shared, tmp_path, sample):
    frame, _ = sample
    row = one(run(tmp_path, frame, top='horizons = ["1d"]\ncluster = "category"').bias, weighting="event")
    p, y, w, _ = arrays(frame, "event")
    expected = witness.interval(shared, "bias", p, y, frame["category"], w)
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
    row, total = one(oddsaudit.score(frame, independent=True).bias, weighting="equal"), len(frame)
    assert (row["verdict"], row["pending"]) == (verdict, pending)
    assert [row["bias_min_pp"], row["bias_max_pp"]] == approx(
        [50 - 100 * (yes + pending) / total, 50 - 100 * yes / total]
    )


def test_one_event_has_no_interval():
    results = oddsaudit.score(pl.DataFrame({"probability": [0.2, 0.3], "outcome": 1, "e": "x"}), event="e")
    assert results.bias["bias_lo_pp"].null_count() == len(results.bias) == 2
    assert one(results.calibration, weighting="equal", bin=2)["yes_rate_lo"] == approx(0.025)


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
    row = one(lab.run("\n".join(["forecaster,question,last,outcome", *rows]), top='cluster = "question"').comparison)
    assert (row["n"], row["pending"], row["verdict"]) == (120, pending, verdict)
