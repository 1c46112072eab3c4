"""A version's quotes and resolutions, whichever release built it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import duckdb
import polars as pl

from oddsaudit.flows.studies import outline_of, study_of
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts, Manifest
from oddsaudit.schemas.study import Study
from oddsaudit.sources.bundles import bundles_of
from oddsaudit.warehouse.drafts import is_of_this_release
from oddsaudit.warehouse.ingest import Bundle, fill_lake
from oddsaudit.warehouse.lake import DamagedPartError, Part, again_after_damage
from oddsaudit.warehouse.lake_views import add_lake_views
from oddsaudit.warehouse.nights import Nights
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace, log


class UnreadableInputsError(AuditError):
    """Another release built the version, its parts of the lake are gone, and this release cannot make them again."""


def add_version_views(
    connection: duckdb.DuckDBPyConnection,
    workspace: Workspace,
    manifest: Manifest,
    workers: Workers,
    questions: Sequence[str] | None = None,
) -> list[str]:
    """Returns the files that the views read."""
    if is_of_this_release(manifest):
        if questions is None:
            manifest = Nights(workspace, manifest.study).as_last_read(manifest)
        return _add_rebuilt_views(connection, workspace, manifest, workers, questions)
    # Another release may have read the same bytes otherwise, so its own parts come first.
    with suppress(AuditError, pl.exceptions.PolarsError):
        study = outline_of(manifest)
        if bundles := _bundles_as_stored(workspace, study, manifest):
            return add_lake_views(connection, workspace, study, bundles, questions)
    release = f"oddsaudit {manifest.software['oddsaudit']}"
    gone = f"The lake no longer has the inputs of version {manifest.version} as {release} read them"
    try:
        paths = _add_rebuilt_views(connection, workspace, manifest, workers, questions)
    except AuditError as error:
        raise UnreadableInputsError(
            f"{gone}, so its quotes and resolutions are left out. {release} shows them; this release says: {error}"
        ) from None
    log.warning("%s. Its quotes and resolutions are shown as this release reads them.", gone)
    return paths


def _bundles_as_stored(workspace: Workspace, study: Study, manifest: Manifest) -> list[Bundle]:
    """The version's bundles under the keys that it gave them; none unless the lake has parts that fit them all."""
    bundles, counts = bundles_of(study, manifest.inputs), dict.fromkeys(manifest.counts, Counts())
    if len(bundles) != len(manifest.parts):
        return []
    for bundle, key in zip(bundles, manifest.parts, strict=True):
        if (part := Part.find(workspace, key)) is None:
            return []
        counts[study.sources[bundle.source].name] += part.summary.counts
    stored = [replace(bundle, key=key) for bundle, key in zip(bundles, manifest.parts, strict=True)]
    # Withholding moves rows from stored to dropped after their part is written.
    moved = {"stored", "dropped"}
    pairs = ((counts[name], said) for name, said in manifest.counts.items())
    return stored if all(a.model_dump(exclude=moved) == b.model_dump(exclude=moved) for a, b in pairs) else []


def _add_rebuilt_views(
    connection: duckdb.DuckDBPyConnection,
    workspace: Workspace,
    manifest: Manifest,
    workers: Workers,
    questions: Sequence[str] | None,
) -> list[str]:
    """Only if parts must be rebuilt does this wait for the lock."""
    study = study_of(manifest)
    bundles = bundles_of(study, manifest.inputs)

    @again_after_damage
    def filled_views() -> list[str]:
        fill_lake(workspace, bundles, workers)
        return add_lake_views(connection, workspace, study, bundles, questions)

    if all(Part.find(workspace, bundle.key) for bundle in bundles):
        with suppress(DamagedPartError):
            return add_lake_views(connection, workspace, study, bundles, questions)
    with workspace.writing():
        return filled_views()
