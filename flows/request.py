"""What a caller asks to be run, from the plain values that a command or a flow is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from oddsaudit.flows.scope import narrowed, plan_backfill
from oddsaudit.flows.studies import StudyFile, load_study
from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.records import Scope
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.units import DAY
from oddsaudit.sources.fetching import Fetchers, Fetching
from oddsaudit.transforms.times import moment, one_instant
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Request:
    file: StudyFile
    workspace: Workspace
    as_of: datetime | None = None
    offline: bool = False
    mirrors: Sequence[Path] = ()
    dry_run: bool = False
    dask: str | None = None  # a scheduler's address
    scope: Scope = field(default_factory=Scope)
    refetch: Sequence[str] = ()
    refetch_since: datetime | None = None

    def fetchers(self, workers: Workers) -> Fetchers:
        file, periods, notes = narrowed(self.file, self.scope)
        fetching = Fetching(
            self.workspace,
            file.folder,
            workers,
            self.mirrors,
            self.offline,
            self.as_of,
            periods,
            self.refetch,
            self.refetch_since,
        )
        return Fetchers(file.study, fetching, self.scope, notes)


def run_request(
    study: str,
    workspace: str | None = None,
    as_of: str | None = None,
    offline: bool = False,
    mirrors: Sequence[str] | None = None,
    dry_run: bool = False,
    dask: str | None = None,
    refetch: Sequence[str] | None = None,
    since: str | None = None,
) -> Request:
    when = None if as_of is None else moment(one_instant(as_of, Parsing(), "--as-of")[0])
    if when and when >= datetime.now(UTC):  # it hides nothing, and would make questions due that are not
        when = None
    folders = [Path(folder) for folder in mirrors or ()]
    request = Request(load_study(study), Workspace.at(workspace), when, offline, folders, dry_run, dask)
    return _refetching(request, refetch or (), since)


def _refetching(request: Request, sources: Sequence[str], since: str | None) -> Request:
    known = [source.name for source in request.file.study.sources]
    for name in set(sources) - set(known):
        raise AuditError(f"--refetch {name}: the study has no such source. {nearest(name, known)}")
    if since and not sources:
        raise AuditError("--since needs --refetch SOURCE.")
    if sources and request.offline:
        raise AuditError("Give either --refetch or --offline, not both.")
    if since is None:
        return replace(request, refetch=sources)
    instant, is_bare = one_instant(since, Parsing(), "--since")
    return replace(request, refetch=sources, refetch_since=moment(instant - (DAY - 1) * is_bare))


def backfill_request(
    study: str,
    cycles: Sequence[str | int] | None = None,
    start: str | None = None,
    end: str | None = None,
    workspace: str | None = None,
    offline: bool = False,
    mirrors: Sequence[str] | None = None,
    dry_run: bool = False,
    dask: str | None = None,
) -> Request:
    request = run_request(study, workspace, None, offline, mirrors, dry_run, dask)
    file, scope = plan_backfill(request.file, [str(cycle) for cycle in cycles or ()], start, end)
    return replace(request, file=file, scope=scope)
