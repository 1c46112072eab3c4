"""What moved between two versions, from their databases alone."""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl

from oddsaudit.schemas.addresses import host_and_file
from oddsaudit.schemas.errors import CheckError
from oddsaudit.schemas.records import Cause, Changes, SeriesChange
from oddsaudit.schemas.tables import LEDGER, SERIES
from oddsaudit.schemas.units import QUESTION_TEXTS
from oddsaudit.transforms.causes import ADDED, REMOVED, RULE, attribute
from oddsaudit.transforms.display import question_name
from oddsaudit.transforms.questions import ID
from oddsaudit.warehouse.connections import fetch, quoted, sql
from oddsaudit.warehouse.database import attach

STATE = ("status", "p", "y", "outcome", "cutoff", "quoted_at", "spread", "adjustment")
FIGURES = ("n", "bias_pp", "brier")
EXAMPLES = 20
FEW = 50_000  # changed questions, whose rows are set apart before they are compared


@dataclass(frozen=True)
class Difference:
    changes: Changes
    questions: pl.DataFrame  # one row per changed pair and cause, with its share


@dataclass(frozen=True)
class _Side:
    """What one version's small tables say."""

    manifest: dict[str, str]
    figures: pl.DataFrame  # for every series in the ledger; n is 0 where it has no pairs
    columns: dict[str, str]  # with their types
    has_digests: bool  # release 0.1.0 stored none
    rejects: int
    halts: list[str]  # the notes that give each halting source's wait

    @classmethod
    def read(cls, connection: duckdb.DuckDBPyConnection, name: str) -> "_Side":
        series = fetch(connection, f"FROM {name}.status_counts").select(SERIES).unique(maintain_order=True)
        bias = fetch(connection, f"FROM {name}.bias").filter(weighting="equal").select(*SERIES, *FIGURES)
        return cls(
            dict(connection.execute(f"FROM {name}.manifest").fetchall()),
            series.join(bias, on=SERIES, how="left", maintain_order="left").with_columns(pl.col("n").fill_null(0)),
            {column: kind for column, kind, *_ in connection.execute(f"DESCRIBE {name}.ledger").fetchall()},
            "digests"
            in fetch(connection, "SELECT table_name FROM duckdb_tables() WHERE database_name = $1", name)["table_name"],
            fetch(connection, f"SELECT count(*) FROM {name}.rejects").item(),
            fetch(connection, f"FROM {name}.notes").filter(topic="halts")["text"].to_list(),
        )

    @property
    def study(self) -> dict[str, Any]:
        # Release 0.1.0 showed more of each URL, which is no change to the study.
        return tomllib.loads(
            re.sub(r"""https?://[^\s"'\\]+""", lambda url: host_and_file(url[0]), self.manifest["study_text"])
        )

    @property
    def hashes(self) -> set[str]:
        return {member["receipt"]["sha256"] for member in json.loads(self.manifest["inputs"])}


def compare_versions(connection: duckdb.DuckDBPyConnection, earlier: Path) -> Difference:
    """From an earlier version's database to the one that the connection has attached as `results`."""
    attach(connection, earlier, "earlier")
    try:
        old, new = _Side.read(connection, "earlier"), _Side.read(connection, "results")
        changed = _changed_rows(connection, old, new)
    finally:
        connection.execute("DETACH earlier")
    before, after = (
        side.figures.select(*SERIES, pl.col(FIGURES).name.suffix(suffix))
        for side, suffix in ((old, "_before"), (new, "_after"))
    )
    figures = after.join(before, on=SERIES, how="full", coalesce=True, maintain_order="left_right")
    keys = sorted(key for key in old.study | new.study if old.study.get(key) != new.study.get(key))
    questions = attribute(changed, figures, bool(keys) and old.hashes == new.hashes, old.halts != new.halts)
    changes = Changes(
        before=old.manifest["version"],
        after=new.manifest["version"],
        series=_series_changes(figures, questions, rules_changed=bool(keys)),
        other=_other_changes(changed, old, new, keys),
    )
    return Difference(changes, questions)


