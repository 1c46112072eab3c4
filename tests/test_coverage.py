"""The quick forms of the simulations in bench/. The seeds are fixed, so the counts never vary."""

import false_claims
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
        Market("far ladders", 30, "rare", "overconfident"),
        Market("one winner", 30, "common", "overconfident"),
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


@pytest.mark.parametrize(
    "market",
    [
        Market("independent", 300, "rare"),
        Market("ladders", 70, "common"),
        Market("far ladders", 70, "common"),
        Market("uneven", 30, "common", "overpriced"),
    ],
    ids=str,
)
def test_returns_are_covered_and_fair_bins_are_not_said_to_pay(market):
    assert not shortfalls(checks.returns(market, 400))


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
    assert not shortfalls(checks.corrections(Market("independent", 600, "common"), 40, late_share))


@pytest.mark.parametrize("shape", ["independent", "uneven"])
def test_brier_is_covered_where_two_yeses_are_expected(shape):
    assert not shortfalls(checks.means(Market(shape, 70, "rare"), 1000))


def test_longshots_that_share_their_result_are_not_called_biased():
    assert not shortfalls(checks.means(Market("top-heavy", 300, "rare"), 500))
    assert not shortfalls(checks.segments(Market("ladders", 300, "rare"), 40))


def test_intervals_on_300_events_are_about_as_wide_as_the_estimates_vary():
    counts = [count for count in checks.means(Market("ladders", 300, "common"), 600) if count.variant == "equal"]
    assert [count.width for count in counts if count.width] == pytest.approx([1] * 4, abs=0.1)


@pytest.mark.parametrize("days", [1, 20])
def test_a_shared_swing_is_not_called_a_bias(days):
    market = Market("independent", 300, "common", days=days)
    assert not shortfalls(checks.swings(market, 200))
    assert shortfalls(checks.swings(market, 200, guarded=False))


def test_the_monitor_is_quiet_on_fair_prices_and_finds_five_points():
    assert checks.watched(Market("independent", 730 * 3, "common", days=730), 40, late=0.3, every=73) <= 0.05
    assert checks.watched(Market("independent", 3650, "common", days=365, swing=0), 40, lean=0.05, every=73) >= 0.75


@pytest.mark.parametrize("market", ["no_events", "one_swing", "bounce", "late_upsets", "many_equals", "many_slices"])
def test_a_whole_run_on_a_fair_market_makes_no_claim(shared, market):
    counts = false_claims.audit(market, [1])
    assert (counts["stops"], counts["claim"]) == (0, 0)


def test_a_whole_run_claims_a_bias_of_five_points(shared):
    counts = false_claims.audit("plain", [1], shift=0.05)
    assert (counts["too_high"], counts["claim"]) == (1, 1)
