import json
import time

import pytest
from support import at, by_question, one
from venue_servers import DAY, Polymarket, iso, seconds
from venue_support import ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError

FINELY = 'max_age = "23h"'


@pytest.fixture
def venue():
    with Polymarket() as server:
        yield server


def test_a_bucket_counts_from_its_end(lab, venue):
    venue.add("1", prices={"2024-02-28T23:40": 0.6, "2024-02-29T00:10": 0.9}, paid=1)
    venue.add("2", paid=1, outcomes='["No", "Yes"]')
    venue.quote("2", {"2024-02-28T20:00": 0.25}, place=1)
    assert by_question(ledger(lab, venue.keys + FINELY), "p", "quoted_at", "y") == {
        "1": (0.6, at("2024-02-29T00:00"), 1),
        "2": (0.25, at("2024-02-28T20:30"), 0),
    }
    assert [request.status for request in venue.asked("prices-history")] == [200, 200]


def test_the_payout_point_is_no_price(lab, venue):
    venue.add("1", prices={"2024-02-28T10:00": 0.6, "2024-02-28T20:00": 1}, paid=1)
    assert one(ledger(lab, venue.keys))["p"] == 0.6


def test_the_recorded_markets(lab, venue, shared):
    for path in (shared / "venues" / "polymarket" / "gamma").iterdir():
        market = json.loads(path.read_text())
        venue.markets[market["id"]] = market
    venue.quote("1878152", {"2026-04-05T14:20": 0.8, "2026-04-05T16:00": 0.95})
    rows = ledger(lab, venue.keys, 'horizons = ["10m"]')
    assert by_question(rows, "side", "scheduled", "outcome", "status") == {
        "1460332": ("$1B", at("2028-01-01T05:00"), "no", "not_due" if time.time() < 1830315600 else "already_known"),
        "1812085": (None, at("2027-12-31T00:00"), "yes", "not_due" if time.time() < 1830211200 else "already_known"),
        "43": ("Long", at("2021-01-02T00:00"), "partial", "partial"),
        "12": (None, at("2020-11-04T00:00"), "void", "void"),
        "1878152": ("FaZe", at("2026-04-05T15:10"), "yes", "scored"),
    }
    game = one(rows, question="1878152")
    assert (game["p"], game["resolved_at"]) == (0.8, at("2026-04-05T19:37:33"))
    assert one(rows, question="43")["payout"] == 0.584331167


def test_the_recorded_history(lab, venue, shared):
    body = (shared / "venues" / "polymarket" / "data-v2" / "data_prices_history.json").read_bytes()
    venue.add("1", 1794114900 + DAY + 299, paid=1)
    venue.fault = lambda request: body if "history" in request.path else None
    assert one(ledger(lab, venue.keys + FINELY))["p"] == 0.49


@pytest.mark.parametrize("grain, said", [(10_800, "3-hour"), (43_200, "12-hour"), (None, "12-hour")])
def test_fault_3_an_empty_history_is_tried_coarser_and_counted(lab, venue, grain, said):
    venue.finest_grain = grain
    venue.add("1", prices={"2024-02-28T10:00": 0.4, "2024-02-28T13:00": 0.6}, paid=1)
    venue.add("2", paid=0)
    results = preview(lab, venue.keys + FINELY)
    assert by_question(results.sample, "p", "status") == {"1": (0.6, "scored"), "2": (None, "no_quote")}
    assert f"for 1 of its markets, some prices came in {said}" in notes(results)
    assert "for 1 of its markets, the history up to a cutoff was empty" in notes(results)
    venue.requests.clear()
    assert notes(preview(lab, venue.keys + FINELY)) == notes(results)
    assert venue.asked("history") == []


def test_fault_4_a_short_page_is_not_the_last(lab, venue):
    for number in range(101):
        venue.add(str(number), time.time() + 9 * DAY)
    venue.page_cap = 40
    assert len(ledger(lab, venue.keys)) == 101


def test_fault_5_a_cursor_that_repeats_fails_loudly(lab, venue):
    for number in range(3):
        venue.add(str(number), time.time() + 9 * DAY)
    venue.page_cap, venue.fault = 2, lambda request: "repeat"
    with pytest.raises(AuditError, match="repeated an earlier page"):
        ledger(lab, venue.keys)
    assert venue.requests[-1].one("after_cursor") == "c2"


