"""FiveThirtyEight's files, and the Parquet dump of Kalshi and Polymarket."""

import json

import polars as pl
import pytest
from support import at, by_question, one
from venue_support import lake, ledger, notes, preview, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources import grouping
from oddsaudit.sources.venues import dump_markets, dumps

SQUARED_ERROR = ((pl.col("p") - pl.col("payout")) ** 2).mean().round(6)


@pytest.fixture
def published(shared):
    folder = shared / "data" / "fte_checking_our_work"
    return lambda name: f'kind = "fivethirtyeight"\npath = {json.dumps(str(folder / name))}'


def test_nfl_ties_pay_half_and_are_not_scored(lab, published):
    results = preview(lab, published("nfl_games.csv"), top="")
    first = results.sample.filter(side="team1")
    assert dict(first["status"].value_counts().rows()) == {"scored": 1882, "partial": 7}
    assert first.select(SQUARED_ERROR).item() == 0.220106
    assert first.filter(status="scored").select(SQUARED_ERROR).item() == 0.220826
    assert results.sample["event"].n_unique() == 1889
    assert "CC BY 4.0" in notes(results)


def test_a_priced_tie_is_a_question_of_its_own(lab, published):
    rows = ledger(lab, published("world_cup_matches_men.csv"), top="")
    assert dict(rows.group_by("side").agg(SQUARED_ERROR).rows()) == {
        "team1": 0.200976,
        "tie": 0.129503,
        "team2": 0.207053,
    }
    assert rows.filter(side="tie")["y"].sum() == 28


def test_each_election_model_is_a_forecaster_and_every_row_is_stored(lab, published, shared):
    rows = ledger(lab, published("governors_elections.csv.gz"), 'horizons = ["1d"]')
    assert set(rows["forecaster"]) == {"m", "m lite", "m classic", "m deluxe"}
    table = pl.read_csv(shared / "data" / "fte_checking_our_work" / "governors_elections.csv.gz")
    eve = one(table, candidate="Mark Gordon", forecast_date="2022-11-07", forecast_type="lite")["probwin"]
    row = one(rows.filter(pl.col("title").str.starts_with("Mark Gordon")), forecaster="m lite", cycle="2022")
    assert (row["side"], row["p"], row["y"]) == ("Republican", eve, 1)
    _, quotes = lake(lab)
    every = quotes.join(rows.select("question", "payout").unique(), on="question").with_columns(p=pl.col("last") / 1e9)
    assert (len(every), every.select(SQUARED_ERROR).item()) == (19_831, 0.039541)


def test_another_layout_is_refused(lab):
    lab.write("other.csv", "a,b\n1,2\n")
    with pytest.raises(AuditError, match=r"other\.csv: it has neither the columns"):
        ledger(lab, 'kind = "fivethirtyeight"\npath = "other.csv"')


def dump(lab, name, **columns):
    frame = pl.DataFrame(columns)
    frame.write_parquet(lab.write(f"data/{name}.parquet", b""))


def kalshi_dump(lab):
    dump(
        lab,
        "markets/markets_0_4",
        ticker=["A-1-X", "A-1-Y", "B-1-X", "KXMVE-1-X"],
        event_ticker=["A-1", "A-1", "B-1", "KXMVE-1"],
        market_type=["binary"] * 4,
        status=["finalized"] * 4,
        result=["yes", "scalar", "no", "no"],
        open_time=[at("2024-01-01T00:00")] * 4,
        close_time=[at("2024-02-01T00:00")] * 4,
    )
    noon, late = at("2024-01-07T12:00"), at("2024-01-09T00:00")
    for name, trades in {
        "0_4": [("a1", "A-1-X", 10, 40, noon), ("a2", "A-1-X", 10, 40, noon), ("a3", "A-1-X", 1, 42, noon)],
        "4_8": [("a3", "A-1-X", 1, 42, noon), ("a4", "A-1-X", 7, 90, late), ("b1", "B-1-X", 2, 30, noon)],
    }.items():
        columns = dict(
            zip(["trade_id", "ticker", "count", "yes_price", "created_time"], zip(*trades, strict=True), strict=True)
        )
        dump(lab, f"trades/trades_{name}", **columns, taker_side=["yes"] * 3)
    return 'kind = "kalshi"\npath = "data/*/*.parquet"\n'


