"""`score`: one table, or a cut of a ledger, through the same rules and statistics. Nothing is stored."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from oddsaudit.flows.cut_columns import MEND, is_cut
from oddsaudit.flows.cuts import CUT, ledger_of_cut, with_roles
from oddsaudit.flows.forecasts import ledger_of_forecasts
from oddsaudit.flows.frames import as_polars
from oddsaudit.flows.results import Results
from oddsaudit.report.findings import findings_table
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note, Provenance
from oddsaudit.schemas.stages import REJECTS, empty
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import PERIODS
from oddsaudit.sources.registry import validate_study
from oddsaudit.sources.tables.mapping import LINE, Shape, tells_by_name
from oddsaudit.sources.tables.whole import whole_facts, whole_table
from oddsaudit.transforms.caveats import refuse_without_pairs
from oddsaudit.transforms.cells import ID_SEPARATOR
from oddsaudit.transforms.groups import Groups, group_questions
from oddsaudit.transforms.names import extra_name, plain
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.unstored import UnstoredTables

# The study's keys that need no lake. All others go to the source.
CHOICES = (
    *("title", "note", "event_noun", "horizons", "splits", "bands", "bins", "cluster", "controls", "comparisons"),
    *("rescale_sides", "fill_missing_side"),
)
MEANINGS = ("odds", "scale", "outcomes", "sides", "wide", "set", "missing")  # which a ledger's cells never need
INDEPENDENT = Note(
    topic="independence",
    text="No event column was given, so the intervals take the rows as independent, and a finding stays in doubt. "
    "If several share one real-world result, name that column with --event; if none do, say --independent.",
)


def score_table(table: Any, keys: dict[str, Any], like: Results | None = None) -> Results:
    """`table` is a Path or any library's table. `keys` are a table source's and the study's CHOICES."""
    file = str(table) if isinstance(table, Path) else "frame"
    name = Path(file).name.partition(".")[0] or "file"
    choices = {key: value for key, value in keys.items() if key in CHOICES}
    source = {"name": name, "path": file} | {key: value for key, value in keys.items() if key not in CHOICES}
    study = validate_study({"name": "score", "splits": [], "sources": [source]} | choices, "score")
    own = study.sources[0]
    if own.questions or own.url or own.kind != "table":
        raise AuditError("`score` reads one table. For `questions`, `url` or `kind`, write a study: `oddsaudit init`.")
    meanings = [key for key in MEANINGS if key in own.model_fields_set]

    def is_a_cut(header: list[str]) -> bool:
        return like is not None or is_cut(header, bool(own.columns.keys() & {"last", "outcome"} or meanings))

    if not isinstance(table, Path):
        table = as_polars(table, lambda header: [True] * len(header) if is_a_cut(header) else _are_read(header, study))
    rows = whole_table(table, file, Shape(own.parsing(), only=tuple(_columns_named(study))))
    now = Provenance(as_of=datetime.now(UTC), as_of_given=False, inputs=[])
    if is_a_cut(rows.frame.columns):
        for key in meanings:
            raise AuditError(f"A cut of a ledger takes no `{key}`. {MEND}")
        for line, reason in rows.unread.head(1).rows():
            raise AuditError(f"{file}, line {line}: {reason}. Mend that row, or export the cut again.")
        cut = with_roles(rows.frame.drop(LINE), own.columns)
        of_events = own.model_dump(include={"covers_all_answers", "ordered"}, exclude_unset=True)
        study, ledger, files = ledger_of_cut(cut, name, choices, of_events, like)
        groups, rejects = group_questions(ledger.questions, study), empty(REJECTS)
        is_ungrouped = groups.of_question["is_ungrouped"].any()
        notes = [CUT, *[INDEPENDENT] * is_ungrouped, *groups.notes(study)]
    else:
        if study.horizons:
            raise AuditError("`score` takes each row's price as it is. To pick prices at `horizons`, write a study.")
        study, extras = _with_extras(study, rows.frame.columns)
        own = study.sources[0]
        shape = Shape(own.parsing(), only=tuple(extras.values()), sides=own.side_names())
        facts, files = whole_facts(rows, file, shape), [file]
        del rows
        ledger, groups, notes = ledger_of_forecasts(facts, study, now.now)
        groups, rejects = _with_own_names(groups, extras), facts.rejects
        is_ungrouped = not ("event" in own.columns or own.sides or study.cluster != "event")
        notes = [*[INDEPENDENT] * is_ungrouped, *notes]
        del facts
    refuse_without_pairs(ledger, study)
    rejects = rejects.sort("line", "reason").select(
        source=pl.lit(own.name),
        file=pl.lit(file),
        line="line",
        reason=pl.col("reason").str.replace_many(
            ["`missing`", "`outcomes`"], ["`missing` (--missing)", "`outcomes` (--outcomes)"]
        ),
    )
    analysis = Analysis(study, now, ledger, groups, rejects, notes, files, {}, [], False)
    return Results(study, UnstoredTables(analysis, findings_table))


