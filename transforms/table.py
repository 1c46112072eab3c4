"""The parser of table sources: a batch of rows becomes quotes, questions, resolutions and rejects."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.stages import QUESTIONS, REJECTS, RESOLUTIONS, Facts, empty, filled_out
from oddsaudit.schemas.units import NO_TIME, PRICES, QUESTION_TEXTS
from oddsaudit.transforms import cells
from oddsaudit.transforms.mapping import FILE, LINE, Mapping, Melt, Shape, map_columns, plain
from oddsaudit.transforms.times import AmbiguousDateError, instants, one_instant

SETTLED = ("outcome", "payout", "resolved_at")
NOT_AN_OUTCOME = "is not an outcome: write yes, no, true, false, 1, 0, void, cancelled, a fraction or unresolved"
NOT_A_VOLUME = 'is not a volume from 0 to 1e12; where its mark could mean either, set decimal = "." or ","'


def parse_table(rows: pl.DataFrame, shape: Shape, names: Sequence[str], first_row: int = 0) -> Facts:
    """Parse rows that carry FILE, a place in `names`, and LINE."""
    try:
        mapping = map_columns([name for name in rows.columns if name not in (FILE, LINE)], shape)
    except AuditError as error:
        raise AuditError(f"{names[rows[FILE][0] if len(rows) else 0]}: {error}") from None
    reader = _Reader(rows, shape.keys, mapping, names)
    if shape.only is None:
        question = reader.identifiers("question")
    else:
        question = (pl.int_range(len(rows), eager=True) + first_row + 1).cast(pl.String).cast(pl.Categorical)
    described = _descriptions(reader, question)
    quotes = _quotes(reader, question) if shape.has_quotes else []

    good = ~reader.bad
    described = described.filter(good)
    kept = [frame.filter(good & ~bad) for frame, bad in quotes]
    made = len(rows) * max(len(quotes), 1)
    stored = sum(map(len, kept)) if quotes else len(described)
    counts = Counts(added=made - len(rows), rejected=made - stored)
    if not quotes:
        distinct = described.drop("file", "line").n_unique() if described["question"].is_duplicated().any() else stored
        counts += Counts(stored=distinct, duplicates=stored - distinct)
    rejects = pl.concat([empty(REJECTS).with_columns(share_of_row=pl.lit(1.0)), *reader.rejects])
    return Facts(
        pl.concat(kept, how="diagonal") if kept else pl.DataFrame(),
        # A bare list of ids adds nothing to the index of the quotes.
        _questions(described) if described.width > 3 or not quotes else empty(QUESTIONS),
        _resolutions(described),
        rejects.drop("share_of_row"),
        counts,
        rejects["share_of_row"],
        frozenset(mapping.roles),
    )


class _Reader:
    """Reads columns by role, and keeps the reason for each row that it cannot read."""

    def __init__(self, rows: pl.DataFrame, keys: Parsing, mapping: Mapping, names: Sequence[str]) -> None:
        self.rows, self.keys, self.mapping, self.names = rows, keys, mapping, names
        self.bad = pl.repeat(False, len(rows), eager=True)
        self.rejects: list[pl.DataFrame] = []

    def has(self, role: str) -> bool:
        return role in self.mapping.roles or role in self.mapping.constants

    def column(self, name: str) -> pl.Series:
        column = self.rows[name]
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            raise AuditError(f"{self.place(0)}: column '{plain(name)}' holds {column.dtype}. Convert it with `sql`.")
        return column

    def cells(self, role: str) -> pl.Series:
        if role in self.mapping.constants:
            return pl.repeat(self.mapping.constants[role], len(self.rows), eager=True).alias(role)
        columns = [self.column(name) for name in self.mapping.roles[role]]
        return columns[0] if len(columns) == 1 else cells.compound(columns).alias(role)

    def place(self, row: int) -> str:
        if self.rows.is_empty():
            return self.names[0]
        line = self.rows[LINE][row]
        return self.names[int(self.rows[FILE][row])] + (f", line {line}" if line else "")

    def reject(self, bad: pl.Series, reason: Callable[[pl.Series], pl.Expr], whole_row: bool = True) -> pl.Series:
        """Record the rows in `bad` that have no reason yet. `reason` is handed their places."""
        places = (bad & ~self.bad).arg_true()
        if not places.is_empty():
            origin = self.rows.select(file=FILE, line=LINE)[places]
            share = 1.0 if whole_row else 1 / len(self.mapping.melts)
            self.rejects.append(origin.with_columns(reason=reason(places), share_of_row=share))
            if whole_row:
                self.bad = self.bad | bad
        return bad

    def reject_unread(self, raw: pl.Series, read: pl.Series, why: str, whole_row: bool = True) -> pl.Series:
        """Reject the cells that hold something, yet came back null."""
        if read.null_count() == raw.null_count():
            return pl.repeat(False, len(raw), eager=True)
        bad = read.is_null() & cells.is_filled(raw)
        if self.keys.missing:
            bad = bad & ~cells.is_marker(raw, self.keys.missing)

        def reason(places: pl.Series) -> pl.Expr:
            shown = raw[places].cast(pl.String).str.strip_chars().str.head(60)
            return pl.concat_str(pl.lit(f"{plain(raw.name)} '"), pl.lit(shown), pl.lit(f"' {why}"))

        return self.reject(bad, reason, whole_row)

    def identifiers(self, role: str) -> pl.Series:
        ids = cells.identifiers(self.cells(role))
        self.reject(ids.is_null(), lambda _: pl.lit(f"the {role} is blank"))
        return ids

    def times(self, role: str, raw: pl.Series | None = None) -> pl.DataFrame:
        if role in self.mapping.constants:
            instant, bare = one_instant(self.mapping.constants[role], self.keys, f"set.{role}")
            return pl.select(instant=pl.repeat(instant, len(self.rows), dtype=pl.Int64), bare=bare)
        raw = self.cells(role) if raw is None else raw
        raw = raw.fill_nan(None) if raw.dtype.is_float() else raw
        try:
            read = instants(raw, self.keys, self.rows[FILE])
        except AmbiguousDateError as error:
            raise AuditError(f"{self.place(error.row)}: {error}") from None
        if read["instant"].null_count() > raw.null_count():
            # What reads well in UTC failed only because the zone's clocks changed.
            in_utc = instants(raw, self.keys.model_copy(update={"timezone": "UTC"}), self.rows[FILE])["instant"]
            self.reject_unread(raw, in_utc, "is not a time: write it like 2024-11-05 or 2024-11-05T18:00:00Z")
            self.reject_unread(
                raw,
                read["instant"],
                f"is repeated or skipped by daylight saving in {self.keys.timezone}: check `timezone`, "
                'or for a repeated hour set repeated_hour = "earliest" or "latest"',
            )
        return read

    def decimal_marks(self, prices: list[pl.Series], volumes: pl.Series) -> pl.Series:
        """The study's decimal mark, or the one that each file's prices or unambiguous volumes show."""

        def shows(mark: str, other: str) -> pl.Expr:
            in_prices = [column.cast(pl.String).str.contains(mark, literal=True) for column in prices]
            plainly = rf"[{mark}](\d\d?|\d{{4,}})\s*$|(^\s*0|\d{{4}})[{mark}]|[{other}]\d{{3}}[.,]"
            return pl.when(pl.any_horizontal(*in_prices, volumes.str.contains(plainly)).any().over(FILE)).then(
                pl.lit(mark)
            )

        marks = pl.coalesce(pl.lit(self.keys.decimal, pl.String), shows(",", "."), shows(".", ","))
        return self.rows.select(FILE).with_columns(mark=marks)["mark"]

    def prices(self, raw: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The prices, and which cells were bad. In a wide table a bad cell costs only its own forecaster."""
        values = cells.numbers(raw, self.keys.scale)
        if self.keys.missing:
            values = values.set(cells.is_marker(raw, self.keys.missing), None)
        units = cells.billionths(values)
        if self.keys.scale >= 100 or units.null_count() > values.null_count():
            self._refuse_another_scale(raw, values)
        why = f"is not a price from 0 to {self.keys.scale:g}; if it marks a blank, list it under `missing`"
        return units, self.reject_unread(raw, units, why, whole_row=not self.mapping.melts)

    def _refuse_another_scale(self, raw: pl.Series, values: pl.Series) -> None:
        """Each file's column is judged by itself. On the wrong scale, its 1s or its fractions would pass for prices."""
        scale, value = self.keys.scale, pl.col("value") * self.keys.scale
        column = self.rows.select(FILE).with_columns(value=values).with_row_index("row")
        fraction, percentage = value.is_between(0, 1, "none"), value.is_between(1, 100, "right")
        if scale == 1:
            suspects = column.filter(percentage, (percentage.sum() > fraction.sum()).over(FILE))
            mend = "most of that column is above 1. If it runs from 0 to 100, set scale = 100 (`score`: --scale 100)."
        else:
            suspects = column.filter(fraction, (value.max() <= 1).over(FILE) & (scale >= 100))
            suspects = suspects.filter(~raw[suspects["row"]].cast(pl.String).str.contains("[%¢$€£]"))
            mend = (
                f"none of that column is above 1, though scale = {scale:g}. Give fractions a source with no `scale` "
                "(a spreadsheet's percent cell holds one), or if they are longshots, divide them with `sql`."
            )
        for row in suspects["row"].head(1):
            raise AuditError(f"{self.place(row)}: {plain(raw.name)} is {raw[row]}, and {mend}")