@pytest.mark.parametrize("apart", [False, True], ids=["one bundle", "a bundle a file"])
def test_the_kalshi_dump_gives_trades_and_their_true_volume(lab, monkeypatch, apart):
    if apart:
        monkeypatch.setattr(grouping, "LARGE_FILE", 1)
        monkeypatch.setattr(dumps, "BATCH_ROWS", 2)
        monkeypatch.setattr(dump_markets, "PIECE_ROWS", 2)
    keys = kalshi_dump(lab)
    results = preview(lab, keys, 'horizons = ["open+7d"]')
    assert by_question(results.sample, "p", "volume", "status") == {
        "A-1-X": (pytest.approx((20 * 0.40 + 0.42) / 21), 21, "scored"),
        "A-1-Y": (None, None, "partial"),
        "B-1-X": (0.3, 2, "scored"),
    }
    assert "lifetime volume" in notes(results) and "1 combo" in notes(results)
    assert ledger(lab, keys + 'series = "B"', 'horizons = ["open+7d"]')["question"].to_list() == ["B-1-X"]
    assert set(ledger(lab, keys)["status"]) == {"no_schedule"}


def kalshi_tape(lab, trades):
    """Trades of one instant, as (ticker, yes_price, no_price, count)."""
    tickers = sorted({trade[0] for trade in trades})
    times = {"open_time": at("2024-01-01T00:00"), "close_time": at("2024-02-01T00:00")}
    dump(lab, "markets/markets_0", ticker=tickers, event_ticker=tickers, status="finalized", result="yes", **times)
    columns = dict(zip(["ticker", "yes_price", "no_price", "count"], zip(*trades, strict=True), strict=True))
    ids = [f"t{number}" for number in range(len(trades))]
    for name in ("trades_0", "trades_again"):
        dump(lab, f"trades/{name}", trade_id=ids, created_time=at("2024-01-07T12:00"), taker_side=name, **columns)
    return preview(lab, 'kind = "kalshi"\npath = "data/*/*.parquet"', 'horizons = ["open+7d"]')


def test_the_dump_prices_a_sweep_by_volume_and_keeps_fills_that_look_alike(lab):
    results = kalshi_tape(lab, [("SWEEP", 60, 40, 10), ("SWEEP", 64, 36, 30), *[("TWOFILLS", 30, 70, 10)] * 2])
    assert by_question(results.sample, "p", "volume") == {"SWEEP": (0.63, 40), "TWOFILLS": (0.3, 20)}
    assert "of the dump's trades" not in notes(results)


def test_fault_21_truncated_trades_are_the_middle_of_their_range_and_counted(lab):
    trades = [("CENT", 28, 71, 5), ("TINY", 0, 99, 5), ("HALF", 40, 60, 0), ("NONE", 0, 0, 5)]
    results = kalshi_tape(lab, [*trades, ("MIXED", 0, 0, 5), ("MIXED", 70, 30, 5)])
    assert by_question(results.sample, "p", "volume", "status") == {
        "CENT": (0.285, 5, "scored"),
        "TINY": (0.005, 5, "scored"),
        "HALF": (0.4, 0.5, "scored"),
        "NONE": (None, 5, "no_quote"),
        "MIXED": (0.7, 10, "scored"),
    }
    for said in ("2 have a truncated price", "1 have a count of 0", "2 have no price"):
        assert said in notes(results)


@pytest.mark.parametrize("kind", ["kalshi", "polymarket"])
def test_saved_json_under_path_is_not_called_damaged(lab, kind):
    lab.write("markets.json", '{"markets": []}')
    with pytest.raises(AuditError, match=r"markets\.json: it is not Parquet.*drop `path`"):
        ledger(lab, f'kind = "{kind}"\npath = "markets.json"')