def _columns_named(study: Study) -> list[str]:
    controls = [value for value in study.controls.values() if isinstance(value, str)]
    cluster = [] if study.cluster in ("event", "question") else [study.cluster]
    return [*chain(*study.splits or []), *study.bands, *controls, *cluster]


def _are_read(header: list[str], study: Study) -> list[bool]:
    own = study.sources[0]
    wanted = {*map(plain, [*chain(*own.columns.values()), *_columns_named(study)])}
    if "winner" not in own.columns:
        wanted |= {name for role, name in (("last", "probability"), ("outcome", "outcome")) if role not in own.columns}
    # Where a name is wrong, the message lists them all.
    is_any = not wanted <= {*map(plain, header)} or bool(own.sql or own.sides or own.wide)
    return [is_any or plain(name) in wanted or tells_by_name(name) for name in header]


def _with_extras(study: Study, header: list[str]) -> tuple[Study, dict[str, str]]:
    """The study in the ledger's names for the table's columns; and those names, each with the one that was given.

    Under their own names, `side` and the like would mean roles, which `score` does not fill.
    """
    source, present = study.sources[0], {*map(plain, header)}
    roles, banded = source.columns.keys() | source.set.keys(), {*map(plain, study.bands)}
    built_in = {*PERIODS} if roles & {"scheduled", "resolved_at"} else set()
    built_in |= {"side"} if source.sides or "side" in roles else set()
    own = {name: extra_name(name) for name in _columns_named(study) if plain(name) not in built_in - present}
    # Prices and volumes differ between the forecasters of one question, so they are banded as a quote's.
    prices = {"p", "probability", *map(plain, source.columns.get("last", []) if not source.odds else [])}
    of_quotes = dict.fromkeys(banded & prices, "p") | dict.fromkeys(banded & {"volume"}, "volume")
    own |= {name: of_quotes[plain(name)] for name in own if plain(name) in of_quotes}
    if "volume" in banded - roles:
        source = source.model_copy(update={"columns": source.columns | {"volume": ["volume"]}})
    renamed = {
        "sources": [source],
        "bands": {own.get(name, name): asked for name, asked in study.bands.items()},
        "splits": [[own.get(name, name) for name in split] for split in study.splits or []],
        "cluster": study.cluster if study.cluster in ("event", "question") else own.get(study.cluster, study.cluster),
    }
    return study.model_copy(update=renamed), {
        extra: name for name, extra in own.items() if plain(name) not in of_quotes
    }


def _with_own_names(groups: Groups, extras: dict[str, str]) -> Groups:
    splits = groups.segments["split"].unique()
    named = {split: ID_SEPARATOR.join(extras.get(part, part) for part in split.split(ID_SEPARATOR)) for split in splits}
    return replace(groups, segments=groups.segments.with_columns(pl.col("split").replace(named))) if named else groups
