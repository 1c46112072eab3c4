"""Horizons, price rules and every status of the ledger."""

import polars as pl
import pytest
from support import at, by_question, one

from oddsaudit import AuditError
from oddsaudit.schemas.units import STATUSES

NOON = 'set.scheduled = "2024-03-20T12:00Z"'


def test_every_status_in_its_order(lab):
    lab.write(
        "questions.csv",
        """
        question,scheduled,outcome,resolved_at
        excluded,,void,
        conflict,2024-03-20T12:00Z,yes,
        conflict,2024-03-20T12:00Z,no,
        no_schedule,,void,
        not_due,2999-01-01T00:00Z,yes,2024-01-01T00:00Z
        void,2024-03-20T12:00Z,cancelled,2024-01-01T00:00Z
        partial,2024-03-20T12:00Z,0.3,2024-01-01T00:00Z
        already_known,2024-03-20T12:00Z,yes,2024-03-19T12:00Z
        no_quote,2024-03-20T12:00Z,,
        no_price,2024-03-20T12:00Z,,
        stale,2024-03-20T12:00Z,,
        wide_spread,2024-03-20T12:00Z,,
        pending,2024-03-20T12:00Z,unresolved,
        scored,2024-03-20T12:00Z,yes,2024-03-19T12:00:01Z
        """,
    )
    quotes = """
        question,time,bid,ask
        no_quote,2024-03-19T12:00:00.000001Z,.4,.5
        no_price,2024-03-01T12:00Z,,.5
        stale,2024-03-18T11:59:59Z,.1,.9
        wide_spread,2024-03-19T12:00Z,.5,.4
        pending,2024-03-18T12:00Z,.4,.5
        scored,2024-03-19T12:00Z,.4,.5
        """
    tail = '[[exclusions]]\nwhere = { question = "excluded" }\nreason = "Because."'
    ledger = lab.run(
        quotes, top='horizons = ["1d"]\nprice = "mid"', source='questions = "questions.csv"', tail=tail
    ).ledger
    assert by_question(ledger, "status") == {status: status for status in STATUSES}
    assert set(ledger["forecaster"]) == {"m"}
    assert one(ledger, status="excluded")["reason"] == "Because."
    pair = one(ledger, status="scored")
    assert [pair[name] for name in ("p", "y", "spread", "age_hours", "file", "line")] == [
        0.45,
        1,
        0.1,
        0,
        "quotes.csv",
        7,
    ]


def test_last_reads_the_latest_trade_and_the_others_the_latest_book(lab):
    quotes = """
        question,time,last,bid,ask,volume,outcome
        a,2024-03-19T01:00Z,.30,.20,.25,5,1
        a,2024-03-19T02:00Z,.35,,,2.5,1
        a,2024-03-19T03:00Z,.90,.40,.46,0,1
        a,2024-03-19T13:00Z,.99,.98,.99,1000,1
        """
    picks = lab.picks(quotes, top='horizons = ["1d"]\nprice = ["last", "mid", "bid", "ask"]', source=NOON)
    assert picks.select("price_rule", "p", "age_hours", "volume").rows() == [
        ("last", 0.35, 10, 7.5),
        ("mid", 0.43, 9, 7.5),
        ("bid", 0.40, 9, 7.5),
        ("ask", 0.46, 9, 7.5),
    ]


def test_an_empty_side_is_missing_and_no_older_book_stands_in(lab):
    quotes = "question,time,bid,ask,outcome\na,2024-03-19T01:00Z,.2,.25,1\na,2024-03-19T02:00Z,0,.02,1\n"
    picks = lab.picks(quotes, top='horizons = ["1d"]\nprice = ["mid", "bid", "ask"]', source=NOON)
    assert picks.select("status", "p").rows() == [("no_price", None), ("no_price", None), ("scored", 0.02)]