def _descriptions(reader: _Reader, question: pl.Series) -> pl.DataFrame:
    """What each row says of its question."""
    said = {role: cells.texts(reader.cells(role)) for role in QUESTION_TEXTS if reader.has(role)}
    for name, column in reader.mapping.extras.items():
        raw = reader.rows[column]
        if not raw.dtype.is_nested() and raw.dtype not in (pl.Binary, pl.Duration):
            said[name] = cells.texts(raw)
    if reader.has("scheduled"):
        scheduled = reader.times("scheduled")
        said["scheduled"] = scheduled["instant"]
        said["scheduled_zone"] = scheduled.select(pl.when("bare").then(pl.lit(reader.keys.timezone))).to_series()
    for role in ("opened", "resolved_at"):
        if reader.has(role):
            said[role] = reader.times(role)["instant"]
    if reader.has("outcome"):
        raw = reader.cells("outcome")
        said |= cells.outcomes(raw).to_dict()
        reader.reject_unread(raw, said["outcome"], NOT_AN_OUTCOME)
    return pl.DataFrame({"question": question, **said, "file": reader.rows[FILE], "line": reader.rows[LINE]})


def _quotes(reader: _Reader, question: pl.Series) -> list[tuple[pl.DataFrame, pl.Series]]:
    """A frame of quotes and its bad rows, for the table or for each price column of a wide one."""
    shared = pl.DataFrame({"question": question, "file": reader.rows[FILE], "line": reader.rows[LINE]})
    time = reader.times("time")["instant"] if reader.has("time") else None
    shared = shared.with_columns(time=pl.lit(NO_TIME, pl.Int64) if time is None else time.fill_null(NO_TIME))
    if reader.has("forecaster") and not reader.mapping.melts:
        shared = shared.with_columns(forecaster=reader.identifiers("forecaster"))

    shared = shared.with_columns(**_trade_marks(reader))

    label = pl.lit("given") if time is None and not reader.has("horizon") else None
    if reader.has("horizon"):
        label = pl.lit(
            cells.texts(reader.cells("horizon"))
            .str.replace(r"^(\d+)\s*D$", "${1}d")
            .str.replace(r"^(\d+)\s*H$", "${1}h")
        )
        if time is not None and "horizon" not in {*reader.keys.columns, *reader.keys.set}:
            label = pl.when(time.is_null()).then(label)

    quotes = []
    for melt in reader.mapping.melts or [Melt("", None, {})]:
        raw = {role: reader.column(name) for role, name in melt.columns.items()}
        raw = {
            role: reader.cells(role) for role in (("volume",) if raw else (*PRICES, "volume")) if reader.has(role)
        } | raw
        frame, bad = _priced(reader, shared, raw)
        if melt.forecaster:
            frame = frame.with_columns(forecaster=pl.lit(melt.forecaster, pl.Categorical))
        if (own_label := pl.lit(melt.label) if melt.label else label) is not None:
            frame = frame.with_columns(label=own_label.cast(pl.Categorical))
        adrift = (pl.col("time") == NO_TIME) & pl.any_horizontal(pl.col(raw.keys() & set(PRICES)).is_not_null())
        adrift = adrift & pl.col("label").is_null() if own_label is not None else adrift
        if time is None or time.has_nulls():
            reader.reject(frame.select(adrift).to_series(), lambda _: pl.lit("it has a price but no time or horizon"))
        quotes.append((frame, bad))
    return quotes