def _changed_rows(connection: duckdb.DuckDBPyConnection, old: _Side, new: _Side) -> pl.DataFrame:
    extras = [
        name for name, kind in new.columns.items() if old.columns.get(name) == kind and name not in LEDGER.columns
    ]
    description = f"hash({', '.join(map(quoted, (*QUESTION_TEXTS, *extras)))})"
    shared = old.figures.join(new.figures, on=SERIES).select(SERIES)
    connection.register("shared_series", shared.to_arrow())
    # A series that only one version has is described whole, not question by question.
    alike = len(shared) == len(old.figures) == len(new.figures)
    within = "" if alike else f"SEMI JOIN shared_series USING ({', '.join(SERIES)})" if len(shared) else "WHERE false"
    kind = "VIEW"
    has_digests = len(shared) and old.has_digests and new.has_digests
    if has_digests and (hashes := _changed_questions(connection)) is not None:
        # DuckDB applies a list of constants before the ledger's joins, and a subquery only after them.
        kind, within = "TABLE", f"{within} WHERE hash(question) IN ({hashes.cast(pl.String).str.join(',')[0] or 0})"
    for name, database in (("old_rows", "earlier"), ("new_rows", "results")):
        connection.execute(f"""
            CREATE OR REPLACE TEMP {kind} {name} AS
            SELECT {", ".join(LEDGER.key)}, title, side, {description} AS description,
                struct_pack({", ".join(STATE)}) AS state,
                hash({", ".join((*LEDGER.key, *STATE))}, description) AS fingerprint
            FROM {database}.ledger {within}
        """)
    return fetch(connection, sql("changed_rows")).with_columns(name=question_name())


def _changed_questions(connection: duckdb.DuckDBPyConnection) -> pl.Series | None:
    """A hash of the id of each question that differs in any way between the versions. None if they are not few."""
    digests = {name: fetch(connection, f"FROM {name}.stored.digests") for name in ("earlier", "results")}
    both = np.sort(np.concatenate([own["digest"].to_numpy() for own in digests.values()]))
    differs = both[1:] != both[:-1]
    unshared = pl.Series(both[np.append(True, differs) & np.append(differs, True)])
    if len(unshared) >= 2 * FEW:
        return None
    hashes = []
    for name, own in digests.items():
        connection.register("changed", own.filter(pl.col("digest").is_in(unshared.implode())).to_arrow())
        hashes.append(fetch(connection, f"SELECT hash(question) FROM {name}.questions SEMI JOIN changed USING ({ID})"))
    return pl.concat(hashes).to_series().unique()


def _series_changes(figures: pl.DataFrame, questions: pl.DataFrame, rules_changed: bool) -> list[SeriesChange]:
    shares = questions.group_by(*SERIES, "cause", maintain_order=True).agg(
        pl.when(pl.col("bias_pp", "brier").is_not_null().any()).then(pl.col("bias_pp", "brier").sum()),
        questions=pl.len(),
        examples=pl.col("name").head(EXAMPLES),
    )
    by_series, changes = shares.partition_by(SERIES, as_dict=True, include_key=False), []
    for row in figures.to_dicts():
        labels = {name: row[name] for name in SERIES}
        ends = {name: (row[f"{name}_before"], row[f"{name}_after"]) for name in FIGURES}
        causes = [Cause(**share) for share in by_series.get(tuple(labels.values()), shares.clear()).to_dicts()]
        n_before, n_after = ends.pop("n")
        if None in (n_before, n_after) and (count := n_before or n_after):
            cause = RULE if rules_changed else ADDED if n_after else REMOVED
            causes = [Cause(cause=cause, questions=count, bias_pp=None, brier=None, examples=[])]
        for name, (before, after) in ends.items() if n_before and n_after else ():
            if abs(sum(getattr(cause, name) for cause in causes) - (after - before)) > 1e-8:
                raise CheckError("the diff", f"its causes do not add up to the change in {name} of {labels}")
        if causes:
            changes.append(SeriesChange(**labels, **ends, n=(n_before or 0, n_after or 0), causes=causes))
    return changes


def _other_changes(changed: pl.DataFrame, old: _Side, new: _Side, keys: list[str]) -> list[str]:
    def named(rows: pl.DataFrame, what: str) -> str:
        names = rows.unique(["namespace", "question"])["name"].sort()
        listed = "; ".join(names.head(5)) + (f"; and {len(names) - 5:,} more" if len(names) > 5 else "")
        return f"{what} ({len(names):,}): {listed}" if len(names) else ""

    before, after = (pl.col(side).struct.field("status") for side in ("old", "new"))
    unscored = changed.filter(before.ne_missing(after), before.ne_missing("scored"), after.ne_missing("scored"))
    columns = sorted((old.columns.keys() ^ new.columns.keys()) - LEDGER.columns.keys())
    releases = [json.loads(side.manifest["software"])["oddsaudit"] for side in (old, new)]
    sentences = [
        f"The study changed: {', '.join(keys)}." * bool(keys),
        named(changed.filter("is_redescribed"), "Questions whose event, side, category or other description changed"),
        named(unscored, "Questions that came, went or changed status without being scored"),
        f"The wait before a halt changed. {' '.join(new.halts)}".strip() * (old.halts != new.halts),
        f"Columns came or went: {', '.join(columns)}." * bool(columns),
        f"Unreadable rows went from {old.rejects:,} to {new.rejects:,}." * (old.rejects != new.rejects),
        f"oddsaudit went from {releases[0]} to {releases[1]}." * (releases[0] != releases[1]),
    ]
    return [sentence for sentence in sentences if sentence]
