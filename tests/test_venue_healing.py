"""Nights at a faulty venue: the fault shows while it lasts, and afterwards leaves no trace."""

import time
from datetime import UTC, datetime

import pytest
import time_machine
from support import Lab, by_question
from venue_servers import DAY, Kalshi, Manifold, Polymarket, PredictIt, iso, seconds
from venue_support import fetch, ledger, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.venues.symptoms import EMPTY_WINDOWS, UNKNOWN_FIELDS, is_more_than_quiet

START, HOUR = seconds("2025-03-01T03:00"), 3600
KINDS = [Kalshi, Polymarket, Manifold]


@pytest.fixture
def clock():
    with time_machine.travel(datetime.fromtimestamp(START, UTC), tick=True) as traveller:
        yield traveller


def add(venue, id, cutoff):
    """A market that stood at 0.3, and rose to 0.8 an hour before its cutoff at the horizon 1d."""
    prices = {START - 20 * DAY: 0.3, cutoff - HOUR: 0.8}
    if isinstance(venue, Manifold):
        venue.add(id, START - 30 * DAY, cutoff + DAY, prices)
    else:
        venue.add(id, cutoff + DAY, prices)


def stock(venue, *days):
    for day in days:
        for n in range(3):
            add(venue, f"{day + 50}{n}", START + day * DAY - 3 * HOUR)


def asked_for_prices(venue):
    return [one for one in venue.requests if any(word in one.path for word in ("bets", "candlesticks", "history"))]


@pytest.mark.parametrize("kind", KINDS)
def test_a_freeze_of_over_three_days_shows_while_it_lasts_and_heals(lab, clock, kind):
    with kind() as venue:
        stock(venue, -1, 2)
        assert fetch(lab, venue.keys) == []
        venue.freeze()
        for days in (2, 5):
            clock.shift(days * DAY)
            assert fetch(lab, venue.keys) == [EMPTY_WINDOWS]
        venue.heal()
        clock.shift(DAY)
        assert fetch(lab, venue.keys) == []
        assert set(ledger(lab, venue.keys, offline=True)["p"]) == {0.8}
        venue.requests.clear()
        assert fetch(lab, venue.keys) == asked_for_prices(venue) == []


def test_a_window_cut_short_by_a_long_freeze_is_asked_for_once_the_venue_moves_on(lab, clock):
    with Kalshi() as venue:
        stock(venue, 6)
        add(venue, "A", START + 3 * HOUR)
        venue.candle("A", START - HOUR, 0.4, 0.39, 0.41)
        fetch(lab, venue.keys)
        venue.freeze()
        clock.shift(5 * DAY)
        assert by_question(ledger(lab, venue.keys), "p")["A"] == 0.4
        venue.heal()
        clock.shift(2 * DAY)
        assert by_question(ledger(lab, venue.keys), "p")["A"] == 0.8


@pytest.mark.parametrize("kind", KINDS)
def test_a_renamed_price_is_asked_for_until_it_can_be_read(lab, clock, kind):
    with kind() as venue:
        stock(venue, -10)
        keys = venue.keys + f'set = {{ scheduled = "{iso(START - 9 * DAY - 3 * HOUR)}" }}'
        venue.rename_price()
        for _ in range(2):
            [symptom] = fetch(lab, keys)
            assert symptom.startswith(UNKNOWN_FIELDS)
        venue.heal()
        assert fetch(lab, keys) == []
        assert set(ledger(lab, keys, offline=True)["p"]) == {0.8}


def test_a_window_is_asked_for_until_an_answer_comes_three_days_after_it(lab, clock):
    with Kalshi() as venue:
        add(venue, "A", START - 3 * HOUR)
        venue.candle("A", START - 9 * HOUR, 0.4, 0.39, 0.41)
        venue.lag(6 * HOUR)
        assert by_question(ledger(lab, venue.keys), "p") == {"A": 0.4}
        for days, asks in [(2, 1), (1, 1), (1, 0)]:
            clock.shift(days * DAY)
            venue.requests.clear()
            assert by_question(ledger(lab, venue.keys), "p") == {"A": 0.8}
            assert len(asked_for_prices(venue)) == asks


