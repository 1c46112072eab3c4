"""Faults that other tools have shipped."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from support import by_question, one

import oddsaudit
from oddsaudit.schemas.checks import column_schema, validate
from oddsaudit.schemas.errors import CheckError
from oddsaudit.schemas.tables import LEDGER


def filled_bins(results):
    return results.calibration.filter(pl.col("n") > 0, weighting="equal")["bin"].to_list()


@pytest.mark.parametrize(
    ("prices", "bins", "expected"),
    [
        ([0.3, 0.6, 0.7, 1.0], 10, [3, 6, 7, 9]),
        ([0.3], 10, [3]),
        ([0.5], 10, [5]),
        ([0.29, 0.57, 0.58], 100, [29, 57, 58]),
        ([0.15, 0.3, 0.35, 0.6, 0.7, 0.95], 20, [3, 6, 7, 12, 14, 19]),
        (pl.Series([0.3, 0.7, 0.9], dtype=pl.Float32), 10, [3, 7, 9]),
    ],
)
def test_a_price_on_an_edge_falls_in_the_upper_bin(prices, bins, expected):
    assert filled_bins(oddsaudit.score(pl.DataFrame({"probability": prices, "outcome": 1}), bins=bins)) == expected


def test_a_midpoint_on_an_edge_falls_in_the_upper_bin(lab):
    assert filled_bins(lab.run("question,bid,ask,outcome\na,.85,.95,yes\n", top='price = "mid"')) == [9]


def test_empty_bins_keep_their_rows():
    table = oddsaudit.score(pl.DataFrame({"probability": [0.2, 0.8, 0.9], "outcome": [0, 1, 1]}), bins=3).calibration
    table = table.filter(weighting="equal")
    assert table.select("n", "yes_rate").rows() == [(1, 0), (0, None), (2, 1)]
    assert table["bin_lo"].to_list() + table["bin_hi"].to_list() == approx([0, 1 / 3, 2 / 3, 1 / 3, 2 / 3, 1])


def test_a_fractional_settlement_is_counted_and_not_scored(lab):
    results = lab.run("question,last,outcome\na,.8,yes\nb,.2,no\nc,.9,0.5\n", top="")
    assert one(results.bias, weighting="equal")["brier"] == approx(0.04)
    assert by_question(results.ledger, "status", "payout") == {
        "a": ("scored", 1),
        "b": ("scored", 0),
        "c": ("partial", 0.5),
    }


def test_an_unknown_outcome_word_is_never_a_no(lab):
    results = lab.run("question,last,outcome\na,.8,yes\nb,.2,no\nc,.9,scalar\n", top="")
    assert one(results.bias, weighting="equal")["brier"] == approx(0.04)
    assert one(results.rejects, line=4)["reason"].startswith("outcome 'scalar' is not an outcome")


@pytest.mark.parametrize(
    ("zone", "days", "scheduled", "p"),
    [
        ("UTC", ("2024-01-01", "2024-01-02"), "2024-01-03T12:00Z", 0.40),
        # Eastern days end at 05:00 UTC in winter, and at 04:00 in summer.
        ("America/New_York", ("2024-01-01", "2024-01-02"), "2024-01-04T04:30Z", 0.40),
        ("America/New_York", ("2024-07-01", "2024-07-02"), "2024-07-04T03:30Z", 0.40),
        ("America/New_York", ("2024-07-01", "2024-07-02"), "2024-07-04T04:30Z", 0.99),
    ],
)
def test_a_day_candle_counts_from_its_end(lab, zone, days, scheduled, p):
    quotes = f"question,time,last,outcome\na,{days[0]},.40,1\na,{days[1]},.99,1\n"
    assert one(lab.picks(quotes, source=f'timezone = "{zone}"\nset.scheduled = "{scheduled}"'))["p"] == p


@pytest.mark.parametrize("rows", [[(9, 0.4), (8, 0.2)], [(12, 0.9), (9, 0.4)]])
def test_unsorted_quotes(lab, rows):
    quotes = "question,time,last,outcome\n" + "".join(f"a,2024-01-01T{hour:02}:00Z,{p},1\n" for hour, p in rows)
    assert one(lab.picks(quotes, source='set.scheduled = "2024-01-02T10:00Z"'))["p"] == 0.4


@pytest.mark.parametrize("form", ["polars", "arrow", "pandas", "parquet", "csv"])
def test_nan_is_set_aside(form, tmp_path):
    frame = pl.DataFrame({"probability": [0.2, float("nan"), 0.8], "outcome": [0, 1, 1]})
    if form in ("parquet", "csv"):
        getattr(frame, f"write_{form}")(table := tmp_path / f"t.{form}")
    else:
        table = {"polars": frame, "arrow": frame.to_arrow(), "pandas": pd.DataFrame(frame.to_dict(as_series=False))}[
            form
        ]
    results = oddsaudit.score(table)
    row = one(results.bias, weighting="equal")
    assert (row["n"], row["brier"]) == (2, approx(0.04))
    assert len(results.rejects) + len(results.ledger.filter(status="no_quote")) == 1


@pytest.mark.parametrize("p", [1.5, float("nan")])
def test_values_are_checked_in_a_lazy_frame(p):
    with pytest.raises(CheckError, match="every number is within its range"):
        validate(column_schema("a stage", {"p": LEDGER.columns["p"]}), pl.LazyFrame({"p": [0.5, p]}))


def test_sums_repeat_to_the_last_digit(lab):
    random = np.random.default_rng(8)
    size = 300_000  # several of DuckDB's row groups, which it would sum on several threads
    frame = pl.DataFrame(
        {"question": np.arange(size), "last": random.random(size), "outcome": random.integers(0, 2, size)}
    )
    lab.study(top="", path="q.parquet")
    answers = []
    for threads in ("1", "8"):
        frame.sample(fraction=1, shuffle=True, seed=int(threads)).write_parquet(lab.folder / "q.parquet")
        answers.append(lab.json("run", "study.toml", "--workspace", threads, env={"POLARS_MAX_THREADS": threads}))
    assert answers[0]["version"] == answers[1]["version"]
    assert answers[0]["bias"] == answers[1]["bias"]


def test_every_ten_cent_spread_is_kept(lab):
    quotes = "question,bid,ask,outcome\n" + "".join(f"{c},{c / 100},{(c + 10) / 100},1\n" for c in range(1, 90))
    pairs = lab.run(quotes + "wider,.30,.41,1\n", top='price = "mid"').pairs
    assert by_question(pairs, "p") == {str(cents): (cents + 5) / 100 for cents in range(1, 90)}


def test_horizons_count_back_from_the_deadline_and_not_the_close(lab):
    rows = ["question,time,last,outcome,resolved_at"]
    for question, outcome, closes in (("a", 1, 2), ("b", 1, 2), ("c", 1, 3), ("d", 0, 3)):
        prices = [(1, 0.75), (2, 0.5 if closes == 3 else 0.99)]
        rows += [f"{question},2024-01-0{day}T00:00Z,{p},{outcome},2024-01-0{closes}T00:00Z" for day, p in prices]
    results = lab.run("\n".join(rows), top='horizons = ["2d", "1d"]', source='set.scheduled = "2024-01-03T00:00Z"')
    figures = results.bias.filter(weighting="equal").select("horizon", "n", "bias_pp", "brier").rows()
    assert figures == [("2d", 4, 0, 0.1875), ("1d", 2, 0, 0.25)]
