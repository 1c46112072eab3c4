"""What a run costs a venue: batches, news of the whole exchange, throttling, ranges and samples."""

import hashlib

import pytest
from support import by_question
from test_venue_files import kalshi_dump
from venue_servers import DAY, Kalshi, Manifold, Polymarket, PredictIt, iso, seconds
from venue_support import fetch, ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.kalshi import fetching as kalshi
from oddsaudit.sources.venues.outlook import Outlook

MARCH, HOUR = seconds("2024-03-01"), 3600
PRICE = {"2024-02-28T13:00": 0.6}


def is_drawn(event, share):
    return int(hashlib.sha256(event.encode()).hexdigest(), 16) / 2**256 < share


def test_fault_19_batches_keep_to_the_limits_and_an_omitted_ticker_is_asked_for_alone(lab):
    with Kalshi() as venue:
        for n in range(120):
            due = MARCH + n % 2 * 310 * HOUR  # with the 49 of a window, 100 tickers would span 359 periods
            venue.add(f"S-{n}", due, {due - 25 * HOUR: (n + 2) / 200}, "yes")
        venue.add("S-QUIET", MARCH, result="no", open_time=iso(MARCH - 2 * DAY))
        venue.add("S-OLD", "2023-06-01", {"2023-05-30T23:00": 0.3}, "no")
        venue.omitted = {"S-7"}
        found = by_question(ledger(lab, venue.keys), "p")
    assert found == {f"S-{n}": (n + 2) / 200 for n in range(120)} | {"S-QUIET": None, "S-OLD": 0.3}
    assert {request.status for request in venue.requests} == {200}
    assert sorted(request.path for request in venue.asked("candlesticks")) == [
        "/historical/markets/S-OLD/candlesticks",
        *["/markets/candlesticks"] * 2,
        "/series/S/markets/S-7/candlesticks",
    ]
    assert not any("S-OLD" in request.one("market_tickers", "") for request in venue.requests)


def test_many_series_are_updated_from_the_whole_exchange_unless_that_is_longer(lab, monkeypatch):
    monkeypatch.setattr(kalshi, "PAGES_A_DAY", 2)
    with Kalshi() as venue:
        keys = venue.keys + 'category = "Politics"'
        for series in "ABC":
            venue.add(f"{series}-1", trades=PRICE, result="yes", series=series)
        fetch(lab, keys)
        venue.reverse("A-1")
        venue.add("OLDNAME-2-X", trades=PRICE, result="no", series="B")
        venue.add("GOLF-1-X", trades=PRICE, result="no", series="GOLF", category="Sports")
        venue.requests.clear()
        assert by_question(ledger(lab, keys), "y") == {"A-1": 0, "B-1": 1, "C-1": 1, "OLDNAME-2-X": 0}
        assert [request.one("series_ticker") for request in venue.asked("/markets") if request.one("limit")] == [
            None
        ] * 3
        assert not any("GOLF" in request.one("tickers") for request in venue.asked("/events"))

        venue.page_cap = 1
        venue.add("C-2-X", trades=PRICE, result="no", series="C")
        venue.requests.clear()
        assert by_question(ledger(lab, keys), "y")["C-2-X"] == 0
        assert {request.one("series_ticker") for request in venue.asked("/markets")} == {None, *"ABC"}


def test_fault_20_a_first_run_finishes_against_four_a_second_with_no_advice(lab):
    with Kalshi() as venue:
        for series in "ABCD":
            venue.add(f"{series}-1", trades=PRICE, result="yes", series=series)
        venue.throttle(4)
        assert by_question(ledger(lab, venue.keys + 'category = "Politics"'), "p") == {f"{s}-1": 0.6 for s in "ABCD"}
    assert len([request for request in venue.requests if request.status == 429]) <= 8


