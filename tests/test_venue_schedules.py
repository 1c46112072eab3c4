"""Kalshi's schedule rule. Its expiry is when a market pays, which for an election is months after the vote."""

import json
import re

import pytest
from support import PROJECT, at, by_question, one
from venue_servers import Kalshi, iso
from venue_support import ledger, notes, preview, quick_retries, whole_ledger  # noqa: F401

from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.kalshi import fetching as kalshi

VOTE, MONTH = "2024-11-05T12:00", 'horizons = ["30d"]'
# An even chance 30 days before the vote, and a certainty 30 days before the swearing-in.
PRICES = {"2024-10-06T06:00": 0.52, "2024-12-04T12:00": 0.98}


@pytest.fixture
def venue():
    with Kalshi() as server:
        yield server


def race(venue, event="SENATEME-24", result="yes", **fields):
    fields = {"series": event.partition("-")[0], "category": "Elections", "open_time": iso("2024-01-01")} | fields
    venue.add(f"{event}-D", "2025-01-03T15:00", PRICES, result, **fields)


def schedules(lab, venue):
    return by_question(ledger(lab, venue.keys), "scheduled")


def test_fault_15_an_election_counts_back_from_its_milestone_or_has_no_schedule(lab, venue):
    race(venue)
    race(venue, "GOVME-24NOV05", can_close_early=False)
    venue.events["GOVME-24NOV05"]["strike_date"] = iso("2025-01-03")
    venue.milestone(VOTE, ["SENATEME-24"])
    results = preview(lab, venue.keys, MONTH)
    assert by_question(results.sample, "scheduled", "p", "status") == {
        "SENATEME-24-D": (at(VOTE), 0.52, "scored"),
        "GOVME-24NOV05-D": (None, None, "no_schedule"),
    }
    assert "1 of its questions, such as 'GOVME-24NOV05-D', are elections" in notes(results, "schedules")
    assert "election questions 2024-11-05 (1, such as 'SENATEME-24-D')" in notes(results)

    results = preview(lab, venue.keys + 'set = { scheduled = "2024-11-05" }', MONTH)
    assert results.sample.select("p", "status").rows() == [(0.52, "scored")] * 2
    assert "election" not in notes(results)


def test_fault_15_politics_alone_is_told_of_elections_and_the_manual_reaches_them(lab, venue):
    race(venue)
    venue.milestone(VOTE, ["SENATEME-24"])
    with pytest.raises(AuditError, match="under Elections, not Politics"):
        ledger(lab, venue.keys + 'category = "Politics"')
    venue.add("S-1-A")
    results = preview(lab, venue.keys + 'category = "Politics"')
    assert results.sample["question"].to_list() == ["S-1-A"]
    assert "under Elections, not Politics" in notes(results)

    example = re.search(r"```toml\n(.*?)```", (PROJECT / "docs/venues.md").read_text(), re.DOTALL)[1]
    lab.write("study.toml", example.replace('kind = "kalshi"\n', venue.keys))
    results = lab.run(options={"dry_run": True})
    assert set(results.sample["question"]) == {"S-1-A", "SENATEME-24-D"}
    assert "not Politics" not in notes(results)


def test_fault_16_the_recorded_markets(lab, venue, shared):
    folder = shared / "venues" / "kalshi" / "schedule-2026-10"
    events = json.loads((folder / "events_with_milestones.json").read_text())
    venue.events, venue.milestones = {row["event_ticker"]: row for row in events["events"]}, events["milestones"]
    for market in json.loads((folder / "markets_excerpt.json").read_text())["markets"]:
        venue.markets[market["ticker"]], venue.candles[market["ticker"]] = market, []
    assert schedules(lab, venue) == {
        "KXNBAGAME-26MAY04PHINYK-NYK": at("2026-05-05T00:00"),
        "KXMLBGAME-26AUG061610DETSEA-DET": at("2026-08-06T20:10"),
        "KXMLBGAME-26JUN061935BOSNYY-BOS": at("2026-06-07T02:35"),
        "HIGHNY-21AUG06-T86": at("2021-08-07T03:59"),
        "HIGHNY-24AUG15-B85.5": at("2024-08-16T03:59"),
        "KXTRUMPADMINLEAVE-26DEC31-GBOV": at("2026-12-31T05:00"),
        "KXIPOOPENAI-26MAY01": at("2026-05-01T04:00"),
    }


@pytest.mark.parametrize("order", [1, -1])
def test_fault_17_several_milestones_or_only_a_related_one(lab, venue, order):
    for event in ("GOVPARTYWY-24", "SENATEGA-24"):
        race(venue, event)
    race(venue, "RUNOFFGA-24", open_time=iso("2024-11-10"))
    for event in ("FINALS-24", "GAME-24JUN061900AB"):
        venue.add(f"{event}-A", "2024-06-20", category="Sports")
    venue.milestone(VOTE, ["SENATEGA-24", "RUNOFFGA-24"], ["GOVPARTYWY-24"])
    venue.milestone("2024-12-03", ["SENATEGA-24", "RUNOFFGA-24"])
    venue.milestone("2024-06-07T01:00", ["GAME-24JUN061900AB"], ["FINALS-24"], "Sports")
    venue.milestone("2024-06-09T01:00", [], ["FINALS-24"], "Sports")
    venue.milestones = venue.milestones[::order]
    assert schedules(lab, venue) == {
        "GOVPARTYWY-24-D": at(VOTE),
        "SENATEGA-24-D": at(VOTE),
        "RUNOFFGA-24-D": at("2024-12-03T00:00"),
        "FINALS-24-A": at("2024-06-20T00:00"),
        "GAME-24JUN061900AB-A": at("2024-06-06T23:00"),
    }


