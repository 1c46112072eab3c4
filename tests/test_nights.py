"""Health, bad files and `accumulate`, night by night."""

import gzip
import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
import typer
from night_support import FIRST_NIGHT, moved_clock
from support import one
from venue_servers import PredictIt

import oddsaudit
from oddsaudit.commands.summary import show_results
from oddsaudit.flows.pipeline import analyse, fetch_sources
from oddsaudit.flows.request import run_request
from oddsaudit.flows.reviewing import querying, verify_version
from oddsaudit.flows.steps import Steps
from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

DAY = timedelta(days=1)
HEADER = "question,scheduled,time,last\n"
FOLDER = "snaps/*"


@pytest.fixture
def clock():
    with moved_clock() as clock:
        yield clock


def snapshot(lab, name=None, when=None):
    when = when or datetime.now(UTC)
    return lab.write(f"snaps/{name or when.date()}.csv", f"{HEADER}q,2030-01-01,{when:%Y-%m-%dT%H}:00Z,0.65\n")


def night(lab, **options):
    """A run as far as its record, without the cost of a report. Returns source m's health, its rows, and the name."""
    request = run_request(str(lab.study_path), str(lab.workspace), **options)
    steps = Steps(request.workspace, request.file.study, Workers())
    with request.workspace.writing(), request.fetchers(steps.workers) as fetchers:
        fetch_sources(fetchers, steps)
        analysis = analyse(fetchers, steps)
        fetchers.record_night(analysis.version)
    health = analysis.provenance.health[0]
    assert fetchers.failures.get("m") == health.problem
    assert any(note.topic == "out_of_date" for note in analysis.notes) == bool(fetchers.failures)
    return health, analysis.counts["m"].stored, analysis.version


def problem(lab, **options):
    return night(lab, **options)[0].problem


def grown(lab, clock, nights=3, **study):
    lab.study(path=FOLDER, **study)
    for _ in range(nights):
        snapshot(lab)
        assert problem(lab) is None
        clock.shift(DAY)


def test_every_run_says_how_its_sources_stand(lab, capsys):
    quotes = "question,time,last\na,2024-03-19T02:00Z,0.4\na,2024-03-19T03:00Z,0.5\nb,2024-03-01T00:00Z,0.5\n"
    lab.write("q.csv", "question,scheduled,outcome\na,2024-03-20T12:00Z,1\nb,2999-01-01,\nc,,\nd,2024-01-01,\ne,,\n")
    first = lab.run(quotes, source='questions = "q.csv"')
    expected = {"source": "m", "kind": "table", "newest_quote": datetime(2024, 3, 19, 3, tzinfo=UTC)}
    expected |= {"rows_added": 3 + 5, "open_questions": 3, "priced_share": 1 / 3, "problem": None}
    assert one(first.sources) == expected

    lab.write("quotes.csv", quotes + "a,2024-03-20T01:00Z,0.9\n")  # after the cutoff
    assert one(lab.run(options={"dry_run": True}).sources)["rows_added"] == 1
    second = lab.run()
    assert (second.version, second.published) == (first.version, False)
    show_results(second, as_json=True)
    [said] = json.loads(capsys.readouterr().out)["sources"]
    assert (said["rows_added"], said["newest_quote"]) == (1, "2024-03-20T01:00:00+00:00")
    published = Versions(Workspace(lab.workspace), "s")
    assert one(oddsaudit.open("s", workspace=lab.workspace).sources) == expected
    assert verify_version(published, first.version, Workers()) == []

    with querying(published, first.version, "FROM quotes", Workers()) as connection:
        assert connection.sql("SELECT count(*) FROM quotes").fetchall() == [(4,)]  # published or not


def test_a_folder_that_stops_is_out_of_date_on_the_third_night_and_makes_one_version(lab, clock):
    grown(lab, clock)
    seen = []
    for _ in range(4):
        health, _, version = night(lab)
        seen.append((health.problem, version))
        clock.shift(DAY)
    assert [bool(said) for said, _ in seen] == [False, False, True, True]  # a weekend is no fault
    assert seen[2] == seen[3] and "have stopped. Its newest quote is of 2025-03-05 03:00 UTC" in seen[3][0]

    record = (lab.workspace / "nights/s/sources.json").read_bytes()
    assert problem(lab, offline=True) is None and problem(lab, as_of="2025-03-04") is None
    assert (lab.workspace / "nights/s/sources.json").read_bytes() == record
    snapshot(lab, "frozen", FIRST_NIGHT + DAY - timedelta(hours=1))  # a new file with nothing newer in it
    assert "have stopped" in problem(lab)
    lab.study(path=FOLDER, source='fresh_within = "none"')
    assert problem(lab) is None


