"""What a venue changes between two runs must not lose a question, or let one in without its prices."""

import time

import pytest
from support import by_question
from venue_servers import DAY, Kalshi, Manifold, Polymarket, PredictIt, iso
from venue_support import ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError

PRICE = {"2024-02-28T13:00": 0.6}
POLITICS = {"id": "2", "slug": "politics", "label": "Politics"}


def test_a_kalshi_series_that_joins_the_category_brings_its_past_and_one_that_leaves_stays(lab):
    with Kalshi() as venue:
        keys = venue.keys + 'category = "Politics"'
        venue.add("A-1-X", "2024-06-01", {"2024-05-30T13:00": 0.6}, "yes", series="A")
        venue.add("B-1-X", "2023-06-01", {"2023-05-30T13:00": 0.3}, "no", series="B", category="World")
        venue.add("B-2-X", "2024-03-01", PRICE, "yes", series="B")
        venue.add("A-2-X", "2024-03-01", PRICE, series="A")
        assert set(ledger(lab, keys)["question"]) == {"A-1-X", "A-2-X"}

        venue.series["B"]["category"] = "Politics"
        venue.fault = lambda request: 403 if request.one("series_ticker") == "B" else None
        assert preview(lab, keys).failed_sources
        venue.fault = lambda request: None
        assert by_question(ledger(lab, keys), "y") == {"A-1-X": 1, "A-2-X": None, "B-1-X": 0, "B-2-X": 1}

        venue.series["A"]["category"] = "World"
        venue.settle("A-2-X", "no", time.time())
        venue.requests.clear()
        assert by_question(ledger(lab, keys), "y") == {"A-1-X": 1, "A-2-X": 0, "B-1-X": 0, "B-2-X": 1}
        assert venue.asked("/historical/markets") == []


@pytest.mark.parametrize("status", ["closed", "disputed", "inactive"])
def test_a_kalshi_market_that_opened_and_stopped_between_two_runs_is_pending(lab, status):
    with Kalshi() as venue:
        venue.add("S-1-A", trades=PRICE, result="yes")
        ledger(lab, venue.keys)
        venue.add("S-1-B", trades=PRICE, status=status)
        assert by_question(ledger(lab, venue.keys), "status") == {"S-1-A": "scored", "S-1-B": "pending"}


@pytest.mark.parametrize("narrowing, days", [("tag = 2", 8), ('category = "Politics"', 31)])
def test_a_polymarket_market_tagged_long_after_it_closed_is_found(lab, monkeypatch, narrowing, days):
    with Polymarket() as venue:
        venue.page_cap = 1
        for month in (5, 6, 7):
            venue.add(str(month), f"2024-0{month}-10", paid=1, tags=[POLITICS])
        venue.add("1", prices=PRICE, paid=0)
        ledger(lab, venue.keys + narrowing)
        venue.markets["1"]["tags"] = [POLITICS]
        assert "1" not in ledger(lab, venue.keys + narrowing)["question"]
        later = int((time.time() + days * DAY) * 1e6)
        monkeypatch.setattr("oddsaudit.sources.polymarket.fetching.now", lambda: later)
        assert by_question(ledger(lab, venue.keys + narrowing), "p", "y")["1"] == (0.6, 0)


def test_a_list_of_all_manifold_says_nothing_of_a_topic(lab, monkeypatch):
    monkeypatch.setattr("oddsaudit.sources.manifold.fetching.LARGEST_PAGE", 2)
    with Manifold() as venue:
        top, venue.groups["g"] = 'horizons = ["open+7d"]', list("abcd")
        for day, id in enumerate("abcde", 1):
            venue.add(id, f"2024-01-0{day}", bets={"2024-01-06": 0.5}, resolution="YES")
        ledger(lab, venue.keys, top)
        with pytest.raises(AuditError, match="no list of Manifold's markets that covers"):
            ledger(lab, venue.keys + 'tag = "g"', top, offline=True)
        assert sorted(ledger(lab, venue.keys + 'tag = "g"', top)["question"]) == list("abcd")


def test_a_schedule_that_moves_into_the_dates_brings_no_unpriced_question(lab):
    with Polymarket() as venue:
        keys = venue.keys + "since = 2024-02-20"
        venue.add("1", "2024-02-10", PRICE)
        venue.add("2", prices=PRICE, paid=1)
        ledger(lab, keys)
        venue.markets["1"]["endDate"] = iso("2024-03-01")
        venue.add("3", prices=PRICE)
        results = preview(lab, keys)
        assert sorted(results.sample["question"]) == ["2", "3"]
        assert "of its tables" not in notes(results)


def test_a_polymarket_bucket_that_was_still_filling_is_not_kept(lab):
    with Polymarket() as venue:
        top = 'horizons = ["2024-02-28T13:10Z", "2024-02-28T13:30Z"]'
        venue.add("1", prices={"2024-02-28T12:40": 0.55, "2024-02-28T13:05": 0.6})
        ledger(lab, venue.keys, 'horizons = ["2024-02-28T13:10Z"]')
        venue.quote("1", {"2024-02-28T12:40": 0.55, "2024-02-28T13:05": 0.6, "2024-02-28T13:25": 0.4})
        assert ledger(lab, venue.keys, top).sort("cutoff")["p"].to_list() == [0.55, 0.4]


def test_a_value_that_chooses_nothing_is_named_though_others_do(lab):
    with Kalshi() as venue:
        venue.add("S-1-A", trades=PRICE, result="yes")
        results = preview(lab, venue.keys + 'category = ["Politics", "Sprots"]')
        assert "no market was chosen by category 'Sprots'." in notes(results)


def test_a_predictit_id_that_is_in_no_feed_is_named(lab):
    with PredictIt() as venue:
        contracts = [{"id": 10, "name": "A", "lastTradePrice": 0.6}]
        venue.feed = {"markets": [{"id": 1, "name": "A", "timeStamp": "2024-01-01T12:00:00", "contracts": contracts}]}
        assert "no market was chosen by ids '10'." in notes(preview(lab, venue.keys + "ids = [1, 10]"))


def test_a_polymarket_market_that_closed_at_its_last_price_gets_its_result(lab):
    with Polymarket() as venue:
        venue.page_cap = 1
        for days in (9, 5, 4, 1):
            venue.add(str(days), time.time() - days * DAY, paid=1)
        venue.close("9", 0.9995, time.time() - 9 * DAY + 3600)
        assert by_question(ledger(lab, venue.keys), "outcome")["9"] == "partial"
        venue.close("9", 1, time.time() - 9 * DAY + 3600)
        assert by_question(ledger(lab, venue.keys), "outcome")["9"] == "yes"


def test_manifold_ids_can_be_narrowed_by_a_topic(lab):
    with Manifold() as venue:
        venue.groups["g"] = ["a", "c"]
        for id in "abc":
            venue.add(id, bets={"2024-01-02": 0.5})
        rows = ledger(lab, venue.keys + 'tag = "g"\nids = ["a", "b"]', 'horizons = ["open+7d"]')
        assert rows["question"].to_list() == ["a"]