def test_fault_28_histories_come_twenty_at_a_time_and_are_matched_by_token(lab):
    with Polymarket() as venue:
        for n in range(10, 51):
            venue.add(str(n), prices={"2024-02-22T13:00": n / 200, "2024-02-28T10:00": n / 101}, paid=1)
        venue.omitted = {"17"}
        rows = ledger(lab, venue.keys, 'horizons = ["7d", "1d"]')
    assert by_question(rows.filter(horizon="7d"), "p") == {str(n): n / 200 for n in range(10, 51)} | {"17": 0.085}
    assert [request.path for request in venue.asked("history")] == [
        *["/batch-prices-history"] * 3,
        "/v2/prices-history",
    ]


@pytest.mark.parametrize("kind", [Kalshi, Polymarket])
def test_a_venue_that_has_dropped_its_batches_is_asked_one_by_one(lab, kind):
    with kind() as venue:
        venue.routes = {path: route for path, route in venue.routes.items() if route[0] != "_batch"}
        for id in "12":
            venue.add(id, MARCH, PRICE)
        results = preview(lab, venue.keys)
    assert by_question(results.sample, "p") == {"1": 0.6, "2": 0.6} and not results.failed_sources


def test_prices_that_were_fetched_finely_stay(lab):
    with Polymarket() as venue:
        venue.add("1", prices=PRICE, paid=1)
        fine = ledger(lab, venue.keys + 'max_age = "23h"')
        assert ledger(lab, venue.keys, offline=True)["quoted_at"].equals(fine["quoted_at"])


@pytest.mark.parametrize("kind, cutoff", [(Kalshi, "2023"), (Kalshi, "2025"), (Polymarket, None), (Manifold, None)])
def test_a_range_a_share_of_life_and_the_close_take_one_request(lab, kind, cutoff):
    with kind() as venue:
        venue.cutoff, daily = f"{cutoff}-01-01T00:00:00Z", {MARCH - n * DAY - HOUR: (n + 2) / 100 for n in range(40)}
        if kind is Manifold:
            venue.add("1", MARCH - 60 * DAY, bets=daily, resolution="YES", at=MARCH + HOUR)
        else:
            venue.add("1", MARCH, daily, "yes" if kind is Kalshi else 1)
        keys = venue.keys + 'set = { scheduled = "2024-03-01T00:00Z" }'
        rows = ledger(lab, keys, 'horizons = ["20d..1d", "50%", "close-7d"]')
        expected = {f"{n}d": (n + 2) / 100 for n in range(1, 21)} | {"50%": 0.32, "close-7d": 0.09}
        assert dict(rows.select("horizon", "p").rows()) == expected
        assert len(venue.asked("bets") + venue.asked("candlesticks") + venue.asked("history")) == 1
        assert ledger(lab, keys, 'horizons = ["9d"]', offline=True)["p"].to_list() == [0.11]


def test_a_busy_manifold_market_gets_each_window_whole(lab, monkeypatch):
    monkeypatch.setattr("oddsaudit.sources.manifold.fetching.LARGEST_PAGE", 7)
    monkeypatch.setattr("oddsaudit.sources.manifold.fetching.FIRST_BETS", 2)
    with Manifold() as venue:
        venue.add("1", MARCH - 60 * DAY, bets={MARCH - n * DAY - HOUR: (n + 2) / 100 for n in range(40)})
        rows = ledger(lab, venue.keys, 'horizons = ["12d..1d"]')
    assert dict(rows.select("horizon", "p").rows()) == {f"{n}d": (n + 2) / 100 for n in range(1, 13)}
    assert len(venue.asked("bets")) == 2


def test_an_election_closes_with_its_vote_and_has_no_hour_late_in_its_life(lab):
    with Kalshi() as venue:
        prices = {"2024-02-22T23:00": 0.6, "2024-04-01": 0.99}
        for event in ("A", "B"):
            venue.add(f"{event}-X", "2024-04-20", prices, "yes", category="Elections", open_time=iso("2024-02-01"))
        venue.milestone("2024-03-01", primary=["A"])
        assert by_question(ledger(lab, venue.keys, 'horizons = ["close-7d"]'), "p") == {"A-X": 0.6}
        assert set(ledger(lab, venue.keys, 'horizons = ["99%"]')["status"]) == {"no_schedule"}