@pytest.mark.parametrize("second_file", ["quotes.csv", "quotes2.csv"])
def test_two_prices_for_the_instant_picked_conflict(lab, second_file, monkeypatch):
    monkeypatch.setattr("oddsaudit.sources.grouping.LARGE_FILE", 0)
    header = "question,time,last,volume,outcome\n"
    first = "two,2024-03-19T02:00Z,.4,,1\nsame,2024-03-19T02:00Z,.4,3,1\nold,2024-03-19T01:00Z,.1,1,1\n"
    second = "two,2024-03-19T02:00Z,.5,1,1\nsame,2024-03-19T02:00Z,.4,3,1\nold,2024-03-19T01:00Z,.2,1,1\n"
    lab.write("quotes.csv", header + first)
    lab.write(
        second_file, header + (first if second_file == "quotes.csv" else "") + second + "old,2024-03-19T03:00Z,.3,1,1"
    )
    assert by_question(lab.picks(path="quotes*.csv", source=NOON), "status", "p", "volume") == {
        "two": ("conflict", None, 1),
        "same": ("scored", 0.4, 3),
        "old": ("scored", 0.3, 3),
    }


@pytest.mark.parametrize(("scheduled", "day_before"), [("2022-11-08", 7), ("2022-11-07", 6), ("2022-11-06", 5)])
def test_days_before_a_bare_date_are_calendar_days_across_a_clock_change(lab, scheduled, day_before):
    rows = [f"daily,2022-11-{day:02},0.{day},1" for day in range(1, 9)] + [f"gap,2022-11-{day_before - 1:02},.5,1"]
    rows += [f"older,2022-11-{day_before - 2:02},.5,1"]
    source = f'timezone = "America/New_York"\nset.scheduled = {scheduled}'
    picks = by_question(lab.picks("\n".join(["question,time,last,outcome", *rows]), source=source), "status", "p")
    assert picks == {"daily": ("scored", day_before / 10), "gap": ("scored", 0.5), "older": ("stale", 0.5)}


def test_hours_before_a_bare_date_are_refused(lab):
    with pytest.raises(AuditError, match=r"6h is under a day.*bare date"):
        lab.run("question,time,last\na,2024-01-01,.5\n", top='horizons = ["6h"]', source="set.scheduled = 2024-01-02")


@pytest.mark.parametrize(
    ("keys", "source", "status"),
    [("", "", "scored"), ('max_age = "2d"', "", "stale"), ('max_age = "2d"', 'max_age = "none"', "scored")],
)
def test_max_age_is_a_tenth_of_a_long_horizon_unless_set(lab, keys, source, status):
    quotes = "question,time,last,outcome\na,2024-02-16T12:00Z,.5,1\n"
    assert one(lab.picks(quotes, top=f'horizons = ["30d"]\n{keys}', source=f"{NOON}\n{source}"))["status"] == status


def test_horizons_after_opening_and_at_an_instant_wait_for_the_follow_up(lab):
    quotes = """
        question,opened,time,last,outcome,resolved_at
        a,2024-01-01T00:00Z,2024-01-07T12:00Z,.2,yes,2024-01-20T00:00Z
        a,2024-01-01T00:00Z,2024-01-10T00:00Z,.6,yes,2024-01-20T00:00Z
        """
    study = {"top": 'horizons = ["open+7d", "2024-01-10T06:00Z"]\nfollow_up = "30d"'}
    picks = lab.picks(quotes, **study).select("cutoff", "p", "status").rows()
    assert picks == [(at("2024-01-08T00:00"), 0.2, "scored"), (at("2024-01-10T06:00"), 0.6, "scored")]
    assert lab.picks(options={"as_of": "2024-02-08T00:00Z"}, **study)["status"].to_list() == ["scored", "not_due"]


def test_as_of_hides_what_was_not_known_and_does_not_move_latest(lab):
    quotes = """
        question,time,last,scheduled,outcome,resolved_at
        late,2024-03-19T00:00Z,.2,2024-03-20T00:00Z,yes,2024-04-20T00:00Z
        untimed,2024-03-19T00:00Z,.3,2024-03-20T00:00Z,no,
        ahead,2024-04-09T00:00Z,.4,2024-04-10T00:00Z,yes,
        """
    now = lab.run(quotes)
    then = lab.run(options={"as_of": "2024-04-01"})
    assert by_question(then.ledger, "status", "p", "y") == {
        "late": ("pending", 0.2, None),
        "untimed": ("scored", 0.3, 0),
        "ahead": ("not_due", None, None),
    }
    assert (lab.workspace / "reports/s/latest.duckdb").read_bytes() == now.database.read_bytes()


