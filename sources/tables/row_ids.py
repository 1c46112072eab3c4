"""Ids for `score`, where every row is a forecast and none is merged with another."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.tables.mapping import FORECASTERS, Shape, is_called
from oddsaudit.sources.tables.outcome_columns import SETTLED, WINNER
from oddsaudit.sources.tables.roles import RoleReader
from oddsaudit.transforms import cells
from oddsaudit.transforms.names import plain


def row_ids(
    reader: RoleReader, stated: pl.Series | None, said: dict[str, pl.Series], forecaster: pl.Series | None
) -> pl.Series:
    """The stated id where one question can hold all of its rows; else that id and the row's number."""
    count = len(reader.rows)
    if stated is None:
        # With leading zeros, so that their order as text is that of the rows
        first: int = 10 ** len(str(count)) + 1
        return pl.int_range(first, first + count, eager=True).cast(pl.String).str.slice(1)
    number = (pl.int_range(count, eager=True) + 1).cast(pl.String)
    rows = pl.DataFrame({**said, "question": stated}).with_columns(
        forecaster=pl.lit("") if forecaster is None else forecaster
    )
    # A row whose id no other has cannot disagree with anything, and comparing millions of such groups is slow.
    rows = rows.with_row_index("__row").filter(stated.is_duplicated())
    if "outcome" in said and "question" not in reader.keys.columns:
        _refuse_a_heading(reader, rows)
    varies = [pl.col(name).n_unique().over("question") > 1 for name in said if name not in (*SETTLED, WINNER)]
    repeats = pl.struct("question", "forecaster").is_duplicated().any().over("question")
    apart = stated.is_null().scatter(rows.filter(pl.any_horizontal(repeats, *varies))["__row"], True)
    numbered = pl.concat_str(stated, "row " + number, separator=cells.ID_SEPARATOR, ignore_nulls=True)
    ids = pl.select(pl.when(apart).then(numbered).otherwise(stated)).to_series()
    if apart.any() and "event" not in said:
        said["event"] = stated  # forecasts of one question are not independent
    return ids


def refuse_pooling(reader: RoleReader, shape: Shape) -> None:
    """Several forecasters' errors may cancel, so a column that seems to name them must be dealt with on purpose."""
    if reader.has("forecaster") or any(melt.forecaster for melt in reader.mapping.melts):
        return
    named = shape.named_columns()
    for column in reader.rows:
        if is_called(FORECASTERS, column.name) and plain(column.name) not in named and not column.dtype.is_nested():
            names = cells.folded(column).drop_nulls().unique()
            if len(names) > 1 and not cells.numbers(names).is_between(0, 1, "none").any():
                name = cells.printable(plain(column.name))
                raise AuditError(
                    f"{reader.names[0]}: column '{name}' seems to name {len(names):,} forecasters. To score each, set "
                    f'columns = {{ forecaster = "{name}" }}. To pool them, use set = {{ forecaster = "all" }}.'
                )


def with_rival_outcomes(described: pl.DataFrame, stated: pl.Series) -> pl.DataFrame:
    """A claim for each row, and for those that disagree with another row of their stated id, that row's claim too."""
    if "outcome" not in described.columns or not cells.has_repeats(stated):
        return described
    rows = described.with_columns(stated=stated).select("question", "stated", "outcome", "payout", "file", "line")
    claims = _decided(rows.select("outcome", "payout", question="stated")).unique()
    rivals = claims.filter(pl.col("question").is_duplicated()).rename({"question": "stated"})
    return pl.concat([described, rows.drop("outcome", "payout").join(rivals, on="stated")], how="diagonal")


def _decided(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("outcome") != "pending", pl.col("question").is_not_null())


def _refuse_a_heading(reader: RoleReader, rows: pl.DataFrame) -> None:
    """A column that is only called `question` may be a heading over several answers, and no id."""
    rows = _decided(rows.select("question", "forecaster", "outcome", row="__row"))
    split = rows.filter(pl.col("outcome").n_unique().over("question", "forecaster") > 1)
    for row, question in split.select("row", cells.shown(split["question"])).head(1).rows():
        raise AuditError(
            f"{reader.place(row)}: one forecaster's rows give question '{question}' different outcomes. If they are "
            'its several answers, name both columns, as in columns = { question = ["question", "answer"] }, or only '
            'columns = { event = "question" }. To set mistakes aside, use columns = { question = "question" }.'
        )