def test_a_share_of_life_needs_the_schedule_that_manifold_overwrites(lab):
    with Manifold() as venue:
        venue.add("a", bets={"2024-01-02": 0.5}, resolution="YES", at="2024-02-01")
        with pytest.raises(AuditError, match="Manifold overwrites the schedule"):
            ledger(lab, venue.keys, 'horizons = ["50%"]')


def test_a_manifold_topic_is_listed_by_its_id(lab):
    with Manifold() as venue:
        for id, slugs in {"a": ["fun", "politics"], "b": ["fun"], "c": ["politics"]}.items():
            venue.add(id, bets={"2024-01-02": 0.5}, resolution="YES", groupSlugs=slugs)
        results = preview(lab, venue.keys + 'category = ["politics", "typo"]', 'horizons = ["open+7d"]')
    assert by_question(results.sample, "category") == {"a": "politics", "c": "politics"}
    assert [request.one("groupId") for request in venue.asked("/market")] == ["id-politics"]
    assert "no market was chosen by category 'typo'" in notes(results)


def test_a_sample_takes_whole_events_and_fetches_no_others(lab):
    with Kalshi() as venue:
        for ticker in (f"S-{n}-{side}" for n in range(20) for side in "AB"):
            venue.add(ticker, trades=PRICE, result="yes")
        results = preview(lab, venue.keys + "sample = 0.3")
        drawn = {ticker for ticker in venue.markets if is_drawn(ticker[:-2], 0.3)}
        assert set(results.sample["question"]) == drawn and 0 < len(drawn) < 40
        assert [set(one.one("market_tickers").split(",")) for one in venue.asked("candlesticks")] == [drawn]
        assert "is a sample: about 30% of its events" in notes(results)
        assert set(ledger(lab, venue.keys + "sample = 0.2", offline=True)["question"]) <= drawn
        with pytest.raises(AuditError, match="no list of Kalshi's markets that covers"):
            ledger(lab, venue.keys, offline=True)


def test_a_poll_and_a_dump_are_sampled_and_a_table_is_not(lab):
    with PredictIt() as venue:
        markets = [{"id": n, "contracts": [{"id": 100 + n, "lastTradePrice": 0.5}]} for n in range(12)]
        venue.feed = {"markets": [market | {"timeStamp": "2024-02-28T12:00:00"} for market in markets]}
        results = preview(lab, venue.keys + "sample = 0.5")
    assert set(results.sample["event"]) == {str(n) for n in range(12) if is_drawn(str(n), 0.5)}
    assert "is a sample" in notes(results)

    keys, top = kalshi_dump(lab), 'horizons = ["2024-01-08"]'
    events = set(ledger(lab, keys, top)["event"])
    share = min(share / 100 for share in range(1, 101) if any(is_drawn(event, share / 100) for event in events))
    results = preview(lab, f"{keys}\nsample = {share}", top)
    assert set(results.sample["event"]) == {event for event in events if is_drawn(event, share)}
    assert "is a sample" in notes(results)
    with pytest.raises(AuditError, match="`sample` is a venue's key"):
        preview(lab, 'path = "a.csv"\nsample = 0.5')


def test_a_long_fetch_says_what_is_left_before_it_starts(lab, caplog, monkeypatch):
    Outlook("m").expect(36_000, gap=0.25)
    assert "about 36,000 requests are left in this step: 2.5 hours, at 4 a second" in caplog.text

    monkeypatch.setattr("oddsaudit.sources.venues.outlook.MANY_REQUESTS", 3)
    with Kalshi() as venue:
        for n in range(3):
            venue.add(f"S-{n}", "2023-06-01", {"2023-05-30T23:00": 0.3}, "no")
        was_told = []
        venue.fault = lambda request: was_told.append("about 3 requests" in caplog.text)
        fetch(lab, venue.keys)
    assert was_told[-4:] == [False, True, True, True]
