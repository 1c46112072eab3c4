"""Segments, bands, returns, ranges, events' scores and the leaderboard, each against another implementation."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import witness
from polars.testing import assert_frame_equal
from pytest import approx
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.isotonic import IsotonicRegression
from statsmodels.stats.multitest import multipletests
from support import Lab, at, one

import oddsaudit
from oddsaudit.report.findings import findings_table
from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse import analysis
from oddsaudit.warehouse.statistics import tables

DUE = at("2023-01-01T12:00") + pl.duration(days=pl.col("event"))
BANDED = """
horizons = ["1d"]
controls = { coin = 0.5 }
splits = ["category", "side", ["category", "volume"]]
bands = { p = [0.35, 0.65], volume = 3, traders = [5, 10, 50], age = [2], spread = 2 }
"""


def run(lab, frame, top, **study):
    frame.write_parquet(lab.folder / "q.parquet")
    return lab.run(path="q.parquet", top=top, **study)


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    """Two forecasters on uneven events. `sharp` knows more of the toss-ups, and `blunt` is overconfident in sport."""
    random, size = np.random.default_rng(3), 2400
    event = np.sort(random.integers(0, 900, size))
    chance = random.uniform(0.05, 0.95, size)
    questions = pl.DataFrame(
        {
            "question": np.arange(size),
            "event": event,
            "category": np.array(["politics", "sport"])[event % 2],
            "side": random.choice(["left", "right"], size),
            "traders": random.integers(0, 200, size),
            "outcome": (random.random(900)[event] < chance).astype(int),
        }
    ).with_columns(pl.when(pl.col("question") % 50 > 0).then("traders"), scheduled=DUE)
    is_close = np.abs(chance - 0.5) < 0.2
    hint = 0.15 * is_close * (2 * questions["outcome"].to_numpy() - 1)
    prices = {"sharp": chance + hint, "blunt": expit(logit(chance) * (1 + event % 2))}
    quotes = pl.concat(
        questions.with_columns(
            forecaster=pl.lit(name),
            last=p.round(2).clip(0.01, 0.99),
            volume=random.integers(1, 1000, size),
            half=random.integers(1, 5, size) / 1000,
            time=DUE - pl.duration(hours=24 + pl.Series(random.integers(0, 5, size))),
        )
        for name, p in prices.items()
    )
    quotes = quotes.with_columns(bid=pl.col("last") - pl.col("half"), ask=pl.col("last") + pl.col("half")).drop("half")
    with pytest.MonkeyPatch.context() as patch:
        given, compute = [], tables.compute_tables
        for module in (tables, analysis):
            patch.setattr(
                module, "compute_tables", lambda *all, **more: given.append(all) or compute(*all, **more), False
            )
        results = run(Lab(tmp_path_factory.mktemp("asked")), quotes, BANDED)
    return results, given[0][:3]


@pytest.fixture(scope="module")
def results(asked):
    return asked[0]


def weighted(pairs, weighting):
    w = {"equal": pl.lit(1.0), "event": 1 / pl.len().over("event"), "volume": pl.col("volume")}[weighting]
    return (pairs.with_columns(w=w)[name].to_numpy() for name in ("p", "y", "w", "event"))


CUTS = [
    ("category", "sport", pl.col("category") == "sport"),
    ("side", "left", pl.col("side") == "left"),
    ("p", "2: [0.35, 0.65)", pl.col("p").is_between(0.35, 0.65, "left")),
    ("traders", "2: [10, 50]", pl.col("traders").is_between(10, 50)),
    ("traders", "3: over 50", pl.col("traders") > 50),
    ("traders", "(blank)", pl.col("traders").is_null()),
    ("age", "0: under 2", pl.col("age_hours") < 2),
]


@pytest.mark.parametrize("weighting", ["equal", "event", "volume"])
@pytest.mark.parametrize(("split", "segment", "cut"), CUTS)
def test_a_segments_figures_are_those_of_its_pairs(shared, results, weighting, split, segment, cut):
    where = {"forecaster": "blunt", "weighting": weighting, "split": split, "segment": segment}
    pairs = results.pairs.filter(cut, forecaster="blunt")
    p, y, w, event = weighted(pairs, weighting)

    row = one(results.bias_by_segment, **where)
    assert row["n"] == len(p)
    for name, unit in [("bias", "_pp"), ("return", "_pct")]:
        expected = witness.interval(shared, name, p, y, event, w)
        assert [row[f"{name}{end}{unit}"] / 100 for end in ("", "_hi")] == approx([expected.estimate, expected.hi])
        assert row[f"{name}_lo{unit}"] / 100 == approx(max(expected.lo, -1))

    fit = sm.GLM(y, sm.add_constant(logit(p)), sm.families.Binomial(), var_weights=w).fit(tol=1e-12)
    row = one(results.calibration_slope_by_segment, **where)
    assert [row["intercept"], row["slope"]] == approx(fit.params, abs=1e-6)

    curve = IsotonicRegression().fit_transform(p, y, sample_weight=w)
    gain = np.average((p - y) ** 2 - (curve - y) ** 2, weights=w)
    assert one(results.decomposition_by_segment, **where)["miscalibration"] == approx(gain)

    row = results.calibration_by_segment.filter(**where).sort("n").row(-1, named=True)
    p, y, w, event = weighted(pairs.filter(pl.col("p").is_between(row["bin_lo"], row["bin_hi"], "left")), weighting)
    expected = witness.interval(shared, "return", p, y, event, w)
    assert [row["return_pct"] / 100, row["return_hi_pct"] / 100] == approx([expected.estimate, expected.hi])


def test_a_segments_slope_has_the_interval_of_the_same_pairs_scored_alone(results):
    pairs = results.pairs.filter(forecaster="blunt", category="sport").select("event", probability="p", outcome="y")
    columns = ["weighting", "n", "events", "slope", "slope_lo", "slope_hi", "intercept_lo", "intercept_hi"]
    found = results.calibration_slope_by_segment.filter(forecaster="blunt", split="category", segment="sport")
    assert_frame_equal(
        found.select(columns)[:2], oddsaudit.score(pairs, event="event").calibration_slope.select(columns)
    )
    assert found["verdict"].to_list() == ["too_extreme"] * 3


def test_counted_bands_are_alike_in_size_sort_in_order_and_cross(results):
    rows = results.bias_by_segment.filter(pl.col("forecaster") != "coin", weighting="equal")
    low, high = np.sort(results.pairs["volume"].drop_nulls())[[1600, 3200]].astype(int)
    thirds = dict(rows.filter(split="volume").group_by("segment").agg(pl.sum("n")).sort("segment").rows())
    assert [*thirds] == [f"1: [1, {low})", f"2: [{low}, {high})", f"3: [{high}, 999]"]
    assert [*thirds.values()] == approx([1600] * 3, abs=10)
    thin = results.pairs.filter(pl.col("volume") < low, forecaster="sharp", category="sport")
    crossed = one(rows, forecaster="sharp", split="category | volume", segment=f"sport | 1: [1, {low})")
    assert [crossed["n"], crossed["bias_pp"]] == approx([len(thin), 100 * (thin["p"] - thin["y"]).mean()])
    middle = results.pairs["spread"].drop_nulls().sort()[2400]
    assert {*rows.filter(split="spread")["segment"]} == {f"1: [0.002, {middle:g})", f"2: [{middle:g}, 0.008]"}


def test_only_segments_with_pairs_have_bins(results):
    keys = ["forecaster", "weighting", "split", "segment"]
    binned = results.calibration_by_segment.select(keys).unique(maintain_order=True)
    assert_frame_equal(binned, results.bias_by_segment.select(keys))
    assert binned.filter(forecaster="coin", split="p")["segment"].unique().to_list() == ["2: [0.35, 0.65)"]


def test_toss_ups_are_chosen_by_the_mean_of_the_prices_compared(shared, results):
    both = results.pairs.pivot("forecaster", index=["question", "event", "y"], values="p")
    both = both.filter(((pl.col("sharp") + pl.col("blunt")) / 2).round(9).is_between(0.35, 0.65, "left"))
    rows = results.comparison_by_segment.filter(split="p", segment="2: [0.35, 0.65)")
    row = one(rows.filter(pl.col("forecaster_b") != "coin"))
    a, b, y, event = (both[name].to_numpy() for name in (row["forecaster_a"], row["forecaster_b"], "y", "event"))
    expected = witness.interval(shared, "difference", a, y, event, rival=b)
    assert [row["n"], row["brier_diff"], row["brier_diff_lo"], row["brier_diff_hi"]] == approx([len(a), *expected[:3]])
    assert row["verdict"] == ("better" if row["forecaster_a"] == "sharp" else "worse")
    # A control has no say in the band.
    own = one(results.bias_by_segment, forecaster="sharp", weighting="equal", split="p", segment="2: [0.35, 0.65)")
    assert one(rows, forecaster_a="sharp", forecaster_b="coin")["n"] == own["n"]


def test_comparisons_by_segment_are_corrected_together(shared, lab):
    random = np.random.default_rng(0)
    p, y = random.uniform(0.1, 0.9, (2, 800)).round(2), random.integers(0, 2, 800)
    columns = {"question": range(800), "event": range(800), "category": np.arange(800) % 8, "outcome": y}
    frame = pl.concat(
        pl.DataFrame(columns | {"forecaster": name, "probability": own}) for name, own in zip("ab", p, strict=True)
    )
    alone = [
        witness.interval(shared, "difference", p[0, k::8], y[k::8], range(100), rival=p[1, k::8]) for k in range(8)
    ]
    expected = multipletests([test.p_value for test in alone], method="holm")[1]
    assert run(lab, frame, "").comparison_by_segment["p_value"].to_list() == approx(expected)


def test_asking_for_less_changes_no_row(asked):
    whole = tables.compute_tables(*asked[1], findings_table)
    for wanted in (["findings", "bias_by_segment"], ["calibration"], ["decomposition_by_segment", "leaderboard"]):
        part = tables.compute_tables(*asked[1], findings_table, weightings=["equal"], tables=wanted)
        assert {*part} == {*wanted}
        for name, rows in part.items():
            assert_frame_equal(rows, whole[name].filter(weighting="equal") if "weighting" in rows else whole[name])


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("bands = { p = [0, 35, 65] }", "from 0 to 1"),
        ("bands = { volume = [5, 1] }", "must be finite and rise"),
        ("bands = { volume = 0 }", "from 1 to 200 bands"),
        ("bands = { volum = 2 }", "no column 'volum'"),
        ("bands = { category = 2 }", "not a column of numbers"),
        ('splits = ["volume"]', "Add bands for it"),
        ('splits = [["p", "age"]]\nbands = { p = 200, age = 200 }', "past the limit"),
        ('comparisons = [{ name = "c", forecasters = ["m"] }]', "every_horizon = true"),
    ],
)
def test_bands_and_comparisons_that_mean_nothing_are_refused(lab, top, message):
    with pytest.raises(AuditError, match=message):
        lab.run("question,category,probability,outcome\na,x,0.4,1\nb,y,0.3,0", top=top)


def test_a_number_that_is_mostly_one_value_still_splits(lab):
    frame = pl.DataFrame({"question": range(10), "probability": 0.5, "outcome": [0, 1] * 5, "bets": [0] * 8 + [3, 9]})
    rows = run(lab, frame, "bands = { bets = 3, volume = 2 }").bias_by_segment.filter(weighting="equal")
    assert rows.select("segment", "n").rows() == [("1: [0, 3)", 8), ("2: [3, 9]", 2), ("(blank)", 10)]


def test_the_return_leaves_out_prices_of_nothing(shared):
    p, y = np.array([0, 0, 0.05, 0.05, 0.25, 0.5, 1]), np.array([1, 0, 1, 0, 0, 1, 1])
    results = oddsaudit.score(pl.DataFrame({"probability": p, "outcome": y}), independent=True)
    row, expected = one(results.bias, weighting="equal"), witness.interval(shared, "return", p[2:], y[2:], range(5))
    assert [row["n"], row["return_pct"], row["return_hi_pct"]] == approx([7, 360, 100 * expected.hi])
    lowest = one(results.calibration, weighting="equal", bin=0)
    assert [lowest["n"], lowest["mean_p"], lowest["return_pct"]] == approx([4, 0.025, 900])


def test_dear_longshots_lose_money_and_fair_favourites_do_not():
    chance = np.tile([0.05, 0.85], 2000)
    outcome = (np.random.default_rng(1).random(4000) < chance).astype(int)
    frame = pl.DataFrame({"probability": np.tile([0.12, 0.85], 2000), "outcome": outcome})
    bins = oddsaudit.score(frame, independent=True).calibration.filter(pl.col("n") > 0, weighting="equal")
    assert bins["return_verdict"].to_list() == ["too_high", "not_detected"]


def test_a_range_has_an_average_a_fixed_set_and_details_only_at_its_main_horizons(shared, lab):
    random = np.random.default_rng(5)
    life, outcome = random.integers(1, 25, 60), random.integers(0, 2, 60)
    rows = [(q, q // 2, q % 3, outcome[q], day) for q in range(60) for day in range(1, life[q] + 1)]
    frame = pl.DataFrame(np.array(rows), schema=["question", "event", "category", "outcome", "day"]).with_columns(
        probability=random.uniform(0.1, 0.9, len(rows)).round(2), scheduled=DUE, time=DUE - pl.col("day") * timedelta(1)
    )
    fixed = 'comparisons = [{ name = "fixed", forecasters = ["m"], every_horizon = true }]'
    top = f'horizons = ["14d..1d", "7d", "3d..2d"]\ncontrols = {{ coin = 0.5 }}\n{fixed}'
    results = run(lab, frame.drop("day"), top)

    error, method = (pl.col("probability") - pl.col("outcome")) ** 2, witness.method(shared)
    for typed, days in [("14d..1d", (1, 14)), ("3d..2d", (2, 3))]:
        own = frame.filter(pl.col("day").is_between(*days))
        means = own.group_by("question", "event", "outcome").agg(pl.mean("probability"), x=error.mean())
        p, y, x, event = (means[name].to_numpy() for name in ("probability", "outcome", "x", "event"))
        expected = method.interval(method.sums(x - (1 - 2 * p) * y, 1 - 2 * p, p, y, event))
        row = one(results.average_brier, forecaster="m", horizon=typed)
        assert [row["n"], row["points"]] == [len(means), len(own)]
        assert [row["brier"], row["brier_lo"], row["brier_hi"]] == approx(expected[:3])

    through_time = results.comparison_bias.filter(weighting="equal")
    assert through_time["n"].to_list() == [(life >= 14).sum()] * 14
    lasting = frame.filter(pl.col("day").max().over("question") >= 14).filter(day=5)
    assert one(through_time, horizon="5d")["brier"] == approx(lasting.select(error.mean()).item())
    assert results.bias_by_segment["horizon"].n_unique() == results.calibration["horizon"].n_unique() == 14
    for table in (results.recalibration, results.calibration_by_segment, results.skill):
        assert {*table["horizon"]} == {"14d", "7d", "3d", "2d", "1d"}


def three_way(sides):
    random = np.random.default_rng(2)
    p = random.dirichlet([3, 3, 3], 80).round(2)
    y = np.eye(3, dtype=int)[random.integers(0, 3, 80)]
    columns = {"question": range(240), "event": np.arange(240) // 3, "side": sides * 80}
    return pl.DataFrame(columns | {"probability": p.ravel(), "outcome": y.ravel()}), p, y


def test_events_are_scored_whole_and_in_the_order_of_their_numbered_sides(shared, lab):
    frame, p, y = three_way(["-1 or less", "9 at most", "10 or more"])
    frame = frame.with_columns(pl.when(pl.col("question") > 0).then("probability"))  # one event lacks an answer
    row, p, y = one(run(lab, frame, "", source="ordered = true").event_scores), p[1:], y[1:]
    assert [row["events"], row["log_loss"]] == approx([79, -np.log(p[y == 1]).mean()])
    brier = witness.interval(shared, "brier", p.ravel(), y.ravel(), np.arange(237) // 3, cancel=True)
    assert [row["brier"], row["brier_lo"], row["brier_hi"]] == approx([3 * end for end in brier[:3]])
    ladder = (one.cumsum(1)[:, :2].ravel() for one in (p, y))
    ranked = witness.interval(shared, "brier", *ladder, np.arange(158) // 2)
    assert [row["rps"], row["rps_lo"], row["rps_hi"]] == approx(ranked[:3])


def test_sides_are_never_given_an_order_by_guess(lab):
    frame, *_ = three_way(["low", "medium", "high"])
    assert one(run(lab, frame, "").event_scores)["rps"] is None
    with pytest.raises(AuditError, match="begin each `side` with its number"):
        run(lab, frame, "", source="ordered = true")


def tournament(forecasters, questions, each, seed):
    """The skilled choose the hard questions, whose chances are near a half."""
    random = np.random.default_rng(seed)
    noise, hardness = random.uniform(0.1, 1.6, forecasters), np.linspace(0, 1, questions)
    odds = random.choice([-1, 1], questions) * 4.5 * (1 - hardness)
    outcome = (random.random(questions) < expit(odds)).astype(int)
    taste = -((hardness - (1.6 - noise[:, None]) / 1.5) ** 2) / 0.08 + random.gumbel(size=(forecasters, questions))
    who, question = np.repeat(np.arange(forecasters), each), np.argsort(-taste)[:, :each].ravel()
    p = expit(odds[question] + noise[who] * random.normal(size=len(who))).round(3)
    columns = {"forecaster": who, "question": question, "event": question, "probability": p}
    return pl.DataFrame(columns | {"outcome": outcome[question]}), noise


def test_the_leaderboard_ranks_5000_forecasters_the_right_way_up(shared):
    frame, noise = tournament(5000, 300, 30, 1)
    board = oddsaudit.score(frame, forecaster="forecaster", event="event").leaderboard.sort(
        pl.col("forecaster").cast(int)
    )
    brier = np.full((5000, 300), np.nan)
    brier[frame["forecaster"], frame["question"]] = (frame["probability"] - frame["outcome"]) ** 2
    assert board["adjusted_brier"].to_numpy() == approx(witness.method(shared).adjusted_brier(brier), abs=1e-9)
    assert board["brier"].to_numpy() == approx(np.nanmean(brier, 1))
    assert spearmanr(board["rank"], noise).statistic > 0.5 > -0.5 > spearmanr(board["brier"], noise).statistic
    assert {*board["league"]} == {1}


def test_the_leaderboards_interval_holds_what_equals_deserve():
    random = np.random.default_rng(4)
    chance, who = random.uniform(0.05, 0.95, 200), np.repeat(np.arange(400), 40)
    question = np.argsort(random.random((400, 200)))[:, :40].ravel()
    p = expit(logit(chance[question]) + random.normal(0, 0.7, len(who))).round(3)
    outcome = (random.random(200) < chance).astype(int)[question]
    frame = pl.DataFrame(
        {"forecaster": who, "question": question, "event": question, "probability": p, "outcome": outcome}
    )
    board = oddsaudit.score(frame, forecaster="forecaster", event="event").leaderboard
    truth = board["adjusted_brier"].mean()
    assert 0.93 <= ((board["adjusted_brier_lo"] < truth) & (truth < board["adjusted_brier_hi"])).mean() < 0.995


def test_forecasters_that_no_questions_link_are_never_ranked_together(shared, lab):
    answered = {"a": "12", "b": "23", "c": "349", "d": "56", "e": "56", "f": "7"}
    rows = [(who, int(question), int(question) % 2) for who, own in answered.items() for question in own]
    frame = pl.DataFrame(rows, schema=["forecaster", "question", "outcome"], orient="row")
    frame = frame.with_columns(probability=np.random.default_rng(0).uniform(0.1, 0.9, len(rows)).round(2))
    board = run(lab, frame, "controls = { coin = 0.5 }").leaderboard
    assert dict(board.select("forecaster", "league").rows()) == {"a": 1, "b": 1, "c": 1, "d": 2, "e": 2, "f": 3}
    for league in (["a", "b", "c"], ["d", "e"]):
        own = frame.filter(pl.col("forecaster").is_in(league))
        own = own.with_columns(brier=(pl.col("probability") - pl.col("outcome")) ** 2)
        brier = own.pivot("question", index="forecaster", values="brier").drop("forecaster").to_numpy()
        expected, found = witness.method(shared).adjusted_brier(brier), board.filter(pl.col("forecaster").is_in(league))
        assert found["adjusted_brier"].to_list() == approx(expected)
        assert found["rank"].to_list() == (expected.argsort().argsort() + 1).tolist()
    assert board.filter(forecaster="f").select("n", "shared", "adjusted_brier", "rank").row(0) == (1, 0, None, None)


def test_one_forecaster_is_not_followed_on_a_set_that_its_early_outcomes_chose(lab):
    quotes = """
        question,time,probability,scheduled,outcome,resolved_at
        early,2024-03-03T00:00Z,0.4,2024-03-10T12:00Z,1,2024-03-05T00:00Z
        late,2024-03-03T00:00Z,0.4,2024-03-10T12:00Z,0,2024-03-11T00:00Z
        late,2024-03-09T00:00Z,0.3,2024-03-10T12:00Z,0,2024-03-11T00:00Z
        """
    fixed = 'comparisons = [{ name = "fixed", forecasters = ["m"], every_horizon = true }]'
    with pytest.raises(AuditError, match="'early' was already known at 1d"):
        lab.run(quotes, top=f'horizons = ["7d", "1d"]\n{fixed}')
