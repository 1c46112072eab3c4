"""Inputs that give the answer away: halts, a schedule that is the close, and prices that are results."""

import random
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support import by_question, one

import oddsaudit
from oddsaudit import AuditError

DUE = 'set = { scheduled = "2024-03-20T12:00Z" }'


def fair_market(lab, fair_markets, name, seed=1):
    fair_markets.write(lab.folder, list(getattr(fair_markets, name)(random.Random(seed))))


def test_a_fair_market_that_halts_shows_no_bias(lab, fair_markets, method):
    fair_market(lab, fair_markets, "halted")
    results = lab.run()
    quotes = pl.read_csv(lab.folder / "prices.csv", try_parse_dates=True, schema_overrides={"question": pl.String})
    # Quotes are six hours apart, which rounds up to eight.
    expected = {}
    for (question,), rows in quotes.group_by("question"):
        cutoff = rows["scheduled"][0] - timedelta(days=1)
        if time := method.pick_before_a_halt(rows["time"], cutoff, timedelta(hours=8)):
            expected[question] = (rows.filter(time=time)["last"].item(), "before_halt")
    assert by_question(results.pairs, "p", "adjustment") == expected
    assert set(results.ledger["status"]) == {"scored", "stale"}
    assert "8h at 1d" in one(results.notes, topic="halts")["text"]
    bias = one(results.bias, weighting="equal")
    assert bias["bias_lo_pp"] < 0 < bias["bias_hi_pp"]

    unguarded = lab.run(path="prices.csv", source="halts = false")
    assert one(unguarded.bias, weighting="equal")["bias_pp"] < -5


HALTING = """
    question,time,last,volume,outcome
    live,2024-03-19T05:00Z,0.1,1,no
    live,2024-03-19T08:00Z,0.2,2,no
    live,2024-03-19T11:00Z,0.3,4,no
    halted,2024-03-19T06:00Z,0.4,1,yes
    halted,2024-03-19T09:00Z,0.5,2,yes
    halted,2024-03-19T12:00Z,0.6,4,yes
    gone,2024-03-19T05:00Z,0.7,1,yes
    gone,2024-03-19T08:00Z,0.8,1,yes
"""


@pytest.mark.parametrize("files", [1, 2])
def test_a_halting_source_is_read_at_its_first_quote_within_the_wait(lab, monkeypatch, files):
    monkeypatch.setattr("oddsaudit.sources.grouping.LARGE_FILE", 1)
    header, *rows = HALTING.split()
    for file in range(files):
        lab.write(f"quotes{file}.csv", "\n".join([header, *rows[file * 4 : None if file == files - 1 else 4]]))
    # The wait is four hours, so the window is after 08:00 and up to 12:00. Later volume would be hindsight too.
    assert by_question(lab.picks(path="quotes*.csv", source=f"{DUE}\nhalts = true"), "status", "p", "volume") == {
        "live": ("scored", 0.3, 7),
        "halted": ("scored", 0.5, 3),
        "gone": ("stale", 0.8, 2),
    }


def test_diff_names_a_wait_that_moved(lab):
    lab.run(HALTING, source=f"{DUE}\nhalts = true")
    lab.run(HALTING + "    live,2024-03-18T05:00Z,0.1,1,no\n")
    difference = lab.json("diff", "s")
    assert {row["cause"] for row in difference["questions"]} == {"wait before a halt changed"}
    assert any("16h at 1d" in sentence for sentence in difference["other"])


def test_forecasts_made_once_have_not_halted(lab):
    rows = [f"q{day},2024-02-{day:02},0.4,{day % 2}" for day in range(1, 25)]
    lab.write("quotes.csv", "\n".join(["question,time,last,outcome", *rows]))
    assert len(lab.run(source=f'{DUE}\nmax_age = "none"').pairs) == 24


def test_a_schedule_that_is_the_close_stops_the_run_and_each_mend_works(lab, fair_markets):
    fair_market(lab, fair_markets, "close_as_schedule")
    with pytest.raises(AuditError, match=r"really the close.*open\+7d.*close-7d"):
        lab.run()
    results = lab.run(top='horizons = ["close-1d"]', path="prices.csv")
    assert (results.pairs["resolved_at"] - results.pairs["cutoff"] == timedelta(days=1)).all()
    assert one(results.bias, weighting="equal")["bias_pp"] < -15


def test_a_planned_time_may_also_be_the_time_of_resolution(lab):
    times = ["2024-03-20T12:00Z", "2024-03-20T23:59:59Z", "2024-03-20"]
    rows = [f"q{place},2024-03-19T11:00Z,0.4,{time},{time},1" for place, time in enumerate(times)]
    picks = lab.picks("\n".join(["question,time,last,scheduled,resolved_at,outcome", *rows]))
    assert set(picks["status"]) == {"scored"}


def test_counting_from_the_close_waits_for_it(lab):
    quotes = """
        question,time,last,resolved_at,outcome
        closed,2024-03-01T00:00Z,0.4,2024-03-08T06:00Z,yes
        closed,2024-03-01T07:00Z,0.9,2024-03-08T06:00Z,yes
        open,2024-03-01T00:00Z,0.4,,
    """
    picks = lab.picks(quotes, top='horizons = ["close-7d"]')
    assert by_question(picks, "status", "p") == {"closed": ("scored", 0.4), "open": ("not_due", None)}


def settled(count, miss, **more):
    y = np.arange(count) % 2
    return pl.DataFrame({"question": range(count), "probability": abs(y - miss), "outcome": y, **more})


@pytest.mark.parametrize(("count", "miss"), [(6, 0.01), (100, 0.07)])
def test_prices_that_are_results_stop_the_run_unless_overruled(count, miss):
    with pytest.raises(AuditError, match="prices_are_forecasts = true"):
        oddsaudit.score(settled(count, miss))
    assert oddsaudit.score(settled(count, miss), prices_are_forecasts=True).bias["brier"][0] == approx(miss**2)


@pytest.mark.parametrize(("count", "miss"), [(5, 0.01), (98, 0.02), (100, 0.08)])
def test_good_forecasts_are_not_taken_for_results(count, miss):
    assert oddsaudit.score(settled(count, miss)).bias["n"][0] == count


def test_only_the_horizon_whose_prices_are_results_is_marked(lab):
    quotes = pl.concat(
        settled(40, miss, time=datetime(2024, 3, day, 11).isoformat())  # noqa: DTZ001
        for day, miss in ((13, 0.3), (19, 0.001))
    )
    results = lab.run(quotes.write_csv(), top='horizons = ["7d", "1d"]', source=DUE)
    assert one(results.notes, topic="results_as_prices")["text"].startswith("At 1d, the prices of 'm'")
