"""Scoring a cut of `pairs` or `ledger`: alone, or with all that its run knew."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from oddsaudit.flows.cut_columns import completed, typed
from oddsaudit.flows.restoring import QUESTION, compact_ledger, keys_of_cut, needed_columns, questions_of
from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import LEDGER, SERIES
from oddsaudit.sources.registry import validate_study
from oddsaudit.transforms import cells
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.sides import adjust_sides
from oddsaudit.transforms.statuses import PRICED, SCORED

if TYPE_CHECKING:
    from oddsaudit.flows.results import Results

COLUMN_OF_ROLE = {"probability": "p", "last": "p", "outcome": "y"}
CUT = Note(
    topic="cut",
    text="These figures are of a cut of a ledger. Pending outcomes weigh on its verdicts only where it has their rows.",
)


def with_roles(cut: pl.DataFrame, columns: dict[str, list[str]]) -> pl.DataFrame:
    """The cut with other columns in the places of the ledger's, as `probability="ask"` asks."""
    chosen = {}
    for role, names in columns.items():
        for name in {*names} - {*cut.columns}:
            raise AuditError(f"The cut has no column '{name}', which `{role}` names. {nearest(name, cut.columns)}")
        column = cut[names[0]] if len(names) == 1 else cells.compound([cut[name] for name in names])
        chosen[COLUMN_OF_ROLE.get(role, role)] = column
    return cut.with_columns(**chosen)


def ledger_of_cut(
    cut: pl.DataFrame, name: str, choices: dict[str, Any], source_keys: dict[str, Any], like: "Results | None"
) -> tuple[Study, Ledger, list[str]]:
    """The study that the cut amounts to, its ledger, and the files that it names. `choices` are a study's keys."""
    if "fill_missing_side" in choices:
        raise AuditError("A cut has no rows for the missing sides. Set fill_missing_side in the study, and run it.")
    cut, whole = typed(cut), None
    if like is not None:
        whole = completed(typed(like.ledger), name)
        cut = _with_the_runs(cut, whole)
    cut = completed(cut, name)
    keys = keys_of_cut(cut) if like is None else _keys_of_run(like, cut)
    keys["sources"] = [source | source_keys for source in keys["sources"]]
    added = choices.get("controls", {})
    study = validate_study({"name": "score"} | keys | choices | {"controls": keys["controls"] | added}, "score")
    cut = pl.concat([cut, *(_control_rows(cut, control, study.controls[control]) for control in added)])

    described = questions_of(cut, needed := needed_columns(study))
    if whole is not None:
        others = questions_of(whole, needed).join(described, on=QUESTION, how="anti")
        described = pl.concat([described, others], how="diagonal_relaxed").sort(QUESTION)
    ledger, files = compact_ledger(cut, described, study, like is None or "days" in like.notes["topic"])
    if choices.get("rescale_sides"):
        asked = study.model_copy(update={"fill_missing_side": False})
        ledger = replace(ledger, rows=adjust_sides(ledger.rows, ledger.questions, asked))
    return study, ledger, files


def _with_the_runs(cut: pl.DataFrame, whole: pl.DataFrame) -> pl.DataFrame:
    """The columns that the cut left out; and for each series that it has whole, the rows that were not scored."""
    if lacking := [name for name in LEDGER.key if name not in cut.columns]:
        raise AuditError(f"With `like`, a cut must keep the ledger's key. It lacks {', '.join(lacking)}.")
    left_out = [name for name in whole.columns if name not in cut.columns]
    cut = cut.join(whole.select(*LEDGER.key, *left_out), on=LEDGER.key, how="left")
    absent = whole.join(cut.select(LEDGER.key), on=LEDGER.key, how="anti")
    unscored = absent.filter(~SCORED.any().over(SERIES)).join(cut.select(SERIES), on=SERIES, how="semi")
    # Only a cut of `pairs` could not have kept them. They take its word on their questions.
    if not cut.select(SCORED.all()).item():
        return cut
    own = questions_of(completed(cut, ""), set()).drop("source")
    own = own.select(name for name in own.columns if name in cut.columns)
    changed = [name for name in own.columns if name not in QUESTION]
    known = unscored.drop(changed, strict=False).join(own, on=QUESTION)
    return pl.concat([cut, known, unscored.join(own, on=QUESTION, how="anti")], how="diagonal_relaxed")


def _keys_of_run(like: "Results", cut: pl.DataFrame) -> dict[str, Any]:
    """The run's choices, less the comparisons of forecasters that the cut lacks."""
    study, present = like.study, set(cut["forecaster"].unique())
    spent = {"sources", "calendar", "matches", "overrides", "notify", "publish_to"}
    keys = study.model_dump(exclude_defaults=True, exclude=spent)
    kept = {"name", "namespace", "covers_all_answers", "ordered", "sides", "columns", "credit", "timezone"}
    sources = [source.model_dump(include=kept) | {"path": "cut"} for source in study.sources]
    return keys | {
        "sources": sources,
        "controls": study.controls,
        "horizons": study.horizons or keys_of_cut(cut)["horizons"],
        "comparisons": [one.model_dump() for one in study.comparisons if present.issuperset(one.forecasters)],
    }


def _control_rows(cut: pl.DataFrame, name: str, value: float | str) -> pl.DataFrame:
    """A new control's row for each question, horizon and price rule that somebody priced."""
    if name in cut["forecaster"]:
        raise AuditError(f"controls: '{name}' is already in the cut. Call the new control something else.")
    rows = cut.filter(PRICED).unique([key for key in LEDGER.key if key != "forecaster"])
    rows = with_roles(rows, {"probability": [value]}) if isinstance(value, str) else rows.with_columns(p=float(value))
    unquoted = ("source", "file", "line", "quoted_at", "bid", "ask", "volume", "adjustment", "knew_result")
    blanks = [pl.lit(None, kind).alias(column) for column, kind in cut.schema.items() if column in unquoted]
    return rows.with_columns(*blanks, p=typed(rows.select("p"))["p"], forecaster=pl.lit(name)).drop_nulls("p")