def test_overrides_correct_outcomes_and_schedules(lab):
    quotes = """
        question,time,last,scheduled,outcome,state
        a,2024-03-19T00:00Z,.2,2024-03-20T00:00Z,yes,GA
        a,2024-03-18T00:00Z,.2,2024-03-20T00:00Z,no,GA
        b,2024-03-19T00:00Z,.3,2924-03-20T00:00Z,yes,UT
        """
    tail = """
        [[overrides]]
        where = { state = "GA" }
        set = { outcome = "no" }
        reason = "Recount."
        [[overrides]]
        where = { question = ["b", "c"] }
        set = { scheduled = "2024-03-20T00:00Z" }
        reason = "Typo."
        [[exclusions]]
        where = { state = "Utah" }
        reason = "Misspelled."
        """
    results = lab.run(quotes, tail=tail)
    assert by_question(results.pairs, "y") == {"a": 0, "b": 1}
    assert "Misspelled" in one(results.notes, topic="unmatched")["text"]


def test_sources_share_questions_only_in_one_namespace(lab):
    lab.write("other.csv", "question,last\na,.9\n")
    quotes, other = "question,last,outcome\na,.6,yes\n", '[[sources]]\nname = "o"\npath = "other.csv"\n'
    apart = lab.run(quotes, top="", tail=other)
    assert (apart.ledger["status"].to_list(), len(apart.comparison)) == (["scored", "pending"], 0)
    together = lab.run(top="", tail=other + 'namespace = "m"')
    assert one(together.comparison)["brier_diff"] == pytest.approx(0.16 - 0.01)


def test_a_run_with_no_pair_says_where_the_rows_went(lab):
    with pytest.raises(AuditError, match=r"(?s)no pair.*1 no_schedule"):
        lab.run("question,time,last,outcome\na,2024-01-01,.5,1\n", top='horizons = ["1d"]\ncontrols.half = 0.5')
    assert not (lab.workspace / "reports").exists()


def test_a_run_that_only_lacks_time_publishes(lab):
    results = lab.run("question,time,last\na,2024-03-19T12:00Z,.5\n", source=NOON)
    assert (results.published, len(results.bias), one(results.ledger)["status"]) == (True, 0, "pending")


def test_every_horizon_is_refused_where_it_would_select_on_the_outcome(lab):
    quotes = "forecaster,question,time,last,outcome,resolved_at\n" + "".join(
        f"{name},a,2024-03-13T12:00Z,.5,1,2024-03-15T00:00Z\n" for name in "xy"
    )
    tail = '[[comparisons]]\nname = "c"\nforecasters = ["x", "y"]\nevery_horizon = true'
    with pytest.raises(AuditError, match="selects on the outcome"):
        lab.run(quotes, top='horizons = ["7d", "1d"]', source=NOON, tail=tail)


def test_past_twenty_forecasters_each_meets_only_the_controls_and_the_largest(lab):
    rows = [f"f{number:02},a,.5,1" for number in range(21)] + ["f07,b,.5,0"]
    table = lab.run("\n".join(["forecaster,question,last,outcome", *rows]), top="controls.half = 0.5").comparison
    assert len(table) == 20 + 21
    assert table.select(pl.any_horizontal(pl.col("forecaster_a", "forecaster_b").is_in(["f07", "half"])).all()).item()


SIDES = "question,event,last,outcome\na1,a,.60,1\na2,a,.45,0\nb1,b,.30,0\nb2,b,,1\n"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", {"a1": (0.6, None), "a2": (0.45, None), "b1": (0.3, None)}),
        ("fill_missing_side = true", {"a1": (0.6, None), "a2": (0.45, None), "b1": (0.3, None), "b2": (0.7, "filled")}),
        ("rescale_sides = true", {"a1": (0.571428571, "rescaled"), "a2": (0.428571429, "rescaled"), "b1": (0.3, None)}),
    ],
)
def test_sides_change_only_on_request_and_are_marked(lab, keys, expected):
    assert by_question(lab.run(SIDES, top=keys).pairs, "p", "adjustment") == expected


def test_a_ladder_is_not_rescaled(lab):
    with pytest.raises(AuditError, match="several YESes"):
        lab.run(SIDES.replace(".45,0", ".45,1"), top="rescale_sides = true")


def test_an_event_that_nobody_won_is_not_rescaled(lab):
    with pytest.raises(AuditError, match="several YESes or none"):
        lab.run(SIDES.replace(".60,1", ".60,0"), top="rescale_sides = true")