def test_fault_6_a_split_is_final_and_an_open_half_is_not_a_split(lab, venue):
    venue.add("1", prices={"2024-02-28T13:00": 0.6}, paid=0.5, umaResolutionStatus="resolved")
    venue.add("2", prices={"2024-02-28T13:00": 0.6})
    venue.add("3", prices={"2024-02-28T13:00": 0.6}, paid=1, umaResolutionStatus="disputed")
    venue.add("4", outcomes='["A", "B", "C"]')
    results = preview(lab, venue.keys)
    assert by_question(results.sample, "status", "payout") == {
        "1": ("partial", 0.5),
        "2": ("pending", None),
        "3": ("pending", None),
    }
    assert "skipped: 1 more than two outcomes" in notes(results)
    venue.requests.clear()
    ledger(lab, venue.keys)
    assert [request.path for request in venue.requests] == ["/markets/keyset"] * 2


def test_a_later_night_walks_back_only_to_what_it_knows(lab, venue):
    venue.page_cap = 1
    for month in range(1, 7):
        venue.add(str(month), f"2024-0{month}-10", {f"2024-0{month}-08T13:00": 0.6}, paid=1)
    venue.add("7", "2024-01-20", {"2024-01-18T13:00": 0.3})
    ledger(lab, venue.keys)
    venue.requests.clear()
    venue.close("7", 0, "2024-01-21")
    venue.markets["7"]["endDate"] = iso("2024-01-25")
    row = one(ledger(lab, venue.keys), question="7")
    assert (row["p"], row["y"], row["scheduled"]) == (0.3, 0, at("2024-01-20T00:00"))
    assert sum(request.one("order") == "closedTime" for request in venue.requests) == 2
    assert venue.asked("history") == []


def test_narrowing_by_tag_series_category_id_and_date(lab, venue):
    politics, golf = {"id": "2", "slug": "politics", "label": "Politics"}, {"id": "9", "slug": "golf", "label": "Golf"}
    venue.add("1", "2024-01-10", tags=[golf, politics], paid=1)
    venue.add("2", "2024-06-10", tags=[golf])
    venue.add("3", "2024-09-10", category="Crypto", paid=0)
    venue.series["77"] = ["3"]
    expected = {
        "tag = 2": "1",
        'tag = "golf"': "12",
        "series = 77": "3",
        'ids = ["1", "market-2", "0x3"]': "123",
        "since = 2024-06-10\nuntil = 2024-06-10": "2",
        'category = ["politics", "crypto"]': "13",
    }
    assert {keys: "".join(sorted(ledger(lab, venue.keys + keys)["question"])) for keys in expected} == expected
    assert by_question(ledger(lab, venue.keys), "category") == {"1": "Politics", "2": "Golf", "3": "Crypto"}


def serve_points(venue, points, bucket=None):
    """Answer the current history service with (time, price, resolution_seconds), at one grain or at all."""
    rows = [{"timestamp": seconds(when), "price": p, "resolution_seconds": width} for when, p, width in points]
    body = json.dumps({"data": rows, "pagination": {"has_more": False}}).encode()
    venue.fault = lambda request: (
        body if "v2" in request.path and bucket in (None, request.one("bucket_seconds")) else None
    )


def test_fault_22_early_winners_are_not_exactly_1(lab, venue, shared):
    path = shared / "venues" / "polymarket" / "gamma-early" / "gamma_markets_excerpt.json"
    venue.markets = {market["id"]: market for market in json.loads(path.read_text())["markets"]}
    venue.add("1", paid=0.9995)
    venue.add("2", paid=0.99999)
    assert by_question(ledger(lab, venue.keys), "outcome", "y", "payout") == {
        "126965": ("no", 0, 0),
        "161491": ("partial", None, 0.900479504),
        "1": ("partial", None, 0.9995),
        "2": ("yes", 1, 1),
        "2992279": ("yes", 1, 1),
        "949819": ("pending", None, None),
    }


def test_fault_23_an_end_date_after_the_vote_is_no_schedule_and_the_users_date_prevails(lab, venue):
    for id, before, after, paid in [("1", 0.6, 0.99, 1), ("2", 0.4, 0.01, 0)]:
        prices = {"2026-03-15T12:00": before, "2026-03-23T23:00": after}
        venue.add(id, "2026-03-31", prices, question=f"Will {id} win the Paris election?", events=[{"id": "9"}])
        venue.close(id, paid, "2026-03-24T06:00")
    venue.add("3", "2026-03-31", {"2026-03-23T23:00": 0.2}, question="Will 3 quit the election?")
    venue.close("3", 1, "2026-03-27")
    results = preview(lab, venue.keys, 'horizons = ["7d"]')
    assert by_question(results.sample, "status") == {"1": "no_schedule", "2": "no_schedule", "3": "scored"}
    assert "2 of its questions, such as '1', are in elections that closed over a day before" in notes(results)
    assert "the vote may have come earlier" in notes(results)
    rows = ledger(lab, venue.keys + 'ids = [1, 2]\nset = { scheduled = "2026-03-22" }', 'horizons = ["7d"]')
    assert by_question(rows, "p", "status") == {"1": (0.6, "scored"), "2": (0.4, "scored")}


