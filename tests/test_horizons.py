"""Ranges of horizons, shares of a question's life, and matched questions at one instant."""

from datetime import date

import pytest
from support import at, by_question, one

from oddsaudit import AuditError
from oddsaudit.schemas.horizons import labels_in


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ("3d..1d", ["3d", "2d", "1d"]),
        ("open+1h..open+2h", ["open+1h", "open+2h"]),
        ("close-2d..1d", ["close-2d", "close-1d"]),
    ],
)
def test_a_range_is_every_horizon_between(typed, labels):
    assert labels_in(typed) == labels


@pytest.mark.parametrize(
    ("typed", "message"), [("7d..1h", "one unit"), ("9999d..1d", "limit"), ("100%", "not a horizon")]
)
def test_a_range_that_cannot_be_is_refused(lab, typed, message):
    with pytest.raises(AuditError, match=message):
        lab.picks("question,last\na,.4", top=f'horizons = ["{typed}"]')


def test_a_share_of_a_life_counts_from_opening_to_schedule(lab):
    quotes = """
        question,time,last,opened,scheduled,outcome
        long,2024-01-03T00:00Z,0.2,2024-01-01T00:00Z,2024-01-09T00:00Z,yes
        long,2024-01-03T00:01Z,0.9,2024-01-01T00:00Z,2024-01-09T00:00Z,yes
        short,2024-01-01T05:00Z,0.3,2024-01-01T00:00Z,2024-01-02T00:00Z,no
        unopened,2024-01-01T05:00Z,0.3,,2024-01-02T00:00Z,no
    """
    assert by_question(lab.picks(quotes, top='horizons = ["25%"]'), "cutoff", "p", "status") == {
        "long": (at("2024-01-03T00:00"), 0.2, "scored"),
        "short": (at("2024-01-01T06:00"), 0.3, "scored"),
        "unopened": (None, None, "no_schedule"),
    }


def test_an_age_limit_may_be_a_share_of_the_horizon(lab):
    quotes = "question,time,last,scheduled,outcome\na,2024-01-01T00:00Z,0.2,2024-01-11T00:00Z,yes"
    picks = lab.picks(quotes, top='horizons = ["5d..4d"]\nmax_age = "100%"')
    assert picks.select("horizon", "horizon_hours", "status").rows() == [("5d", 120, "scored"), ("4d", 96, "stale")]


def test_matched_questions_are_priced_at_one_instant(lab):
    header = "question,time,last,scheduled,outcome\n"
    lab.write("quotes.csv", header + "a,2024-11-04T11:00Z,0.4,2024-11-05T12:00Z,yes")
    late = "x,{}T11:00Z,{},2025-01-20T12:00Z,yes\n"
    lab.write("other.csv", header + late.format("2024-11-04", 0.5) + late.format("2025-01-19", 0.99))
    lab.write("matches.csv", "confirmed,opposite,namespace_a,question_a,namespace_b,question_b\nyes,no,m,a,o,x")
    top, other = 'horizons = ["1d"]\nmatches = "matches.csv"', '[[sources]]\nname = "o"\npath = "other.csv"'
    assert by_question(lab.picks(top=top, tail=other), "cutoff", "p", "due_at") == {
        "a": (at("2024-11-04T12:00"), 0.4, at("2024-11-05T12:00")),
        "x": (at("2024-11-04T12:00"), 0.5, at("2025-01-20T12:00")),
    }


def test_the_database_has_the_questions_and_their_days_in_their_own_zone(lab):
    quotes = "question,time,last,scheduled,outcome,size\na,2024-11-04 19:00,0.4,2024-11-05 20:00,yes,3"
    results = lab.run(quotes, top='horizons = ["1d", "90m"]', source='timezone = "America/New_York"')
    question = one(results.questions)
    assert (question["scheduled"], question["scheduled_date"]) == (at("2024-11-06T01:00"), date(2024, 11, 5))
    assert (question["outcome"], question["size"]) == ("yes", 3)
    assert results.horizons.rows() == [("1d", "scheduled", 24), ("90m", "scheduled", 1.5)]