def test_an_answer_stands_while_the_venue_fails_and_makes_no_version_when_it_comes_again(lab, clock):
    with Kalshi() as venue:
        add(venue, "A", START - 2 * DAY)
        venue.settle("A", "yes", START - DAY)
        lab.study(source=venue.keys, path=None)
        assert lab.run().version == lab.run().version
        assert len(asked_for_prices(venue)) == 2
        venue.fault = lambda request: 500 if "candlesticks" in request.path else None
        results = preview(lab, venue.keys)
        assert results.failed_sources and by_question(results.sample, "p") == {"A": 0.8}


def test_quiet_markets_and_old_ones_are_no_symptom(lab, clock):
    with Kalshi() as venue:
        stock(venue, -200)
        for n in range(8):
            venue.add(f"OLD-{n}", START - 100 * DAY)
        for n in range(2):
            venue.add(f"NEW-{n}", START)
        assert fetch(lab, venue.keys) == []
    assert is_more_than_quiet(3, [False] * 9) and not is_more_than_quiet(2, [False] * 200)
    assert is_more_than_quiet(10, [False, True] * 50) and not is_more_than_quiet(9, [False, True] * 50)


def test_a_field_renamed_in_a_listing_or_a_feed_is_a_symptom(lab):
    with Polymarket() as venue, PredictIt() as polled:
        venue.add("1", prices={"2024-02-28T13:00": 0.6}, paid=1)
        contracts = [{"id": 1, "lastTradePrice": 0.5}]
        polled.feed = {"markets": [{"id": 1, "timeStamp": "2024-02-28T12:00:00", "contracts": contracts}]}
        for server, name in [(venue, "outcomePrices"), (polled, "lastTradePrice")]:
            server.price_fields = name
            server.rename_price()
            assert fetch(lab, server.keys) == [f"{UNKNOWN_FIELDS} (missing: {name})"]
            server.heal()
            assert fetch(lab, server.keys) == []
        assert by_question(ledger(lab, venue.keys, offline=True), "y") == {"1": 1}


@pytest.mark.parametrize("narrowing", ["", 'series = "S"', 'ids = ["S-1-A", "S-2-A"]'])
def test_fault_20_a_kalshi_reversal_replaces_the_outcome(lab, narrowing):
    with Kalshi() as venue:
        venue.add("S-1-A", trades={"2024-02-29": 0.6}, result="yes", created_time=iso("2024-01-01"))
        venue.add("S-2-A", time.time() - DAY, result="no")
        fetch(lab, venue.keys + narrowing)
        venue.reverse("S-1-A")
        assert by_question(ledger(lab, venue.keys + narrowing), "y") == {"S-1-A": 0, "S-2-A": 0}


def test_a_polymarket_result_corrected_within_a_week_is_found(lab):
    with Polymarket() as venue:
        venue.page_cap = 1
        for days in (1, 3, 6):
            venue.add(str(days), time.time() - days * DAY, paid=1)
        fetch(lab, venue.keys)
        venue.reverse("6")
        assert by_question(ledger(lab, venue.keys), "y") == {"1": 1, "3": 1, "6": 0}


def test_refetch_asks_again_from_a_date_and_a_poll_refuses_it(lab, tmp_path):
    with Kalshi() as venue:
        for month in (3, 4):
            venue.add(f"S-{month}", f"2024-0{month}-10", {f"2024-0{month}-09": 0.3}, "yes")
        fetch(lab, venue.keys)
        for candles in venue.candles.values():
            candles[0]["price"] = {"close_dollars": "0.8000"}
        assert by_question(ledger(lab, venue.keys, refetch="m", since="2024-04-09"), "p") == {"S-3": 0.3, "S-4": 0.8}
        assert set(ledger(lab, venue.keys, refetch="m")["p"]) == {0.8}
    with PredictIt() as venue, pytest.raises(AuditError, match="--refetch m: PredictIt serves only its current"):
        preview(Lab(tmp_path / "polled"), venue.keys, refetch="m")
