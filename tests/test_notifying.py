"""`notify`, heard by a webhook on loopback."""

import logging
from datetime import date, timedelta

import pytest
from night_support import TOKEN, webhook

from oddsaudit.flows.notifying import as_text
from oddsaudit.schemas.errors import AuditError

HEADER = "question,title,time,last,scheduled,outcome\n"
ROW = "a,@everyone <!here> [x](y),2024-03-19T02:00Z,0.4,2024-03-20T12:00Z,{}\n"


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


def titles(hook):
    return [title for title, _ in hook.news()]


def test_each_thing_is_told_once_and_no_address_is_stored(lab, hook, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("HOOK", hook.url)
    lab.study(top='horizons = ["1d"]\nnotify = "${HOOK}"')
    for options in ({"dry_run": True}, {"offline": True}, {}, {}):
        with pytest.raises(AuditError):
            lab.run("", options=options)
        assert hook.news() == [] or options == {}
    lab.run(HEADER + ROW.format(1))
    assert hook.news() == []

    hook.status = 500
    assert lab.run("").failed_sources
    assert "notify[1] did not take the message" in caplog.text
    hook.status = 200
    for expected in (["a source is out of date"], []):
        lab.run("")
        assert titles(hook) == expected

    lab.run(HEADER + ROW.format(""))  # withdrawn, and then decided the other way
    assert titles(hook) == ["a source has recovered"]
    lab.run(HEADER + ROW.format(0))
    [(title, text)] = hook.news()
    assert title == "an outcome was reversed" and "@everyone" not in text and "<!here>" not in text
    assert text.replace("\u200b", "") == "m 'a' (@everyone <!here> [x](y)) was yes, and is now no."
    lab.run()
    assert hook.news() == []
    stored = b"".join(path.read_bytes() for path in lab.workspace.rglob("*") if path.is_file())
    assert TOKEN.encode() not in stored and TOKEN not in caplog.text


def test_a_failure_is_told_once_for_each_cause_also_to_an_address_that_is_mended_later(lab, hook, caplog):
    def fail(quotes, second):
        with pytest.raises(AuditError):
            lab.run(quotes, top=f'horizons = ["1d"]\nnotify = ["{hook.url}", "{second}"]')
        return hook.news()

    [(title, text)] = fail("", "nosuch://hunter2")
    assert title == "the run failed" and text.startswith("quotes.csv: it is empty")
    assert "notify[2] is not a URL that Apprise knows" in caplog.text and "hunter2" not in caplog.text
    assert fail("", "${UNSET_HOOK}") == [] and "UNSET_HOOK is not set" in caplog.text
    assert fail("", f"{hook.url}2") == [(title, text)]
    assert len(fail("question,cost\na,1\n", f"{hook.url}2")) == 2


def test_a_study_that_cannot_be_loaded_is_told_of(lab, hook):
    lab.study(top=f'notify = "{hook.url}"\nhorizns = "1d"')
    with pytest.raises(AuditError):
        lab.run()
    [(_, text)] = hook.news()
    assert "unknown key 'horizns'" in text


def test_an_alarm_that_goes_off_and_on_again_is_told_once(lab, hook):
    def quotes(outcome):
        days = [date(2023, 1, 1) + timedelta(days=3 * n) for n in range(60)]
        return HEADER + "".join(f"q{day},,{day - timedelta(1)}T00:00Z,0.8,{day}T12:00Z,{outcome}\n" for day in days)

    lab.study(top=f'horizons = ["1d"]\nnotify = "{hook.url}"', source="prices_are_forecasts = true")
    heard = [(lab.run(quotes(outcome)).monitor["alarm"].item(), titles(hook)) for outcome in (0, "", 0)]
    assert heard == [(True, ["the monitor's alarm is on"]), (False, []), (True, [])]


def test_a_failed_copy_is_told_and_tried_again_on_a_night_with_nothing_new(lab, hook):
    blocker = lab.write("out", "a file where the folder should be")
    top = f'horizons = ["1d"]\nnotify = "{hook.url}"\npublish_to = "out/site"'
    assert lab.run(HEADER + ROW.format(1), top=top).failed_copies and titles(hook) == ["a copy failed"]
    blocker.unlink()
    results = lab.run()
    assert (results.published, list(results.failed_copies), titles(hook)) == (False, [], ["copying works again"])
    assert (lab.folder / "out/site/latest.html").read_bytes() == results.report.read_bytes()


def test_plain_words_are_left_alone():
    assert as_text("p < 0.5 @ noon [sic] (twice)") == "p < 0.5 @ noon [sic] (twice)"