def _trade_marks(reader: _Reader) -> dict[str, pl.Series]:
    """What orders the rows of one instant, and what tells two fills that look alike apart."""
    marks, mapping = {}, reader.mapping
    if reader.has("sequence"):
        raw = reader.cells("sequence")
        order = instants(raw, reader.keys)["instant"] if raw.dtype.is_temporal() else cells.ranks(raw)
        if order.null_count() > raw.null_count():
            order = order.fill_null(reader.times("sequence", raw.set(order.is_not_null(), None))["instant"])
        marks["sequence"] = order
    if reader.has("trade_id"):
        ids = cells.texts(reader.cells("trade_id"))
        marks["trade_id"] = cells.fingerprints(ids.to_frame()).set(ids.is_null(), None)
    if reader.has("volume") or any("volume" in melt.columns for melt in mapping.melts):
        # A tape's `side` is often the taker's, so it differs from fill to fill.
        read = {name for role, names in mapping.roles.items() if role not in ("side", "note") for name in names}
        read |= {name for melt in mapping.melts for name in melt.columns.values()}
        if (others := reader.rows.drop(FILE, LINE, *read)).width:
            marks["other_cells"] = cells.fingerprints(others)
    return marks


def _priced(reader: _Reader, shared: pl.DataFrame, raw: dict[str, pl.Series]) -> tuple[pl.DataFrame, pl.Series]:
    bad = pl.repeat(False, len(shared), eager=True)
    read = {}
    for role, column in raw.items():
        if role == "volume":
            read[role] = cells.volumes(
                column, partial(reader.decimal_marks, [raw[name] for name in PRICES if name in raw], column)
            )
            reader.reject_unread(column, read[role], NOT_A_VOLUME)
        else:
            read[role], unread = reader.prices(column)
            bad = bad | unread
    return shared.with_columns(**read), bad


