"""`score` on a cut of `pairs` or `ledger`."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from support import Lab, one
from typer.testing import CliRunner

import oddsaudit
from oddsaudit import AuditError
from oddsaudit.cli import app

COUNT = 160
STUDY = """
name = "s"
horizons = ["7d", "1d", "close-2d"]
controls = { coin = 0.5 }
matches = "matches.csv"
[[sources]]
name = "days"
path = "days.csv"
timezone = "America/New_York"
[[sources]]
name = "events"
path = "events.csv"
"""
FIGURES = ("bias", "bias_by_segment", "calibration", "calibration_slope", "decomposition", "comparison", "skill")


def market(prefix, forecasters, flipped=False, pending=0):
    """Four questions a day, priced 25 points too high on average."""
    random = np.random.default_rng(1)
    chance = random.uniform(0.05, 0.6, COUNT)
    happened, rows = random.random(COUNT) < chance, []
    for number in range(COUNT):
        day = datetime(2023, 1, 20, tzinfo=UTC) + timedelta(days=9 * (number // 4))
        is_yes = bool(happened[number]) != (flipped and number % 2 == 0)
        for place, forecaster in enumerate(forecasters):
            for before in (7, 2, 1):
                p = round(chance[number] + 0.25 + 0.01 * place + 0.005 * before, 3)
                rows.append(
                    {
                        "question": f"{prefix}{number}",
                        "forecaster": forecaster,
                        "time": day - timedelta(days=before, hours=-6),
                        "last": round(1 - p, 3) if flipped and number % 2 == 0 else p,
                        "scheduled": day.date(),
                        "resolved_at": day + timedelta(hours=23) if number >= pending else None,
                        "outcome": None if number < pending else "void" if number == 77 else ["no", "yes"][is_yes],
                        "category": "ab"[number % 3 == 0],
                        "size": number % 5,
                    }
                )
    return pl.DataFrame(rows, infer_schema_length=None)


def run(folder, pending=0):
    lab = Lab(folder)
    lab.write("days.csv", market("d", ["ann", "bob"], pending=pending).write_csv())
    events = market("e", ["cat"], flipped=True)
    lab.write("events.csv", events.with_columns(event=pl.col("question").str.head(-1)).write_csv())
    links = "".join(f"days,d{n},events,e{n},yes,{'no' if n % 2 else 'yes'}\n" for n in range(0, COUNT, 3))
    lab.write("matches.csv", "namespace_a,question_a,namespace_b,question_b,confirmed,opposite\n" + links)
    lab.write("study.toml", STUDY)
    return lab.run()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(tmp_path_factory.mktemp("cuts"))


def assert_same(ours, theirs, names=FIGURES):
    for name in names:
        assert len(theirs[name]), name
        assert_frame_equal(ours[name], theirs[name], rel_tol=1e-9, abs_tol=1e-11)


def test_uncut_pairs_give_the_runs_own_tables_in_any_order(results):
    assert "days" in results.notes["topic"]
    assert one(results.comparison, comparison="ann vs cat", horizon="1d")["n"] == 54
    assert {"too_high", "in_doubt"} <= {*results.bias["verdict"]}
    scores = oddsaudit.score(results.pairs.sample(fraction=1, shuffle=True, seed=1))
    assert_same(scores, results, (*FIGURES, "findings"))
    assert_frame_equal(scores.pairs, results.pairs, check_row_order=False, check_column_order=False)


def test_a_cut_may_come_from_sql_pandas_or_a_file(results, tmp_path):
    cut = results.pairs.filter(category="a", horizon="1d")
    expected = oddsaudit.score(cut)
    own = cut.filter(forecaster="ann")
    bias = one(expected.bias, forecaster="ann", weighting="equal")
    assert (bias["n"], bias["events"], bias["brier"]) == (len(own), 40, approx(((own["p"] - own["y"]) ** 2).mean()))
    with results.connect(lake=False) as connection:
        relation = connection.sql("FROM pairs WHERE category = 'a' AND horizon = '1d'")
        relation.write_csv(str(tmp_path / "cut.csv"))
        for table in (relation, cut.to_pandas(), tmp_path / "cut.csv"):
            assert_same(oddsaudit.score(table), expected, ("bias", "comparison"))


def test_pending_rows_count_in_a_cut_of_the_ledger_and_with_like(tmp_path):
    results = run(tmp_path, pending=70)
    assert one(results.bias, forecaster="ann", horizon="1d", weighting="equal")["verdict"] == "awaiting_outcomes"
    assert results.ledger.filter(pl.col("p").is_not_null(), status="void").height
    assert_same(oddsaudit.score(results.ledger), results, (*FIGURES, "status_counts"))
    keys_and_prices = results.pairs.select("forecaster", "namespace", "question", "horizon", "price_rule", "p")
    assert_same(oddsaudit.score(keys_and_prices, like=results), results)


def test_like_keeps_the_runs_clusters_in_a_cut_of_few_days(results):
    cut = results.pairs.filter(pl.col("scheduled").dt.month() == 3, pl.col("scheduled").dt.year() == 2023)
    cut = cut.filter(forecaster="ann", horizon="1d")
    assert one(oddsaudit.score(cut, like=results).bias, weighting="equal")["events"] == cut["scheduled"].n_unique() < 5


def test_a_cut_keeps_the_studys_cluster_also_through_an_export(lab):
    results = lab.run(market("q", ["ann"]).write_csv(), top='horizons = ["1d"]\ncluster = "size"')
    assert one(results.bias, weighting="equal")["events"] == 5
    words = ["export", "s", "pairs", "-o", str(lab.folder / "pairs.csv"), "--workspace", str(lab.workspace)]
    assert CliRunner().invoke(app, words).exit_code == 0
    for cut in (results.pairs, lab.folder / "pairs.csv"):
        assert_same(oddsaudit.score(cut), results, ["bias"])


def test_hindsight_keeps_its_doubt_and_a_cut_is_not_judged_again(lab):
    honest = market("q", ["honest"])
    knew = honest.with_columns(forecaster=pl.lit("knew"), last=pl.when(outcome="yes").then(1.0).otherwise(0.009))
    lab.write("knew.csv", knew.write_csv())
    results = lab.run(honest.write_csv(), source='[[sources]]\nname = "k"\nnamespace = "m"\npath = "knew.csv"')
    assert "results_as_prices" in results.notes["topic"]
    assert_same(oddsaudit.score(results.pairs), results, ["bias"])
    assert oddsaudit.score(results.pairs).comparison.is_empty()
    assert results.pairs.filter("knew_result")["forecaster"].unique().to_list() == ["knew"]
    sure = results.pairs.filter(forecaster="knew").drop("knew_result")
    assert one(oddsaudit.score(sure).bias, weighting="equal")["n"] == COUNT - 1


def test_a_cut_takes_new_columns_controls_and_other_roles(results):
    cut = results.pairs.filter(forecaster="ann", horizon="1d").with_columns(Big=pl.col("size") > 2, rival=0.3)
    scores = oddsaudit.score(cut, by=[["Big", "category"]], controls={"low": "rival"}, event="size")
    segments = scores.bias_by_segment.filter(forecaster="ann", weighting="equal")
    assert sorted(segments["n"]) == sorted(cut.group_by("Big", "category").len()["len"])
    assert one(scores.skill)["brier_control"] == approx(((0.3 - cut["y"]) ** 2).mean())
    assert one(scores.skill)["events"] == 5


@pytest.mark.parametrize(
    ("change", "keys", "said"),
    [
        (lambda cut: cut.clear(), {}, "no rows"),
        (lambda cut: pl.concat([cut, cut[:1]]), {}, "twice"),
        (lambda cut: cut.drop("horizon"), {}, "twice"),
        (lambda cut: cut.with_columns(pl.col("p") * 100), {}, "column 'p' never holds"),
        (lambda cut: cut.with_columns(y=pl.int_range(pl.len()) % 2), {}, "both y = 0 and y = 1"),
        (lambda cut: cut.with_columns(dear=pl.col("p") > 0.6), {"by": "dear"}, "several values"),
        (lambda cut: cut, {"probability": "ask"}, "no `p`"),
        (lambda cut: cut.drop("status").with_columns(pl.col("y").replace(0, None)), {}, "keep `status`"),
        (lambda cut: cut.select("p", "y", model="forecaster"), {}, "Name one"),
        (lambda cut: cut, {"scale": 100}, "takes no `scale`"),
    ],
)
def test_a_cut_that_cannot_be_scored_is_refused(results, change, keys, said):
    with pytest.raises(AuditError, match=said):
        oddsaudit.score(change(results.pairs), **keys)
