"""Cycles and date ranges, and matching questions across venues."""

import polars as pl
import pytest
from pytest import approx
from support import by_question, one

import oddsaudit
from oddsaudit import AuditError
from oddsaudit.flows.reviewing import verify_version
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

RACES = "question,side,last,scheduled,outcome\na,D,.6,2018-11-06,1\nrunoff,D,.3,2021-01-05,1\nc,D,.8,2022-11-08,0\n"


def backfill(lab, **scope):
    return oddsaudit.backfill(lab.study_path, workspace=lab.workspace, **scope)


def test_a_part_of_the_cycles_does_not_move_latest(lab):
    lab.write("quotes.csv", RACES)
    lab.study(top='calendar = "us-general"')
    published = Versions(Workspace.at(lab.workspace), "s")
    part = backfill(lab, cycles=[2020, 2022])
    assert (by_question(part.pairs, "cycle"), published.latest()) == ({"runoff": "2020", "c": "2022"}, None)
    assert verify_version(published, part.version, Workers()) == []
    whole = backfill(lab, cycles=[2018, 2020, 2022])
    assert published.latest() == whole.version == lab.run().version
    spread = one(whole.bias_across_cycles)
    assert [spread[name] for name in ("cycles", "lowest_cycle", "lowest_bias_pp", "highest_bias_pp")] == [
        3,
        "2020",
        -70,
        80,
    ]


def test_dates_and_a_calendar_of_ones_own(lab):
    lab.write("quotes.csv", RACES)
    lab.study(top="")
    assert lab.json("backfill", "study.toml", "--from", "2018-11-07", "--to", "2022-11-08")["bias"][0]["n"] == 2
    lab.write("mine.toml", "early = { start = 2018-01-01, end = 2021-12-31 }")
    lab.study(top='calendar = "mine.toml"')
    assert backfill(lab, cycles="early").pairs["question"].to_list() == ["a", "runoff"]


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        ({"cycles": 2023}, "not in the study's `calendar`"),
        ({"cycles": 2010}, "None of the study's 3"),
        ({"start": "soon"}, "not a date"),
    ],
)
def test_a_scope_with_nothing_in_it_is_named(lab, scope, message):
    lab.write("quotes.csv", RACES)
    lab.study(top="")
    with pytest.raises(AuditError, match=message):
        backfill(lab, **scope)


def test_only_confirmed_matches_are_compared_and_opposites_are_turned(lab):
    lab.write(
        "quotes.csv",
        """
        question,title,scheduled,last,outcome
        =1,Will the Democrats win the Georgia Senate race?,2022-11-08,.4,yes
        2,Will inflation be above 5% in June?,2022-07-10,.7,yes
        3,Will it snow in Oslo?,2022-01-01,.5,yes
        4,Will Norway win the chess olympiad?,2022-08-09,.5,yes
        """,
    )
    lab.write(
        "other.csv",
        """
        question,title,scheduled,last,outcome
        x,Georgia Senate: Democratic win,2022-11-09,.5,yes
        y,June inflation below 5%,2022-07-11,.1,no
        z,Will it snow in Oslo?,2023-01-01,.5,no
        w,Norway wins chess olympiad,2022-08-09,.5,no
        """,
    )
    lab.study(top='matches = "matches.csv"', tail='[[sources]]\nname = "o"\npath = "other.csv"')
    proposed = pl.DataFrame(lab.json("match", "study.toml")["proposed"])
    assert sorted(proposed.select("question_a", "question_b", "opposite").rows()) == [
        ("2", "y", "yes"),
        ("4", "w", "no"),
        ("=1", "x", "no"),
    ]
    assert lab.run().comparison.is_empty()

    sheet = pl.read_csv(lab.folder / "matches.csv", infer_schema=False).with_columns(confirmed=pl.lit("Yes"))
    assert "'=1" in sheet["question_a"]
    sheet.write_csv(lab.folder / "matches.csv")
    assert lab.json("match", "study.toml")["proposed"] == []
    results = lab.run()
    # The venues settled the chess question differently, so it is left out.
    row = one(results.comparison)
    assert (row["n"], row["brier_a"], row["brier_b"]) == (2, approx((0.36 + 0.09) / 2), approx((0.25 + 0.01) / 2))
    assert one(results.comparison_bias, forecaster="o", weighting="equal")["bias_pp"] == approx(100 * (-0.5 - 0.1) / 2)
    (lab.folder / "matches.csv").unlink()
    assert verify_version(Versions(Workspace.at(lab.workspace), "s"), results.version, Workers()) == []

    sheet.with_columns(question_b=pl.lit("x")).write_csv(lab.folder / "matches.csv")
    with pytest.raises(AuditError, match="Confirm one match for each question"):
        lab.run()


@pytest.mark.parametrize(("mark", "ending"), [(",", "\n"), (";", "\r\n")])
def test_match_keeps_every_byte_that_a_person_saved(lab, mark, ending):
    for name, ids in {"quotes.csv": "12", "other.csv": "xy"}.items():
        lab.write(
            name,
            "question,title,scheduled,last\n"
            f"{ids[0]},Snow in Oslo,2022-01-01,.5\n{ids[1]},Rain in Rome,2022-06-01,.5\n",
        )
    lab.study(top='matches = "matches.csv"', tail='[[sources]]\nname = "o"\npath = "other.csv"')
    typed = (
        "Checked in May\n\nConfirmed,,namespace_a,question_a,namespace_b,question_b,opposite,Why\n"
        "yes,ask again,m,1,o,x,no,  same = rules"
    )
    saved = typed.replace(",", mark).replace("\n", ending).encode()
    sheet = lab.write("matches.csv", saved)
    assert len(lab.json("match", "study.toml")["proposed"]) == 1
    assert sheet.read_bytes() == saved + f"{ending},,m,2,o,y,no,{ending}".replace(",", mark).encode()
