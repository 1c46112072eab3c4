"""Turning a backfill's cycles or dates into the sources to read and the times to fetch."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta

from oddsaudit.flows.studies import StudyFile, load_calendar
from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.records import Note, Scope
from oddsaudit.schemas.study import Cycle
from oddsaudit.transforms.cycles import described, partial_note

DEFAULT_CALENDAR = "us-general"
EARLIEST, LATEST = date(1970, 1, 2), date(9000, 1, 1)


def plan_backfill(
    file: StudyFile, cycles: Sequence[str], start: str | date | None, end: str | date | None
) -> tuple[StudyFile, Scope]:
    """The scope, and the study with a calendar if it needs one."""
    scope = Scope(cycles=tuple(sorted(set(cycles))), start=_day(start, "--from"), end=_day(end, "--to"))
    if cycles and (start or end):
        raise AuditError("Give either --cycle or --from and --to, not both.")
    if scope.start and scope.end and scope.start > scope.end:
        raise AuditError(f"--from {scope.start} is after --to {scope.end}.")
    if not cycles:
        return file, scope
    calendar = file.study.calendar
    if not isinstance(calendar, dict):
        calendar = {name: Cycle(**days) for name, days in load_calendar(DEFAULT_CALENDAR, file.folder).items()}
    known = {*calendar, *(source.set["cycle"] for source in file.study.sources if "cycle" in source.set)}
    for cycle in set(cycles) - known:
        raise AuditError(f"--cycle {cycle} is not in the study's `calendar`. {nearest(cycle, sorted(known))}")
    return replace(file, study=file.study.model_copy(update={"calendar": calendar})), scope


def _day(text: str | date | None, option: str) -> date | None:
    try:
        return None if text is None else date.fromisoformat(str(text))
    except ValueError:
        raise AuditError(f"{option}: '{text}' is not a date. Write it like 2024-11-05.") from None


def narrowed(file: StudyFile, scope: Scope) -> tuple[StudyFile, list[tuple[datetime, datetime]], list[Note]]:
    """The study without the sources of other cycles, the times to ask venues for, and a note if that is not all."""
    study = file.study
    if scope == Scope():
        return file, [], []
    sources = [
        source for source in study.sources if not scope.cycles or source.set.get("cycle") in (None, *scope.cycles)
    ]
    if not sources:
        raise AuditError(f"No source of study '{study.name}' covers {described(scope)}.")
    calendar = study.calendar if isinstance(study.calendar, dict) else {}
    cycles = [calendar[name] for name in scope.cycles if name in calendar]
    days = [(cycle.start, cycle.end) for cycle in cycles] or [(scope.start or EARLIEST, scope.end or LATEST)]
    periods = [(_midnight(first), _midnight(min(last, LATEST)) + timedelta(days=1)) for first, last in days]
    asks_a_venue = any(source.is_live for source in sources)
    notes = [partial_note(scope)] if asks_a_venue or len(sources) < len(study.sources) else []
    return replace(file, study=study.model_copy(update={"sources": sources})), periods, notes


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