def test_a_side_with_no_row_at_all_is_filled_in(lab):
    lab.write("questions.csv", "question,event,outcome\nD,race,1\nR,race,0\n")
    picks = lab.picks(
        "forecaster,question,last\nf,R,.3\n", top="fill_missing_side = true", source='questions = "questions.csv"'
    )
    assert by_question(picks, "forecaster", "p", "status") == {"D": ("f", 0.7, "scored"), "R": ("f", 0.3, "scored")}


def test_doubts_about_a_bare_resolution_date_and_a_cluster_are_noted(lab):
    quotes = "question,event,time,last,outcome,resolved_at\n"
    quotes += "a,e,2024-03-19T11:00Z,.9,1,2024-03-19\nb,e,2024-03-19T11:00Z,.9,1,2024-03-20\n"
    notes = lab.run(quotes, top='horizons = ["1d"]\ncluster = "question"', source=NOON, options={"dry_run": True}).notes
    assert notes["topic"].to_list() == ["clustering", "unchecked"]
    assert notes["text"][1].startswith("For 1 pair, the outcome is dated only by the day")


@pytest.mark.parametrize(
    ("quotes", "study"),
    [
        ("outcome\na,2024-03-19T00:00Z,.5,yes\n", {"source": NOON + '\nquestions = "when.csv"'}),
        ("outcome,resolved_at\na,2024-03-19T00:00Z,.5,yes,\na,2024-03-21T00:00Z,.9,yes,2024-04-20\n", {}),
        (
            "outcome,resolved_at\na,2024-03-19T00:00Z,.5,yes,2024-04-20\n",
            {"tail": '[[overrides]]\nwhere.event = ""\nset.outcome = "no"\nreason = "Recount."'},
        ),
    ],
)
def test_as_of_hides_an_outcome_whose_time_stands_elsewhere(lab, quotes, study):
    lab.write("when.csv", "question,resolved_at\na,2024-04-20\n")
    study = {"source": NOON} | study
    assert (
        one(lab.picks("question,time,last," + quotes, options={"as_of": "2024-04-01"}, **study))["status"] == "pending"
    )
    later = one(lab.picks(options={"as_of": "2024-05-01"}, **study))
    assert (later["status"], later["reason"]) == ("scored", "Recount." if "tail" in study else None)


def test_a_question_with_no_schedule_does_not_make_the_others_due(lab):
    quotes = "question,time,last,scheduled,outcome\nearly,2024-03-19,.5,2999-01-01,1\nlost,2024-03-19,.5,,1\n"
    results = lab.run(quotes + "that_day,2024-03-19,.99,2024-03-19,1\n", top='horizons = ["2024-03-19"]')
    assert by_question(results.ledger, "status") == {"early": "not_due", "lost": "scored", "that_day": "already_known"}
    assert results.notes["text"].str.contains("favours YES").any()


def test_days_after_a_bare_opening_date_are_calendar_days(lab):
    quotes = "question,opened,time,last\na,2024-10-30,2024-11-05,.3\na,2024-10-30,2024-11-06,.6\n"
    assert one(lab.picks(quotes, top='horizons = ["open+7d"]', source='timezone = "America/New_York"'))["p"] == 0.6


def test_a_blank_event_never_joins_one_that_has_its_id(lab):
    picks = lab.picks("question,event,last\n1,2,.5\n2,,.5\n3,,.5\n", top="")
    assert picks["event"].n_unique() == 3


def test_an_as_of_in_the_future_makes_nothing_due(lab):
    quotes = "question,last,scheduled,outcome\na,.5,2900-01-01,1\n"
    assert one(lab.picks(quotes, top="", options={"as_of": "2999-01-01"}))["status"] == "not_due"


def test_an_excluded_event_does_not_stop_the_rescaling(lab):
    quotes = "question,event,probability,outcome\na1,a,0.6,1\na2,a,0.2,0\nb1,b,0.6,0\nb2,b,0.5,0\n"
    exclusion = '[[exclusions]]\nwhere = { event = "b" }\nreason = "A bad row."'
    picks = lab.picks(quotes, top="rescale_sides = true", tail=exclusion)
    assert by_question(picks.filter(status="scored"), "p") == {"a1": 0.75, "a2": 0.25}
