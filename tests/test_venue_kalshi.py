import json
import time

import pytest
from support import at, by_question
from venue_servers import DAY, Kalshi, iso, seconds
from venue_support import ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError

BOTH = 'horizons = ["1d"]\nprice = ["last", "mid"]'


@pytest.fixture
def venue():
    with Kalshi() as server:
        yield server


@pytest.fixture(scope="module")
def recording(shared):
    def read(name):
        body = json.loads(next((shared / "venues" / "kalshi").glob(f"*/{name}.json")).read_text())
        return body.get("response", body)

    return read


def by_rule(rows, *columns):
    return {row[0]: row[1:] for row in rows.select("price_rule", *columns).rows()}


def test_both_tiers_are_merged_and_only_the_horizons_windows_are_fetched(lab, venue):
    venue.page_cap = 1
    venue.add("S-1-A", "2023-06-01", {"2023-05-30T23:00": 0.3, "2023-05-31T01:00": 0.9}, "no")
    venue.add("S-2-A", "2024-03-01", {"2024-02-29T00:00": 0.6}, "yes")
    venue.add("S-2-B", "2024-03-01", {"2024-02-28T12:00": 0.2}, status="determined", result=None)
    venue.markets["S-2-B"]["result"] = "no"
    venue.add("S-3-A", time.time() + 30 * DAY)
    results = preview(lab, venue.keys)
    assert by_question(results.sample, "event", "category", "p", "y", "volume", "status") == {
        "S-1-A": ("S-1", "Politics", 0.3, 0, None, "scored"),
        "S-2-A": ("S-2", "Politics", 0.6, 1, None, "scored"),
        "S-2-B": ("S-2", "Politics", 0.2, None, None, "pending"),
        "S-3-A": ("S-3", "Politics", None, None, None, "not_due"),
    }
    assert sorted((request.path, request.one("end_ts")) for request in venue.asked("candlesticks")) == [
        ("/historical/markets/S-1-A/candlesticks", f"{seconds('2023-05-31'):.0f}"),
        ("/markets/candlesticks", f"{seconds('2024-02-29'):.0f}"),
    ]
    assert {request.status for request in venue.requests} == {200}
    assert "unknown age" not in notes(results, "unchecked")


def test_a_later_night_reads_only_news_even_once_the_cutoff_has_moved(lab, venue):
    venue.add("S-1-A", "2023-06-01", {"2023-05-30T23:00": 0.3}, "no")
    venue.add("S-2-A", "2024-03-01", {"2024-02-29T00:00": 0.6})
    ledger(lab, venue.keys)
    venue.requests.clear()
    ledger(lab, venue.keys)
    assert venue.asked("candlesticks") == venue.asked("/historical/markets") == []
    assert [request.one("tickers") for request in venue.asked("/events")] == ["S-2"]

    venue.settle("S-2-A", "yes", "2024-03-02")
    venue.markets["S-2-A"]["expected_expiration_time"] = iso("2024-03-02")
    venue.cutoff = "2024-06-01T00:00:00Z"
    assert by_question(ledger(lab, venue.keys), "p", "y") == {"S-1-A": (0.3, 0), "S-2-A": (0.6, 1)}
    assert venue.asked("candlesticks") == []


def test_a_market_that_changes_tier_during_a_run_is_found_and_a_deleted_one_is_counted(lab, venue):
    venue.add("S-1-A", trades={"2024-02-29": 0.6}, result="yes")
    venue.add("S-1-B", trades={"2024-02-29": 0.6})

    def move(request):
        if "candlesticks" in request.path:
            venue.cutoff = "2025-01-01T00:00:00Z"
            venue.markets.pop("S-1-B", None)

    venue.fault = move
    for offline in (False, True):
        results = preview(lab, venue.keys, offline=offline)
        assert by_question(results.sample, "p") == {"S-1-A": 0.6}
        assert "for 1 of its markets, Kalshi no longer serves the prices" in notes(results)


def test_a_trade_long_before_the_window_is_found_as_in_a_whole_history(lab, venue):
    venue.add("S-1-A", trades={"2023-03-01": 0.4}, result="no", open_time="2023-01-01T00:00:00Z")
    venue.candle("S-1-A", "2024-02-29", None, 0.1, 0.2)
    assert by_rule(ledger(lab, venue.keys + 'max_age = "none"', BOTH), "p", "quoted_at", "status") == {
        "last": (0.4, at("2023-03-01T00:00"), "scored"),
        "mid": (0.15, at("2024-02-29T00:00"), "scored"),
    }


@pytest.mark.parametrize("candles, age", [("1h", 9), ("1m", 9), ("1h", 300)])
def test_fault_18_a_quiet_book_stands_until_it_changes(lab, venue, candles, age):
    quoted = seconds("2024-02-29") - age * DAY
    venue.add("S-1-A", result="yes", open_time=iso("2023-01-01"))
    venue.candle("S-1-A", quoted, 0.31, 0.30, 0.34)
    venue.candle("S-1-A", "2024-02-29T01:00", 0.9, 0.89, 0.91)
    keys = venue.keys + f'candles = "{candles}"\n'
    assert by_rule(ledger(lab, keys, BOTH), "p", "quoted_at", "status") == {
        "mid": (0.32, at(iso(quoted)[:-1]), "scored"),
        "last": (0.31, at(iso(quoted)[:-1]), "stale"),
    }
    assert set(ledger(lab, keys + f'max_age = "{age - 1}d"', BOTH)["status"]) == {"stale"}