def test_fault_23_an_end_date_that_moves_is_recorded_and_a_games_start_replaces_one(lab, venue):
    venue.add("1", "2026-03-03", question="Will 1 win the Texas primary?")
    venue.add("2", "2026-03-10")
    ledger(lab, venue.keys)
    venue.markets["1"]["endDate"] = iso("2026-05-26")
    venue.markets["2"] |= {"sportsMarketType": "moneyline", "gameStartTime": "2026-03-03 18:00:00+00"}
    results = preview(lab, venue.keys)
    assert by_question(results.sample, "scheduled") == {"1": at("2026-03-03T00:00"), "2": at("2026-03-03T18:00")}
    assert "1 of its questions, such as '1', had their schedule moved" in notes(results)
    assert "to 2026-05-26" in notes(results) and "election questions 2026-03-03 (1," in notes(results)


def test_fault_24_a_placeholder_is_counted_and_loaded_once_active(lab, venue):
    venue.add("1", prices={"2024-02-28T13:00": 0.6}, active=True)
    venue.add("2", slug="will-person-a-win", active=False)
    venue.add("3", active=False, outcomePrices=None)
    venue.add("4", active=False, paid=0.5)
    results = preview(lab, venue.keys)
    assert results.sample["question"].to_list() == ["1"]
    assert "skipped: 3 placeholder." in notes(results)

    venue.markets["2"] |= {"active": True, "question": "Will Ann win?"}
    venue.quote("2", {"2024-02-28T13:00": 0.2})
    venue.close("1", 1, "2024-03-02")
    venue.markets["1"] |= {"active": False, "question": "Renamed?"}
    results = preview(lab, venue.keys)
    assert by_question(results.sample, "title", "p", "y") == {
        "1": ("Renamed?", 0.6, 1),
        "2": ("Will Ann win?", 0.2, None),
    }
    assert "skipped: 2 placeholder." in notes(results)


def test_fault_25_neither_end_of_a_history_is_a_forecast(lab, venue):
    venue.add("1", paid=1)
    points = [(f"2024-02-28T0{hour}:00", p, 1800) for hour, p in enumerate([0.5, 0.5, 0.12, 0.5, 0.2])]
    serve_points(venue, [*points, ("2024-02-28T05:00", 0.5, 0)])
    results = preview(lab, venue.keys, f"horizons = {[f'2024-02-28T0{hour}:45Z' for hour in range(6)]}")
    assert results.sample.sort("cutoff")["p"].to_list() == [None, None, 0.12, 0.5, 0.2, 0.2]
    assert "for 1 of its markets, the history up to a cutoff held only 0.5" in notes(results)


def test_an_even_chance_that_has_stood_for_days_is_a_forecast(lab, venue):
    steady = {f"2024-02-{day}T13:00": 0.5 for day in range(20, 29)}
    venue.add("1", prices={"2024-02-19T13:00": 0.45} | steady, paid=1)
    venue.add("2", prices=steady, paid=1)
    assert by_question(ledger(lab, venue.keys), "p", "status") == {"1": (0.5, "scored"), "2": (None, "no_quote")}


def test_fault_26_three_hour_buckets_can_be_twelve_hours_wide(lab, venue):
    venue.add("1", paid=1)
    serve_points(venue, [("2024-02-28T00:00", 0.3, 10_800), ("2024-02-28T12:00", 0.9, 10_800)], "10800")
    results = preview(lab, venue.keys, 'horizons = ["2024-02-28T16:00Z"]')
    assert results.sample.select("p", "quoted_at").rows() == [(0.3, at("2024-02-28T12:00"))]
    assert "12-hour steps" in notes(results)


def test_fault_27_a_price_just_after_the_cutoff_is_not_taken(lab, venue, shared):
    venue.add("1", paid=1)
    serve_points(venue, [("2024-02-27T12:00", 0.3, 43_200), ("2024-02-28T00:00", 0.9, 43_200)])
    assert one(ledger(lab, venue.keys, 'horizons = ["2024-02-28T06:00Z"]'))["p"] == 0.3

    recorded = json.loads((shared / "venues" / "polymarket" / "clob" / "clob_prices_history_daily.json").read_text())
    venue.fault, venue.finest_grain = lambda request: None, None
    venue.add("2", 1788307200 + DAY, {point["t"]: point["p"] for point in recorded["response"]["history"]}, paid=1)
    assert one(ledger(lab, venue.keys + "ids = 2"))["p"] == 0.475