def test_fault_17_a_milestone_replaces_an_estimate_and_a_revision_is_only_recorded(lab, venue):
    venue.add("S-1-A", "2024-03-01T03:00")
    assert schedules(lab, venue) == {"S-1-A": at("2024-03-01T03:00")}
    venue.milestone("2024-03-01", ["S-1"], category="Sports")
    assert schedules(lab, venue) == {"S-1-A": at("2024-03-01T00:00")}
    venue.milestones[0]["start_date"] = iso("2024-03-04")
    results = preview(lab, venue.keys)
    assert one(results.sample)["scheduled"] == at("2024-03-01T00:00")
    assert "from 2024-03-01 00:00 to 2024-03-04 00:00" in notes(results)


def test_dates_choose_an_election_by_its_vote_and_keep_one_that_has_no_date(lab, venue):
    for event in ("A-24", "B-24", "C-24"):
        race(venue, event)
    venue.milestone(VOTE, ["A-24"])
    venue.milestone("2024-03-05", ["C-24"])
    rows = ledger(lab, venue.keys + "since = 2024-11-01\nuntil = 2024-11-30", MONTH)
    assert by_question(rows, "status") == {"A-24-D": "scored", "B-24-D": "no_schedule"}


def test_a_horizon_under_a_day_takes_only_schedules_whose_hour_is_sure(lab, venue):
    race(venue)
    venue.milestone(VOTE, ["SENATEME-24"])
    for event in ("S-1", "S-2"):
        venue.add(f"{event}-A", "2024-03-01T03:00", {"2024-02-29T22:00": 0.6, "2024-03-01T02:00": 0.97}, "yes")
    venue.milestone("2024-03-01", ["S-1"], category="Sports")
    results = preview(lab, venue.keys, 'horizons = ["1h"]')
    assert by_question(results.sample, "p", "status") == {
        "SENATEME-24-D": (None, "no_schedule"),
        "S-1-A": (0.6, "scored"),
        "S-2-A": (None, "no_schedule"),
    }
    assert "too unsure for a horizon under a day" in notes(results)


def test_counting_from_opening_scores_no_election_after_its_vote(lab, venue):
    top = 'horizons = ["open+7d"]'
    race(venue, "UNDATED-24", open_time=iso("2024-11-28"))
    with pytest.raises(AuditError, match="Give the day of the vote"):
        ledger(lab, venue.keys, top)
    race(venue, "EARLY-24", open_time=iso("2024-09-30"))
    race(venue, "LATE-24", open_time=iso("2024-11-01"))
    venue.candle("LATE-24-D", "2024-11-07T12:00", 0.98, 0.97, 0.99)
    venue.milestone(VOTE, ["EARLY-24", "LATE-24"])
    rows = ledger(lab, venue.keys, top)
    assert by_question(rows, "status") == {"EARLY-24-D": "scored", "LATE-24-D": "already_known"}


def test_an_archive_of_release_0_1_is_mended_and_never_scored_by_its_expiries(lab, venue, monkeypatch):
    race(venue)
    race(venue, "GOVME-24")
    venue.milestone(VOTE, ["SENATEME-24"])
    keys, url = venue.keys + 'category = "Elections"\n', kalshi.url
    with monkeypatch.context() as old:
        # That release asked for no milestones, and fetched the windows before the expiry.
        old.setattr(kalshi, "url", lambda *place, with_milestones=None, **asked: url(*place, **asked))
        assert set(ledger(lab, keys + 'set = { scheduled = "2025-01-03T15:00Z" }', MONTH)["p"]) == {0.98}
    with pytest.raises(AuditError, match=r"lacks the milestones of 2 of Kalshi's events.*without --offline"):
        ledger(lab, keys, MONTH, offline=True)

    venue.fault = lambda request: 403
    results = preview(lab, keys, MONTH)
    assert results.failed_sources and set(results.sample["status"]) == {"no_schedule"}

    venue.fault, venue.cutoff = lambda request: None, iso("2025-06-01")
    for offline in (False, True):
        assert by_question(ledger(lab, keys, MONTH, offline=offline), "scheduled", "p") == {
            "SENATEME-24-D": (at(VOTE), 0.52),
            "GOVME-24-D": (None, None),
        }
    venue.requests.clear()
    ledger(lab, keys, MONTH)
    assert venue.asked("/events") == []


def test_an_event_that_the_venue_omits_has_no_schedule_and_does_not_stop_a_replay(lab, venue):
    venue.add("S-1-A")
    venue.fault = lambda request: b'{"events": []}' if request.path == "/events" else None
    for offline in (False, True):
        results = preview(lab, venue.keys, offline=offline)
        assert one(results.sample)["status"] == "no_schedule"
        assert "milestones were not fetched" in notes(results)