def _questions(described: pl.DataFrame) -> pl.DataFrame:
    """At most two rows a question, however many quotes it has: each text's least and greatest value."""
    frame = described.drop(SETTLED, strict=False)
    times = [name for name in ("scheduled", "scheduled_zone", "opened") if name in frame.columns]
    words = [name for name in frame.columns if name not in ("question", "file", "line", *times)]
    if frame["question"].n_unique() < len(frame):
        groups, origin, texts = frame.lazy().group_by("question", *times), pl.col("file", "line"), pl.col(words)
        ends = [groups.agg(origin.first(), texts.min()), groups.agg(origin.first(), texts.max())]
        frame = pl.concat(ends).unique(["question", *times, *words]).collect()
    return frame.cast({"question": pl.String})


def _resolutions(described: pl.DataFrame) -> pl.DataFrame:
    """Each distinct claim about an outcome. In a table, a blank or `unresolved` claims nothing."""
    frame = described.select("question", "file", "line", *(name for name in SETTLED if name in described.columns))
    if frame.width == 3:
        return empty(RESOLUTIONS)
    frame = filled_out(frame.cast({"question": pl.String}), RESOLUTIONS).with_columns(
        pl.col("outcome").fill_null("pending")
    )
    claims = frame.filter((pl.col("outcome") != "pending") | pl.col("resolved_at").is_not_null())
    return claims.unique(["question", *SETTLED], keep="first")
