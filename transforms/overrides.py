"""The study's overrides and exclusions, and the names by which a study calls a question's columns."""

from itertools import chain

import polars as pl

from oddsaudit.schemas.columns import OUTCOME
from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import QUESTION_TEXTS
from oddsaudit.transforms import cells
from oddsaudit.transforms.arrays import blank_columns
from oddsaudit.transforms.names import RESERVED, extra_name, plain
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.spelling import as_numbers, folded, one_spelling
from oddsaudit.transforms.times import one_instant

TEXT_COLUMNS = ("namespace", "question", *QUESTION_TEXTS)
IDS = ("namespace", "question", "event", "source")
SETTLED = ("outcome", "resolved_at")
ROW_COLUMNS = ("forecaster", "horizon", "price_rule", "source")


def extra_columns(questions: pl.DataFrame) -> list[str]:
    return [name for name in questions.columns if name not in RESERVED]


def columns_named(study: Study) -> set[str]:
    """Every column of the questions that the study refers to."""
    rules = [*study.overrides, *study.exclusions]
    controls = [value for value in study.controls.values() if isinstance(value, str)]
    names = [*chain(*study.splits or []), *study.bands, study.cluster, *controls]
    names += [name for rule in rules for name in rule.where]
    names += [name for override in study.overrides for name in override.set]
    return {extra_name(name) for name in names if plain(name) not in (*TEXT_COLUMNS, *ROW_COLUMNS)}


def column_called(name: str, study: Study, questions: pl.DataFrame, place: str, also: tuple[str, ...] = ()) -> str:
    """The column that a study means by a name: its own, or the one that a source's file uses for it."""
    known = [*TEXT_COLUMNS, *also, *extra_columns(questions)]
    tables = [table for source in study.sources for table in (source, *source.questions)]
    roles = [role for table in tables for role, names in table.columns.items() if [*map(plain, names)] == [plain(name)]]
    for candidate in (plain(name), extra_name(name), *roles):
        if candidate in known:
            return candidate
    raise AuditError(f"{place}: the questions have no column '{name}'. {nearest(name, known)}")


def matches(where: dict[str, list[str]]) -> pl.Expr:
    """An empty string matches a blank. Ids must match exactly, and other text in any case."""

    def holds(name: str, values: list[str]) -> pl.Expr:
        found, wanted = pl.col(name).cast(pl.String).fill_null(""), pl.lit(pl.Series([v.strip() for v in values]))
        return found.is_in(wanted.implode()) if name in IDS else folded(found).is_in(folded(wanted).implode())

    return pl.all_horizontal(holds(name, values) for name, values in where.items())


def with_one_spelling(rows: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Respell the columns whose values name segments."""
    labels = {"side", "category", "cycle", *(extra_name(name) for name in chain(*study.splits or []))}
    return rows.with_columns(one_spelling(rows[name]) for name in labels & {*rows.columns} - {*blank_columns(rows)})


def with_numbers(questions: pl.DataFrame, study: Study) -> pl.DataFrame:
    """The sources' own numeric columns as numbers, once the study's rules have read them as typed."""
    tables = [table for source in study.sources for table in (source, *source.questions)]
    ids = {extra_name(name) for table in tables for role in IDS for name in table.columns.get(role, [])}
    missing = [marker for table in tables for marker in table.missing]
    return questions.with_columns(
        as_numbers(questions[name], missing) for name in extra_columns(questions) if name not in ids
    )


def apply_overrides(
    questions: pl.DataFrame, resolutions: pl.DataFrame, study: Study
) -> tuple[pl.DataFrame, pl.DataFrame, list[int]]:
    """The corrected questions and resolutions, and how many questions each override matched, in the study's order."""
    matched = []
    for number, override in enumerate(study.overrides, 1):
        place = f"overrides[{number}]"
        where = {column_called(name, study, questions, place): values for name, values in override.where.items()}
        hit = questions.select(matches(where)).to_series()
        matched.append(int(hit.sum()))
        earlier = [pl.col("reason")] if number > 1 else []
        reasons = pl.concat_str(*earlier, pl.when(hit).then(pl.lit(override.reason)), separator=" ", ignore_nulls=True)
        questions = questions.with_columns(reason=reasons.replace("", None))
        for name, value in override.set.items():
            name = column_called(name, study, questions, place, ("scheduled", "opened", *SETTLED))
            # A time is read in the zone of the question's own source.
            for source in questions["source"].filter(hit).unique():
                rows = hit & (questions["source"] == source)
                settings = _settings(name, value, study.sources[source], f"{place}.set.{name}")
                if name in SETTLED:
                    blank = pl.DataFrame({ID: rows.arg_true()}).with_columns(outcome=pl.lit("pending", OUTCOME))
                    resolutions = pl.concat([resolutions, blank], how="diagonal")
                    resolutions = _set(resolutions, rows.gather(resolutions[ID]), settings)
                else:
                    questions = _set(questions, rows, settings)
    if study.overrides:
        questions = with_one_spelling(questions, study)
    return _with_events(questions), resolutions, matched


def _with_events(questions: pl.DataFrame) -> pl.DataFrame:
    """A question with no event is an event by itself, also where its id happens to be some event's name."""
    questions = questions.with_columns(has_event=pl.col("event").is_not_null())
    if not questions["event"].has_nulls():
        return questions
    is_taken = pl.col("question").is_in(questions["event"].drop_nulls().unique().implode())
    own = pl.when(is_taken).then(pl.col("question") + " (alone)").otherwise("question")
    return questions.with_columns(pl.col("event").fill_null(own))


def _set(frame: pl.DataFrame, rows: pl.Series, settings: dict[str, pl.Expr]) -> pl.DataFrame:
    return frame.with_columns(pl.when(rows).then(new).otherwise(name).alias(name) for name, new in settings.items())


def _settings(name: str, value: str, keys: Parsing, place: str) -> dict[str, pl.Expr]:
    if name in ("namespace", "question"):
        raise AuditError(f"{place}: an override cannot change an id. Use the source's `sql`.")
    if name == "outcome":
        outcome, payout = cells.outcomes(pl.Series([value or "unresolved"])).row(0)
        if outcome is None:
            raise AuditError(f"{place}: '{value}' is not an outcome. Write yes, no, void, a fraction or unresolved.")
        return {"outcome": pl.lit(outcome, OUTCOME), "payout": pl.lit(payout, pl.Int32)}
    if name not in ("scheduled", "opened", "resolved_at"):
        return {name: pl.lit(value.strip() or None, pl.String)}
    instant, bare = one_instant(value, keys, place) if value else (None, False)
    settings = {name: pl.lit(instant, pl.Int64)}
    if name == "scheduled":
        settings |= {
            "scheduled_zone": pl.lit(keys.timezone if bare else None, pl.String),
            "schedule_conflict": pl.lit(False),
            "schedule_seen_at": pl.lit(None, pl.Int64),
        }
    return settings
