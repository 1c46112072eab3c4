"""On public files, a draft runs and is right, or stops at a choice; and once that is answered, it is right.

The figures are from each folder's SOURCE.txt, or worked out here from the file.
"""

import gzip
import json

import polars as pl
import pytest
from init_support import answer, draft, scores

WHOLE = [
    ("data/fte_checking_our_work/nfl_games.csv", {"side": "team1"}, (1882, 0.220826)),
    ("data/fte_checking_our_work/world_cup_matches_men.csv", {"side": "tie"}, (176, 0.129503)),
    ("data/midterms_2022/midterm_data.csv", {"forecaster": "predictit", "horizon": "7d"}, (80, 0.102283)),
    ("data/midterms_2022/2022-11-11/midterm_data.csv", {"forecaster": "538", "horizon": "14d"}, (64, 0.034680)),
    ("data/niamey_2016/precip_Niamey_2016.csv", {"forecaster": "ENS"}, (92, 0.266168)),
    ("samples/metaculus_pros/made_up_pro_forecasts.csv", {}, (12, 0.209077)),
]


def due(day):
    return f'set.scheduled = "{day}"'


@pytest.mark.parametrize(("file", "where", "right"), WHOLE)
def test_a_whole_draft_gives_the_known_figure(lab, shared, file, where, right):
    assert draft(lab, shared / file) == []
    assert right == scores(lab, **where)


def test_every_entrant_is_a_forecaster(lab, shared):
    assert draft(lab, shared / "data/election_2024/forecasts/anonymized_contest_entries.csv") == []
    briers = lab.run().bias.filter(weighting="equal")["brier"].sort()
    assert len(briers) == 44
    assert briers[:3].to_list() == pytest.approx([0.093404, 0.107404, 0.122951], abs=1e-6)


def test_governors(lab, shared):
    file = shared / "data/fte_checking_our_work/governors_elections.csv.gz"
    rows = pl.read_csv(file, infer_schema_length=None).filter(forecast_date="2022-11-07", forecast_type="classic")
    assert draft(lab, file) == []
    right = len(rows), ((rows["probwin"] - rows["probwin_outcome"]) ** 2).mean()
    assert right == scores(lab, forecaster="governors_elections classic", cycle="2022", horizon="1d")


def test_final_calls(lab, shared):
    file = shared / "data/models_markets_2018/forecast_results_2018.csv"
    rows = pl.read_csv(file, infer_schema_length=None).filter(version="deluxe", uncalled=0)
    assert draft(lab, file) == []
    right = len(rows), ((rows["Democrat_WinProbability"] - rows["Democrat_Won"]) ** 2).mean()
    assert right == scores(lab, forecaster="deluxe", side="Democratic")


@pytest.mark.parametrize(("season", "overround"), [("0506", 0.079092), ("2223", 0.053707)])
def test_football(lab, shared, season, overround):
    file = shared / f"samples/football_odds/epl{season}.csv"
    assert draft(lab, file) == []
    pairs = lab.run().pairs
    assert not pairs["forecaster"].str.contains("Max|Mx|Av").any()
    bet365 = pairs.filter(forecaster="B365")
    assert (len(bet365), bet365["event"].n_unique()) == (1140, 380)
    assert bet365["p"].sum() / 380 - 1 == pytest.approx(overround, abs=1e-6)
    assert bet365.filter(side="D")["y"].sum() == (pl.read_csv(file, infer_schema=False)["FTR"] == "D").sum()


@pytest.mark.parametrize(
    ("file", "answers", "where", "right"),
    [
        ("data/election_2024/forecasts/manifold_2024-10-22.csv", {"outcome": 0}, {}, (50, 0.133448)),
        ("data/election_2024/forecasts/nate_silver_2024-10-21.csv", {"outcome": 0}, {}, (20, 0.116999)),
        (
            "data/models_markets_2018/compare.csv",
            {"scheduled": due("2018-11-06")},
            {"forecaster": "market", "horizon": "1d"},
            (111, 0.092249),
        ),
        ("samples/forecastbench/2024-07-21-human.cut.json", {"outcome": 0}, {}, (57, 0.128614)),
    ],
)
def test_an_answered_draft_gives_the_known_figure(lab, shared, file, answers, where, right):
    assert draft(lab, shared / file) == list(answers)
    answer(lab, **answers)
    assert right == scores(lab, **where)