def test_a_source_that_fetches_only_windows_cannot_be_read_as_halting(lab, venue):
    with pytest.raises(AuditError, match=r"`halts` is for quotes with no times of resolution"):
        ledger(lab, venue.keys + "halts = true")


def test_fault_1_a_scalar_settlement_is_partial_and_other_types_are_counted(lab, venue):
    venue.add("KXNFLGAME-26AUG28SEAKC-SEA", trades={"2024-02-29": 0.6}, result="scalar")
    venue.add("S-1-RANGE", market_type="scalar")
    venue.add("KXMVE-1-A", mve_collection_ticker="KXMVE")
    results = preview(lab, venue.keys + 'series = "S"')
    assert by_question(results.sample, "status", "payout", "y") == {
        "KXNFLGAME-26AUG28SEAKC-SEA": ("partial", 0.5, None)
    }
    assert "skipped: 1 combo, 1 scalar." in notes(results)


def test_fault_2_a_daily_candle_counts_from_its_end(lab, venue, recording):
    venue.add("KXELONMARS-99", "2025-11-01", result="no")
    venue.candles["KXELONMARS-99"] = recording("series_candlesticks_response")["candlesticks"]
    top = 'horizons = ["2025-10-15T00:00Z", "2025-10-15T04:00Z"]\nprice = "mid"'
    rows = ledger(lab, venue.keys + 'candles = "1d"', top).sort("cutoff")
    assert rows.select("status", "bid", "ask").rows() == [("no_quote", None, None), ("scored", 0.08, 0.11)]


@pytest.mark.parametrize(
    "price, bid, ask",
    [
        ({"close_dollars": "0.3400"}, {"close_dollars": "0.3300"}, {"close_dollars": "0.3700"}),
        ({"close": "0.3400"}, {"close": "0.3300"}, {"close": "0.3700"}),
        ({"close": 34}, {"close": 33}, {"close": 37}),
    ],
    ids=["live", "archive", "cents"],
)
def test_fault_7_every_shape_of_candle_gives_its_prices(lab, venue, price, bid, ask):
    venue.add("S-1-A", result="yes")
    end = int(seconds("2024-02-29"))
    venue.candles["S-1-A"] = [{"end_period_ts": end, "volume": 5, "price": price, "yes_bid": bid, "yes_ask": ask}]
    assert by_rule(ledger(lab, venue.keys, BOTH), "p") == {"last": (0.34,), "mid": (0.35,)}


def test_the_archive_recording_has_no_trade_and_an_empty_bid(lab, venue, recording):
    venue.cutoff = recording("historical_cutoff")["market_settled_ts"]
    venue.add("KXU3-26JUN-T4.8", series="KXU3")
    venue.markets = {market["ticker"]: market for market in recording("hist_markets_page1")["markets"]}
    venue.candles["KXU3-26JUN-T4.8"] = recording("hist_candlesticks")["candlesticks"]
    top = 'horizons = ["2026-06-07T05:00Z"]\nprice = ["last", "mid", "ask"]'
    rows = ledger(lab, venue.keys + 'ids = "KXU3-26JUN-T4.8"', top)
    assert by_rule(rows, "p", "status") == {
        "last": (None, "no_price"),
        "mid": (None, "no_price"),
        "ask": (0.02, "scored"),
    }
    assert rows.select("scheduled", "resolved_at", "y", "side").row(0) == (
        at("2026-07-02T14:00"),
        at("2026-07-02T13:05:34.458674"),
        0,
        "Above 4.8%",
    )


def test_an_early_close_anchors_nothing_and_marks_the_answer_as_known(lab, venue):
    venue.add("S-1-A", trades={"2024-02-23": 0.5, "2024-02-25": 0.99}, result="yes", close_time=iso("2024-02-25"))
    rows = ledger(lab, venue.keys, 'horizons = ["7d", "1d"]').sort("cutoff")
    assert rows.select("p", "status").rows() == [(0.5, "scored"), (0.99, "already_known")]


def test_narrowing_by_series_category_tag_id_and_date(lab, venue):
    venue.add("A-1-X", "2024-03-01", series="A", category="Politics")
    venue.add("B-1-X", "2024-04-01", series="B", category="Sports")
    venue.add("OLDNAME-1-X", "2024-05-01", series="C", category="Sports")
    expected = {
        'series = "A"': "A",
        'category = "sports"': "BO",
        'tag = "Politics tag"': "A",
        'ids = "OLDNAME-1-X"\ncategory = "Sports"': "O",
        "since = 2024-04-01\nuntil = 2024-04-30": "B",
        'series = ["C", "B"]': "BO",
    }
    found = {keys: "".join(sorted(ledger(lab, venue.keys + keys)["question"].str.head(1))) for keys in expected}
    assert found == expected
    assert [request.one("series_ticker") for request in venue.asked("/historical/markets")][:1] == ["A"]


def test_a_cursor_that_starts_over_fails_loudly(lab, venue):
    venue.page_cap, venue.fault = 1, lambda request: "repeat"
    venue.add("S-1-A")
    venue.add("S-1-B")
    with pytest.raises(AuditError, match="repeated an earlier page"):
        ledger(lab, venue.keys)