def test_a_one_off_study_of_old_files_is_never_nagged(lab, clock):
    lab.study(path=FOLDER)
    for year in (2016, 2018, 2020, 2022):
        last = snapshot(lab, when=FIRST_NIGHT.replace(year=year))
        assert problem(lab) is None
        clock.shift(DAY)
    last.unlink()
    clock.shift(100 * DAY)
    assert problem(lab) is None


def test_fresh_within_is_a_sources_own_limit_and_no_part_of_a_versions_name(lab, clock):
    snapshot(lab, when=FIRST_NIGHT - timedelta(hours=7))
    lab.study(path=FOLDER)
    plain = night(lab)[2]
    lab.study(top='horizons = ["1d"]\nkeep = 3\nnotify = "${X}"', path=FOLDER, source='fresh_within = "8h"')
    assert night(lab)[2] == plain
    lab.study(path=FOLDER, source='fresh_within = "6h"')
    assert "of 2025-03-02 20:00 UTC, more than 6h ago" in problem(lab)


def test_a_frozen_poll_is_out_of_date_while_its_questions_are_open(lab, clock):
    contract = {"id": 10, "name": "Yes", "lastTradePrice": 0.6, "dateEnd": "2025-03-09T00:00:00"}
    with PredictIt() as venue:
        venue.feed = {"markets": [{"id": 1, "name": "?", "timeStamp": "2025-03-02T22:00:00", "contracts": [contract]}]}
        lab.study(path=None, source=venue.keys + 'questions = "known.csv"')
        lab.write("known.csv", "question,outcome\n10,\n")
        clock.shift(DAY)
        assert problem(lab) is None
        clock.shift(2 * DAY)
        assert "more than 2d ago, when it had open questions" in problem(lab)

        lab.write("known.csv", "question,outcome\n10,1\n")
        assert "more than 2d ago" in problem(lab)  # only a newer quote is a recovery

        # A poll cannot be made later, so a bad sheet of outcomes does not stop it.
        lab.write("known.csv", "")
        venue.feed["markets"][0]["timeStamp"] = "2025-03-05T22:00:00"
        health = night(lab)[0]
        assert health.problem.startswith("known.csv: it is empty") and health.newest_quote == FIRST_NIGHT + 3 * DAY
        lab.write("known.csv", "question,outcome\n10,\n")
        clock.shift(10 * DAY)
        assert problem(lab) is None  # the contract's day has passed


def test_lost_files_are_a_fault_until_they_are_kept_or_given_up(lab, clock):
    grown(lab, clock)
    first, second, third = sorted(lab.folder.glob(FOLDER))
    lab.write(f"snaps/{second.name}.gz", gzip.compress(second.read_bytes()))
    second.unlink()
    third.rename(third.with_name("renamed.csv"))
    assert problem(lab) is None
    first.unlink()
    health, rows, version = night(lab)
    assert "lost files, of which snaps/2025-03-03.csv was the first" in health.problem and rows == 2
    assert night(lab)[2] == version
    shutil.copytree(lab.workspace, lab.folder / "before")
    assert problem(lab, refetch=["m"]) is None and problem(lab) is None

    lab.workspace = lab.folder / "before"
    lab.study(path=FOLDER, source="accumulate = true")
    health, rows, _ = night(lab)
    assert (health.problem, rows) == (None, 3)


BAD = {
    "empty": ("new.csv", ""),
    "cut in its header": ("new.csv", "question,sched"),
    "cut in its last price": ("new.csv", f"{HEADER}r,2030-01-01,2025-03-06T00:00Z,0.6"),
    "half a gzip": ("new.csv.gz", gzip.compress(HEADER.encode() * 9)[:30]),
    "half a Parquet file": ("new.parquet", b"PAR1\0\0\0"),
    "being rewritten": ("2025-03-04.csv", HEADER),
}


