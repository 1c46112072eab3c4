"""The quick form of bench/interval_coverage.py. The seeds are fixed, so the counts never vary."""

import pytest
import simulated_checks as checks
from simulated_markets import Market


def shortfalls(counts):
    assert counts
    return [str(count) for count in counts if count.falls_short]


@pytest.mark.parametrize(
    "market",
    [
        Market("independent", 10, "rare", "overconfident"),
        Market("independent", 300, "common"),
        Market("ladders", 10, "common", "overpriced"),
        Market("ladders", 30, "rare"),
        Market("uneven", 30, "common", "overconfident"),
        Market("uneven", 100, "rare", "overpriced"),
        Market("top-heavy", 30, "common"),
    ],
    ids=str,
)
def test_intervals_cover_the_truth(market):
    counts = checks.means(market, 400)
    assert {count.measure for count in counts} >= {"bias", "overconfidence", "Brier", "paired difference", "bins"}
    assert not shortfalls(counts)


def test_the_check_fails_when_rungs_are_taken_as_independent():
    assert shortfalls(checks.rows_as_independent(Market("ladders", 30, "common"), 400))


def test_slopes_cover_where_a_few_large_events_hold_the_yeses():
    assert not shortfalls(checks.slopes(Market("uneven", 300, "rare"), 400))


@pytest.mark.parametrize("market", [Market("independent", 100, "rare"), Market("ladders", 30, "rare")], ids=str)
def test_forty_segments_of_fair_longshots_are_not_called_biased(market):
    assert not shortfalls(checks.segments(market, 60))


def test_pending_noes_do_not_make_a_fair_market_biased():
    market = Market("independent", 100, "common")
    assert not shortfalls(checks.late_noes(market, 200, 0.6))
    assert shortfalls(checks.late_noes(market, 200, 0.6, guarded=False))


def test_early_yeses_are_not_scored_before_they_are_due():
    guarded, control = checks.deadlines(questions=600, runs=15)
    assert not shortfalls(guarded)
    assert shortfalls(control)


@pytest.mark.parametrize("late_share", [0, 0.6])
def test_a_correction_is_not_said_to_help_a_fair_market(late_share):
    assert not shortfalls(checks.corrections(Market("independent", 600, "common"), 10, late_share))


@pytest.mark.parametrize("shape", ["independent", "uneven"])
def test_brier_is_covered_where_two_yeses_are_expected(shape):
    assert not shortfalls(checks.means(Market(shape, 70, "rare"), 1000))


def test_longshots_that_share_their_result_are_not_called_biased():
    assert not shortfalls(checks.means(Market("top-heavy", 300, "rare"), 500))
    assert not shortfalls(checks.segments(Market("ladders", 300, "rare"), 40))
