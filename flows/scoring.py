"""`score`: one table through the same rules and statistics, in a workspace that is thrown away."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from oddsaudit.flows.results import Results
from oddsaudit.flows.steps import Steps
from oddsaudit.report.findings import findings_table
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note, Provenance
from oddsaudit.sources.archiver import FileArchiver
from oddsaudit.sources.bundles import bundles_of
from oddsaudit.sources.registry import validate_study
from oddsaudit.transforms.caveats import refuse_without_pairs
from oddsaudit.transforms.names import extra_name
from oddsaudit.transforms.statuses import SCORED
from oddsaudit.warehouse.catalog import open_lake
from oddsaudit.warehouse.ingest import fill_lake
from oddsaudit.warehouse.ledger_view import published_rows
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

INDEPENDENT = Note(
    topic="independence",
    text="No event column was given, so the intervals take the rows as independent, and a finding stays in doubt. "
    "If several share one real-world result, name that column with --event; if none do, say --independent.",
)


def score_table(
    table: Path | pl.DataFrame,
    columns: dict[str, Any],
    by: Sequence[str],
    bins: Any,
    keys: dict[str, Any],
    independent: bool = False,
) -> Results:
    """`columns` maps roles to the table's columns; `keys` are further table keys, such as `scale`."""
    with TemporaryDirectory(prefix="oddsaudit-") as folder:
        if isinstance(table, pl.DataFrame):
            table.write_parquet(Path(folder, "frame.parquet"), compression="uncompressed")
            path, root = "frame.parquet", Path(folder)
        elif table.is_file():
            path, root = str(table), Path.cwd()
        else:
            raise AuditError(f"There is no file {table}.")
        # Under their own names, `side` and the like would mean roles, which `score` does not fill.
        splits = {extra_name(name): name for name in by}
        source = {"name": Path(path).name.partition(".")[0] or "file", "path": path, "columns": columns, **keys}
        study = validate_study({"name": "score", "sources": [source], "splits": list(splits), "bins": bins}, "score")
        study = study.model_copy(update={"cluster": "question"}) if independent else study

        workspace, workers = Workspace(Path(folder, "workspace")), Workers()
        inputs = FileArchiver(workspace, root, workers).table(study.sources[0], study.sources[0].name)
        bundles = bundles_of(study, inputs, only=tuple(by))
        fill_lake(workspace, bundles, workers)
        notes = [] if "event" in columns or keys.get("sides") or independent else [INDEPENDENT]
        provenance = Provenance(as_of=datetime.now(UTC), as_of_given=False, inputs=inputs, notes=notes)
        lake, steps = open_lake(workspace, study, provenance, bundles), Steps(workspace, study, workers)
        analysis = steps.apply_rules(lake, steps.select_horizons(lake))

    refuse_without_pairs(analysis.ledger, study)
    # With no times there is no cutoff, so no look-ahead to warn of.
    analysis = replace(analysis, notes=[note for note in analysis.notes if note.topic != "unchecked"])
    ledger = published_rows(analysis.ledger, analysis.ledger.rows, study, analysis.files)
    ledger = ledger.cast({pl.Enum: pl.String}).sort("line", maintain_order=True)
    tables = {
        name: frame for name, frame in analysis.tables(findings_table).items() if name not in ("manifest", "history")
    }
    reasons = tables["rejects"]["reason"]
    tables["rejects"] = tables["rejects"].with_columns(
        reasons.str.replace_many(["`missing`", "`outcomes`"], ["`missing` (--missing)", "`outcomes` (--outcomes)"])
    )
    for name in ("bias_by_segment", "calibration_by_segment", "findings"):
        tables[name] = tables[name].with_columns(pl.col("split").replace(splits))
    return Results(study, tables | {"ledger": ledger, "pairs": ledger.filter(SCORED)})
