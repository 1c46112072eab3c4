"""Reading a batch of a table's columns by role, with the reason for each cell that cannot be read."""

from collections.abc import Callable, Sequence

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.mapping import FILE, LINE, Mapping
from oddsaudit.transforms import cells
from oddsaudit.transforms.names import plain
from oddsaudit.transforms.times import AmbiguousDateError, instants, one_instant

Reason = Callable[[pl.Series], pl.Expr]  # is handed the places of the bad rows


class RoleReader:
    def __init__(self, rows: pl.DataFrame, keys: Parsing, mapping: Mapping, names: Sequence[str]) -> None:
        self.rows, self.keys, self.mapping, self.names = rows, keys, mapping, names
        self.bad = self.no_row = pl.repeat(False, len(rows), eager=True)
        self.rejects: list[pl.DataFrame] = []

    def has(self, role: str) -> bool:
        return role in self.mapping.roles or role in self.mapping.constants

    def column(self, name: str) -> pl.Series:
        column = self.rows[name]
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            raise AuditError(f"{self.place(0)}: column '{plain(name)}' holds {column.dtype}. Convert it with `sql`.")
        return column

    def parts(self, role: str) -> list[pl.Series]:
        if role in self.mapping.constants:
            return [pl.repeat(self.mapping.constants[role], len(self.rows), eager=True).alias(role)]
        return [self.column(name) for name in self.mapping.roles[role]]

    def cells(self, role: str) -> pl.Series:
        parts = self.parts(role)
        return parts[0] if len(parts) == 1 else cells.compound(parts).alias(role)

    def place(self, row: int) -> str:
        if self.rows.is_empty():
            return self.names[0]
        line = self.rows[LINE][row]
        return self.names[int(self.rows[FILE][row])] + (f", line {line}" if line else "")

    def record(self, bad: pl.Series, reason: Reason, share_of_row: float = 1.0) -> None:
        """List the rows in `bad` among the rejects, unless they are already lost."""
        if bad.any() and not (places := (bad & ~self.bad).arg_true()).is_empty():
            origin = self.rows.select(file=FILE, line=LINE)[places]
            self.rejects.append(origin.with_columns(reason=reason(places), share_of_row=share_of_row))

    def reject(self, bad: pl.Series, reason: Reason) -> None:
        self.record(bad, reason)
        self.bad = self.bad | bad

    def unread(self, raw: pl.Series, read: pl.Series) -> pl.Series:
        """The cells that hold something, yet came back null."""
        if read.null_count() == raw.null_count():
            return self.no_row
        bad = read.is_null() & cells.is_filled(raw)
        return bad & ~cells.is_marker(raw, self.keys.missing) if self.keys.missing else bad

    def identifiers(self, role: str, repeat: bool = True) -> pl.Series:
        """Ids that seldom `repeat` stay text, as coding them would cost more than it saves."""
        tidy = cells.words if role == "forecaster" else cells.texts
        ids = cells.identifiers(self.cells(role), tidy) if repeat else tidy(self.cells(role))
        self.reject(ids.is_null(), lambda _: pl.lit(f"the {role} is blank"))
        return ids

    def times(self, role: str) -> pl.DataFrame:
        read, faults = self.times_and_faults(role)
        for bad, reason in faults:
            self.reject(bad, reason)
        return read

    def times_and_faults(self, role: str) -> tuple[pl.DataFrame, list[tuple[pl.Series, Reason]]]:
        if role in self.mapping.constants:
            instant, bare = one_instant(self.mapping.constants[role], self.keys, f"set.{role}")
            return pl.select(instant=pl.repeat(instant, len(self.rows), dtype=pl.Int64), bare=bare), []
        raw = self.cells(role)
        raw = raw.fill_nan(None) if raw.dtype.is_float() else raw
        try:
            read = instants(raw, self.keys, self.rows[FILE])
        except AmbiguousDateError as error:
            raise AuditError(f"{self.place(error.row)}: {cells.printable(error)}") from None
        if read["instant"].null_count() == raw.null_count():
            return read, []
        # What reads well in UTC failed only because the zone's clocks changed.
        in_utc = instants(raw, self.keys.model_copy(update={"timezone": "UTC"}), self.rows[FILE])["instant"]
        clocks_changed = (
            f"is repeated or skipped by daylight saving in {self.keys.timezone}: check `timezone`, "
            'or for a repeated hour set repeated_hour = "earliest" or "latest"'
        )
        return read, [
            (self.unread(raw, in_utc), because(raw, "is not a time: write it like 2024-11-05 or 2024-11-05T18:00:00Z")),
            (read["instant"].is_null() & in_utc.is_not_null(), because(raw, clocks_changed)),
        ]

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


def because(raw: pl.Series, why: str) -> Reason:
    """A reason that quotes the column and the cell."""
    column = cells.printable(plain(raw.name))
    return lambda places: pl.concat_str(pl.lit(f"{column} '"), pl.lit(cells.shown(raw[places])), pl.lit(f"' {why}"))
