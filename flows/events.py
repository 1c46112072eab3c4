"""What a night has to tell, given what has been told before. Each thing is told once."""

import hashlib
import io
import re
from collections.abc import Iterator

import polars as pl

from oddsaudit.flows.results import Results
from oddsaudit.schemas.records import Record
from oddsaudit.schemas.tables import SERIES
from oddsaudit.warehouse.nights import Nights

OUTCOMES = "outcomes.parquet"
QUESTION = ["namespace", "question"]
MOST_REVERSALS = 20  # in one message


class Event(Record):
    name: str  # in Prefect, after "oddsaudit."
    title: str
    text: str
    source: str | None = None


class Unsent(Record):
    event: Event
    places: list[int]  # in `notify`, so that a mended address gets what the broken one missed


class Told(Record):
    version: str | None = None  # the last whose outcomes and monitor were looked at
    failure: str | None = None  # a hash of the cause, while runs fail
    bad_sources: list[str] = []
    cannot_copy: bool = False
    alarms: list[str] = []  # by forecaster. None is ever taken off: an alarm can go off and on as outcomes come in.
    unsent: list[Unsent] = []


def failure_events(told: Told, cause: str) -> tuple[Told, list[Event]]:
    """A cause that differs only in its numbers is the same one."""
    failure = hashlib.sha256(re.sub(r"[0-9a-f]{8,}|[\d,]+", "", cause).encode()).hexdigest()[:16]
    events = [Event(name="run.failed", title="the run failed", text=cause)] * (failure != told.failure)
    return told.model_copy(update={"failure": failure}), events


def night_events(told: Told, results: Results) -> tuple[Told, list[Event]]:
    """All but the reversals."""
    events, alarms = list(_source_events(told, results)), list(told.alarms)
    if results.failed_copies and not told.cannot_copy:
        events.append(Event(name="copy.failed", title="a copy failed", text="\n".join(results.failed_copies)))
    if told.cannot_copy and not results.failed_copies:
        events.append(Event(name="copy.recovered", title="copying works again", text="Every copy is up to date."))
    for row in results.monitor.filter("alarm").to_dicts() if results.version != told.version else []:
        if row["forecaster"] not in alarms:
            alarms.append(row["forecaster"])
            forecaster, horizon, price_rule = (row[name] for name in SERIES)
            text = (
                f"'{forecaster}' prices YES {row['leaning'].replace('_', ' ')} at horizon {horizon} ({price_rule}). "
                f"Betting against it turned 1 into {row['wealth']:,.0f} in {row['betting_days']:,} betting days."
            )
            events.append(Event(name="monitor.alarm", title="the monitor's alarm is on", text=text))
    now = Told(
        version=results.version,
        bad_sources=list(results.failed_sources),
        cannot_copy=bool(results.failed_copies),
        alarms=alarms,
        unsent=told.unsent,
    )
    return now, events


def _source_events(told: Told, results: Results) -> Iterator[Event]:
    for name in (source.name for source in results.study.sources):
        problem = results.failed_sources.get(name)
        if problem and name not in told.bad_sources:
            text = f"Source '{name}' is out of date. {problem}"
            yield Event(name="source.out-of-date", title="a source is out of date", text=text, source=name)
        if not problem and name in told.bad_sources:
            text = f"Source '{name}' is up to date again."
            yield Event(name="source.recovered", title="a source has recovered", text=text, source=name)


def reversal_events(nights: Nights, questions: pl.DataFrame) -> tuple[bytes, list[Event]]:
    """Each question's last outcome, to store, and the outcomes that differ from those stored.

    One that was withdrawn is remembered, so a reversal is seen also across a pending night.
    """
    outcome = pl.when("outcome_conflict").then(pl.lit("disputed")).otherwise(pl.col("outcome").cast(pl.String))
    now = questions.select(pl.col(QUESTION).cast(pl.String), "title", outcome=outcome)
    now = now.filter(pl.col("outcome") != "pending")
    stored = nights.workspace.read_cached(nights.path(OUTCOMES))
    before = pl.read_parquet(stored) if stored else now.drop("title").clear()
    both = now.join(before.rename({"outcome": "was"}), on=QUESTION, how="full", coalesce=True)
    changed = both.filter(pl.col("outcome") != pl.col("was")).sort(QUESTION)
    both.select(*QUESTION, pl.coalesce("outcome", "was")).write_parquet(content := io.BytesIO(), compression="lz4")
    lines = [
        f"{row['namespace']} '{row['question']}'{f' ({title[:200]})' if (title := row['title']) else ''} "
        f"was {row['was']}, and is now {row['outcome']}."
        for row in changed.head(MOST_REVERSALS).to_dicts()
    ]
    if len(changed) > MOST_REVERSALS:
        lines.append(f"And {len(changed) - MOST_REVERSALS:,} more: `oddsaudit diff` lists them.")
    text = "\n".join(" ".join(line.split()) for line in lines)
    return content.getvalue(), [Event(name="outcome.reversed", title="an outcome was reversed", text=text)] * bool(text)