def test_moneylines_take_their_winner_from_the_scores(lab, shared):
    file = shared / "samples/nba_moneylines/nba_2008-2025_raw.csv.gz"
    assert draft(lab, file) == ["winner"]
    answer(lab, winner=0)
    line = pl.col("moneyline_home")
    games = pl.read_csv(file, infer_schema_length=None).filter(
        line.abs() >= 100, pl.col("score_home") != pl.col("score_away")
    )
    chance = pl.when(line > 0).then(100 / (line + 100)).otherwise(-line / (100 - line))
    brier = games.select(((chance - (pl.col("score_home") > pl.col("score_away"))) ** 2).mean()).item()
    assert (len(games), brier) == scores(lab, side="home")


def test_intrade(lab, shared):
    folder = shared / "data/intrade_2008_2012"
    assert draft(lab, folder / "intrade08.csv.gz") == ["zero", "winner", "scheduled"]
    votes = pl.read_csv(folder / "pres08.csv")
    winner = pl.when(pl.col("Obama") > pl.col("McCain")).then(pl.lit("D")).otherwise(pl.lit("R"))
    lab.write("RESULTS.csv", votes.select("state", winner=winner).write_csv())
    answer(lab, zero=0, winner=0, scheduled=due("2008-11-04"))
    assert scores(lab, side="d", horizon="1d") == (51, 0.027539)


def test_a_polymarket_download(lab, shared):
    file = shared / "data/polymarket_2024/csv_day/PA_daily.csv"
    assert draft(lab, file) == ["scheduled", "winner"]
    answer(lab, scheduled=due("2024-11-05"), winner='set.winner = "Donald Trump"')
    last = pl.read_csv(file).row(-1, named=True)
    pairs = lab.run().pairs.filter(horizon="1d")
    assert {(side, p, y) for side, p, y in pairs.select("side", "p", "y").rows()} == {
        (side, float(last[side]), side == "Donald Trump") for side in ("Donald Trump", "Kamala Harris", "Other")
    }


def test_a_history_in_a_list_becomes_rows(lab, shared):
    file = shared / "samples/manifold_trades/manifold_resolved_sample.jsonl.gz"
    assert draft(lab, file) == ["horizons"]
    answer(lab, horizons=0)
    markets = {
        market["market_id"]: market for market in map(json.loads, gzip.decompress(file.read_bytes()).splitlines())
    }
    pairs = lab.run().pairs.filter(horizon="open+1d")
    assert len(pairs) > 200
    for question, p, y in pairs.select("question", "p", "y").rows():
        market = markets[question]
        known = [price for time, price in market["series"] if time <= market["created_ts"] + 86400]
        assert (p, y) == (pytest.approx(known[-1], abs=1e-9), market["outcome"])


@pytest.mark.parametrize(
    ("file", "reading", "day", "others"),
    [
        ("data/fte_senate_2018/senate_seat_forecast.csv.gz", {}, "2018-11-06", {}),
        ("data/models_markets_2018/Market_ME02.csv", {}, "2018-11-06", {}),
        ("data/models_markets_2018/Contract_NY27.csv", {"lines": [158, 313]}, "2018-11-06", {}),
        ("data/predictit_chart_download/predictIT.csv", {}, "2024-08-25", {}),
        ("data/predictit_hourly_2020/bet2020.zip", {"member": "race_markets_2020.tsv"}, "2020-11-03", {"candles": 0}),
        ("samples/kalshi_trades/trade_level_data_core_cpi_releases.csv", {}, "2025-06-11", {}),
    ],
)
def test_prices_with_no_outcomes_are_pending_once_they_have_a_schedule(lab, shared, file, reading, day, others):
    assert sorted(draft(lab, shared / file, **reading)) == sorted(["scheduled", "outcome", *others])
    answer(lab, scheduled=due(day), outcome="", **others)
    results = lab.run(options={"dry_run": True})
    statuses = set(results.status_counts["status"])
    assert "pending" in statuses and not statuses & {"conflict", "scored"}
    assert results.rejects.is_empty()


@pytest.mark.parametrize(
    "file",
    [
        "data/election_2024/forecasts/outcomes.csv",
        "data/election_2024/results/brier_table.csv",
        "data/fte_election_results/election_results_senate.csv",
        "data/intrade_2008_2012/pres08.csv",
        "samples/forecastbench/2024-07-21_resolution_set.cut.json",
        "samples/nba_moneylines/calibration_check.csv",
    ],
)
def test_a_table_that_holds_no_forecasts_does_not_run(lab, shared, file):
    assert {"probability", "outcome"} & set(draft(lab, shared / file))