def test_a_bad_file_holds_back_its_own_source_as_it_last_was(lab, clock):
    other = lab.write("other.csv", f"{HEADER}x,2030-01-01,2025-03-01,0.5\n")
    grown(lab, clock, tail='[[sources]]\nname = "other"\npath = "other.csv"')
    snapshot(lab)
    for fault, (name, content) in BAD.items():
        sound = {path: path.read_bytes() for path in lab.folder.glob(f"snaps/{name}")}
        bad = lab.write(f"snaps/{name}", content)
        health, rows, _ = night(lab)
        assert (health.problem or "").startswith(f"snaps/{name}: ") and rows == 3, fault
        bad.write_bytes(sound[bad]) if sound else bad.unlink()

    lab.write("snaps/new.csv", "")
    other.write_text(f"{HEADER}x,2030-01-01,2025-03-01,0.25\n")
    results = lab.run()
    assert dict(results.ledger.select("question", "source").rows()) == {"q": "m", "x": "other"}
    assert "snaps/new.csv cannot be read" in results.report.read_text()
    with pytest.raises(typer.Exit) as status:
        show_results(results, as_json=False)
    assert status.value.exit_code == 3

    with pytest.raises(AuditError, match="it is empty"):
        lab.picks(options={"workspace": lab.folder / "first-run"})
    study = lab.study_path.read_text()
    lab.write("study.toml", study.replace('name = "m"', 'name = "m"\nscale = 100'))
    with pytest.raises(AuditError, match="it is empty"):
        night(lab)
    lab.write("study.toml", study)
    (lab.folder / "snaps/new.csv").unlink()
    health, rows, _ = night(lab)
    assert (health.problem, health.rows_added, rows) == (None, 1, 4)


def test_a_file_that_changes_while_it_is_read_or_a_folder_that_is_gone(lab, clock, monkeypatch):
    grown(lab, clock, nights=1)
    growing, store = snapshot(lab), raw.store

    def store_while_written(*arguments):
        with growing.open("a") as file:
            file.write("q,2030-01-01,2025-03-04T04:00Z,0.5\n")
        return store(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(raw, "store", store_while_written)
        assert "changed while it was being read" in problem(lab)
    shutil.rmtree(lab.folder / "snaps")
    health, rows, _ = night(lab)
    assert "no file matches" in health.problem and rows == 1


def test_a_whole_file_with_no_last_line_break_is_taken_with_refetch(lab, clock):
    grown(lab, clock, nights=1)
    lab.write("snaps/new.csv", f"{HEADER}r,2030-01-01,2025-03-04T00:00Z,0.6")
    assert "--refetch 'm'" in problem(lab)
    assert problem(lab, refetch=["m"]) is None and night(lab)[1] == 2


def test_accumulate_keeps_what_was_rotated_out_even_beside_a_bad_file_and_without_the_record(lab, clock):
    grown(lab, clock, nights=2, source="accumulate = true")
    snapshot(lab)
    lab.write("snaps/bad.csv", "")
    lab.write("snaps/cut.csv", f"{HEADER}r,2030-01-01,2025-03-04T00:00Z,0.6")
    assert night(lab)[1] == 2
    shutil.rmtree(lab.folder / "snaps")
    for folder in ("nights", "cache", "lake"):
        shutil.rmtree(lab.workspace / folder)
    results = lab.run()
    assert (one(results.sources)["rows_added"], results.failed_sources) == (3, {})
    assert verify_version(Versions(Workspace(lab.workspace), "s"), results.version, Workers()) == []


def test_accumulate_keeps_an_overwritten_snapshot_but_not_a_corrected_outcome_or_a_files_earlier_start(lab, clock):
    lab.study(path="snaps/now.csv", source='accumulate = true\nquestions = "known.csv"')
    for outcome in (1, 0):
        now = snapshot(lab, "now")
        lab.write("known.csv", f"question,outcome\nq,{outcome}\n")
        night(lab)
        clock.shift(DAY)
    now.write_text(now.read_text() + "q,2030-01-01,2025-03-05T00:00Z,0.5\n")
    assert night(lab)[1] == 3 + 1
    snapshot(lab, "now")
    assert night(lab)[1] == 4 + 1


def test_a_damaged_record_starts_afresh(lab, clock, caplog):
    grown(lab, clock, nights=1)
    (lab.workspace / "nights/s/sources.json").write_text('{"sources": [')
    assert problem(lab) is None and "starts afresh" in caplog.text


@pytest.mark.parametrize(
    ("study", "said"),
    [
        ({"top": 'notify = "hunter2"'}, r"^notify\[1\] is not an Apprise URL(?!.*hunter2)"),
        ({"source": 'fresh_within = "10%"'}, "is a span"),
        (
            {"source": 'kind = "predictit"\nbase_url = "http://127.0.0.1:9"\naccumulate = true', "path": None},
            "for files",
        ),
    ],
)
def test_bad_keys_are_named(lab, study, said):
    with pytest.raises(AuditError, match=said):
        lab.picks(**study)