def test_a_market_that_the_dump_has_twice_keeps_its_newest_title(lab):
    keys = kalshi_dump(lab)
    listed = pl.read_parquet(lab.folder / "data/markets/markets_0_4.parquet").head(1).to_dict()
    for title, day in {"Old": "2024-03-01T00:00", "Reworded": "2024-04-01T00:00"}.items():
        dump(lab, f"markets/markets_{title}", **listed, title=[title], _fetched_at=[at(day)])
    assert by_question(ledger(lab, keys), "title")["A-1-X"] == "Reworded"


def polymarket_dump(lab):
    yes, no = str(10**75), str(10**75 + 1)
    dump(
        lab,
        "markets/markets_0_3",
        id=["1", "2", "3"],
        question=["New", "Old", "Split"],
        outcomes=['["Yes", "No"]'] * 3,
        outcome_prices=['["1", "0"]', '["0", "1"]', '["0.5", "0.5"]'],
        clob_token_ids=[json.dumps([yes, no]), "[]", '["5", "6"]'],
        closed=[True] * 3,
        end_date=[at("2024-01-03T00:00").replace(tzinfo=None)] * 3,
        market_maker_address=[None, "0xABC", None],
    )
    dump(lab, "blocks/blocks_0_2", block_number=[1, 2], timestamp=["2024-01-01T10:00:00Z", "2024-01-01T11:00:00"])
    dump(lab, "blocks/blocks_2_4", block_number=[3], timestamp=["2024-01-02T10:00:00Z"])
    dump(
        lab,
        "trades/trades_0_5",
        block_number=[1, 2, 2, 3, 1],
        log_index=[9, 7, 3, 1, 1],
        maker=["0xSecretTrader"] * 5,
        maker_asset_id=["0", no, "0", "0", "0"],
        taker_asset_id=[yes, "0", yes, yes, "999"],
        maker_amount=[5_000_000, 10_000_000, 6_000_000, 9_000_000, 1],
        taker_amount=[10_000_000, 3_000_000, 10_000_000, 10_000_000, 2],
    )
    dump(
        lab,
        "legacy_trades/trades_0_1",
        block_number=[1],
        log_index=[0],
        fpmm_address=["0xabc"],
        trader=["0xSecretTrader"],
        amount=["8000000"],
        outcome_index=[1],
        outcome_tokens=["10000000"],
        timestamp=[None],
    )
    return 'kind = "polymarket"\npath = "data/*/*.parquet"\n'


def test_the_polymarket_dump_prices_both_tokens_and_both_ages(lab):
    rows = ledger(lab, polymarket_dump(lab))
    assert by_question(rows, "p", "quoted_at", "volume", "y", "status") == {
        "1": (0.7, at("2024-01-01T11:00"), 30, 1, "scored"),
        "2": (0.2, at("2024-01-01T10:00"), 10, 0, "scored"),
        "3": (None, None, None, None, "partial"),
    }
    assert not any("Secret" in pl.read_parquet(path).write_csv() for path in lab.workspace.glob("lake/*/*.parquet"))


@pytest.mark.parametrize(
    "folders, said",
    [
        ("trades", "none of the dump's markets"),
        ("markets trades", "its block is not in the dump's blocks"),
        ("markets blocks", "none of the dump's trades"),
    ],
)
def test_part_of_a_dump_is_refused(lab, folders, said):
    polymarket_dump(lab)
    with pytest.raises(AuditError, match=said):
        ledger(lab, f'kind = "polymarket"\npath = {json.dumps([f"data/{name}/*" for name in folders.split()])}')


def test_the_two_games_of_a_doubleheader_stay_apart(lab):
    games = "date,team1,team2,dh,prob1,prob1_outcome,prob2,prob2_outcome\n"
    lab.write("mlb.csv", games + "2018-07-04,A,B,0,0.6,1,0.4,0\n2018-07-04,A,B,1,0.55,0,0.45,1\n")
    rows = ledger(lab, 'kind = "fivethirtyeight"\npath = "mlb.csv"', top="").filter(side="team1")
    assert sorted(rows.select("p", "y", "status").rows()) == [(0.55, 0, "scored"), (0.6, 1, "scored")]
    assert rows["event"].n_unique() == 2
