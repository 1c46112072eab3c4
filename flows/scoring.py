"""`score`: one table through the same rules and statistics, in a workspace that is thrown away."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from oddsaudit.flows.collect import Collector, Fetching
from oddsaudit.flows.pipeline import LATE_MODULES, Results
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.preloading import preload
from oddsaudit.schemas.records import Note, Occasion
from oddsaudit.schemas.study import validate_study
from oddsaudit.transforms.caveats import refuse_without_pairs
from oddsaudit.transforms.ledger import SCORED
from oddsaudit.transforms.mapping import extra_name
from oddsaudit.transforms.publishing import published_rows
from oddsaudit.warehouse.analysis import analyse
from oddsaudit.warehouse.ingest import bundles_of, with_lake
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.workspace import Workspace

INDEPENDENT = Note(
    topic="independence",
    text="No event column was given, so the rows were taken as independent. If several share one real-world result, "
    "the intervals are too narrow: name that column with --event.",
)


def score_table(
    table: Path | pl.DataFrame, columns: dict[str, Any], by: Sequence[str], bins: Any, keys: dict[str, Any]
) -> Results:
    """`columns` maps roles to the table's columns; `keys` are further table keys, such as `scale`."""
    preload(*LATE_MODULES)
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

        workspace, steps = Workspace(Path(folder, "workspace")), Steps()
        inputs = Collector(workspace, root, Fetching(), steps).table(study.sources[0], study.sources[0].name)
        bundles = [replace(one, shape=replace(one.shape, only=tuple(by))) for one in bundles_of(study, inputs)]
        notes = [] if "event" in columns or keys.get("sides") else [INDEPENDENT]
        occasion = Occasion(as_of=datetime.now(UTC), as_of_given=False, inputs=inputs, notes=notes)
        analysis = with_lake(workspace, bundles, steps, lambda: analyse(workspace, study, occasion, bundles, steps))

    refuse_without_pairs(analysis.ledger, study)
    # With no times there is no cutoff, so no look-ahead to warn of.
    analysis = replace(analysis, notes=[note for note in analysis.notes if note.topic != "unchecked"])
    ledger = published_rows(analysis.ledger, analysis.ledger.rows, study, analysis.files)
    ledger = ledger.cast({pl.Enum: pl.String}).sort("line", maintain_order=True)
    tables = {name: frame for name, frame in analysis.tables().items() if name not in ("manifest", "history")}
    reasons = tables["rejects"]["reason"]
    tables["rejects"] = tables["rejects"].with_columns(
        reasons.str.replace_many(["`missing`", "`outcomes`"], ["`missing` (--missing)", "`outcomes` (--outcomes)"])
    )
    for name in ("bias_by_segment", "calibration_by_segment"):
        tables[name] = tables[name].with_columns(pl.col("split").replace(splits))
    return Results(study, tables | {"ledger": ledger, "pairs": ledger.filter(SCORED)})
