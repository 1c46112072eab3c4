"""A study's versions, and what moved between two of them, as frames."""

import os
from dataclasses import dataclass, field

import polars as pl

from oddsaudit.flows.showing import Shown
from oddsaudit.flows.studies import study_name
from oddsaudit.schemas.records import Changes
from oddsaudit.schemas.tables import SERIES
from oddsaudit.schemas.units import SIGN_CONVENTION
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workspace import Workspace

LABELS = dict.fromkeys(SERIES, pl.String)
FIGURES = {"n": pl.Int64, "bias_pp": pl.Float64, "brier": pl.Float64}


def versions_of(study: str | os.PathLike[str], workspace: str | os.PathLike[str] | None) -> Versions:
    return Versions(Workspace.at(workspace), study_name(study))


def list_versions(published: Versions) -> pl.DataFrame:
    """A row for each version and series with pairs, oldest first. A version with no pairs has one, with no figures."""
    published.find()
    latest, held, history = published.latest(), published.held(), published.history()
    pinned = published.pinned()
    entries = pl.DataFrame(
        [
            {"version": entry.version, "published_at": entry.time, "as_of": entry.as_of}
            | {
                "latest": entry.version == latest,
                "pinned": entry.version in pinned,
                "pruned": entry.version not in held,
                "partial": not entry.moves_latest,
            }
            for entry in published.first_entries()
        ],
        schema_overrides=history.select("published_at", "as_of").schema,
    )
    figures = history.drop("published_at", "as_of", "is_whole")
    return entries.join(figures, on="version", how="left", maintain_order="left_right")


@dataclass(frozen=True, repr=False)
class Diff(Shown):
    """What moved between two versions. The shares of a series' `causes` add up to its change."""

    changes: Changes
    questions: pl.DataFrame = field(repr=False)  # one row per changed pair and cause, with its share

    @property
    def before(self) -> str:
        return self.changes.before

    @property
    def after(self) -> str:
        return self.changes.after

    @property
    def other(self) -> list[str]:
        return self.changes.other

    @property
    def series(self) -> pl.DataFrame:
        """Each series whose pairs changed, with its figures before and after."""
        schema = LABELS | {f"{name}_{end}": kind for name, kind in FIGURES.items() for end in ("before", "after")}
        rows = [
            (one.forecaster, one.horizon, one.price_rule, *one.n, *one.bias_pp, *one.brier)
            for one in self.changes.series
        ]
        return pl.DataFrame(rows, schema=schema, orient="row")

    @property
    def causes(self) -> pl.DataFrame:
        schema = LABELS | {"cause": pl.String, "questions": pl.Int64, "bias_pp": pl.Float64, "brier": pl.Float64}
        rows = [dict(one) | dict(cause) for one in self.changes.series for cause in one.causes]
        return pl.DataFrame([{name: row[name] for name in schema} for row in rows], schema=schema)

    def parts(self) -> list[str | pl.DataFrame]:
        moved: list[str | pl.DataFrame] = [self.series, "The causes' shares:", self.causes, SIGN_CONVENTION]
        return [
            f"From {self.before} to {self.after}",
            *(moved if self.changes.series else ["No pair changed."]),
            *self.other,
        ]
