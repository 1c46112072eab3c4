"""Reading cells as instants, in integer microseconds. A cell that cannot be read comes back null."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import polars as pl
import pyarrow as pa

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.stages import LATEST_TIME
from oddsaudit.schemas.units import DAY, HOUR, MINUTE

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND = MINUTE // 60

SPELLED = (
    r"(?i)^(?<day>.+?)(?:(?:T|,?\s+(?:at\s+)?)(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?<offset>Z|UTC|GMT|(?<hours>[+-](?:0\d|1[0-4])):?(?<minutes>[0-5]\d)?)?)?$"
)
# chrono reads any number of digits as %Y, so each format is tried only on text of its own shape.
DAY_FORMATS = {
    r"^\d{4} \d\d? \d\d?$": "%Y %m %d",
    r"^(19|20)\d{6}$": "%Y%m%d",
    r"^\d\d? [a-z]+ \d{4}$": "%d %B %Y",
    r"^\d\d? [a-z]+ \d\d$": "%d %B %y",
    r"^[a-z]+ \d\d? \d{4}$": "%B %d %Y",
}
NUMERIC_DATE = r"\b\d\d?[-/. ]+\d\d?[-/. ]+(\d\d|\d{4})([\sT,]|$)"
YEAR_FIRST_FORMATS = {r"^\d\d \d\d? \d\d?$": "%y %m %d", r"^\d\d [a-z]+ \d\d?$": "%y %B %d"}
YEAR_FORMATS = {r"^\d\d? \d\d? \d{4}$": "%Y", r"^\d\d? \d\d? \d\d$": "%y"}


class AmbiguousDateError(AuditError):
    """The parts of a date could be in another order. `row` is the place of a cell that shows it."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def moment(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=micros)


def instants(cells: pl.Series, keys: Parsing, files: pl.Series | None = None) -> pl.DataFrame:
    """`instant`, and `bare` for a date with no clock, which stands for the end of that day.

    Whether the day comes first is decided for each of `files` apart.
    """
    if isinstance(cells.dtype, pl.Datetime):
        ticks = cells.to_physical()
        # Nanoseconds round up: a quote just after a cutoff must stay after it.
        ticks = -(-ticks // 1000) if cells.dtype.time_unit == "ns" else cells.dt.cast_time_unit("us").to_physical()
        read = pl.select(instant=ticks if cells.dtype.time_zone else _localised(pl.lit(ticks), keys), bare=False)
    elif cells.dtype == pl.Date:
        read = pl.select(instant=end_of_day(pl.lit(cells), keys.timezone), bare=True)
    elif cells.dtype.is_numeric() and not cells.is_between(1e7, 1e8).any():
        read = pl.select(instant=_from_epoch(cells), bare=False)
    else:
        read = _from_text(cells.cast(pl.String).str.strip_chars().replace("", None), keys, files)
    return read.with_columns(pl.when(pl.col("instant").is_between(-LATEST_TIME, LATEST_TIME)).then("instant"))


def one_instant(text: str, keys: Parsing, place: str) -> tuple[int, bool]:
    """A time that a user typed outside any table, and whether it was a bare date."""
    instant, bare = instants(pl.Series([text]), keys).row(0)
    if instant is None:
        raise AuditError(f"{place}: '{text}' is not a time. Write it like 2024-11-05 or 2024-11-05T18:00Z.")
    return instant, bare


def end_of_day(day: pl.Expr, zone: str) -> pl.Expr:
    last_tick = day.cast(pl.Date).cast(pl.Int64) * DAY + (DAY - 1)
    return from_wall_clock(last_tick, zone)


def is_bare_date(instant: pl.Expr) -> pl.Expr:
    """A bare date is stored as the last microsecond of its day, which no clock gives in practice."""
    return instant % MINUTE == MINUTE - 1


def wall_clock(instant: pl.Expr, zone: str) -> pl.Expr:
    """What a clock in the zone shows, in microseconds."""
    return instant.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None).to_physical()


def from_wall_clock(shown: pl.Expr, zone: str) -> pl.Expr:
    """The last instant at which a clock in the zone shows this; an hour before, where it never does."""

    def at(ticks: pl.Expr) -> pl.Expr:
        return ticks.cast(pl.Datetime("us")).dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")

    return pl.coalesce(at(shown), at(shown - HOUR)).to_physical()


def _localised(shown: pl.Expr, keys: Parsing) -> pl.Expr:
    local = shown.cast(pl.Datetime("us"))
    zoned = local.dt.replace_time_zone(keys.timezone, ambiguous=keys.repeated_hour or "null", non_existent="null")
    return zoned.to_physical()


def _from_epoch(numbers: pl.Series) -> pl.Expr:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970. From 1973 to 5138 their sizes never overlap."""
    size = pl.lit(numbers)

    def times(factor: int) -> pl.Expr:
        return (
            (size * factor).ceil() if numbers.dtype.is_float() else size.cast(pl.Int64, strict=False) * factor
        ).cast(pl.Int64, strict=False)

    return (
        pl.when(size >= 1e17).then(-(-times(1) // 1000))
        .when(size >= 1e14).then(times(1))
        .when(size >= 1e11).then(times(1000))
        .when(size >= 1e8).then(times(SECOND))
    )  # fmt: skip


def _from_iso(cells: pl.Series) -> pl.Series | None:
    """What machines write, which Arrow reads ten times as fast, but only if every cell is a time of the same kind."""
    if cells.str.contains(":", literal=True).all():
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                cells.drop_nulls().head(1).to_arrow().cast(pa.timestamp("ns", zone))
                return pl.Series(cells.to_arrow().cast(pa.timestamp("ns", zone)))
    return None


def _from_text(cells: pl.Series, keys: Parsing, files: pl.Series | None) -> pl.DataFrame:
    if (whole := _from_iso(cells)) is not None:
        return instants(whole, keys)
    rows = pl.DataFrame({"cell": cells, "file": 0 if files is None else files}).with_row_index("row")
    distinct = _from_spellings(rows.drop_nulls().unique(["file", "cell"], keep="first"), keys)
    return rows.join(distinct, on=["file", "cell"], how="left", maintain_order="left").select("instant", "bare")


def _from_spellings(cells: pl.DataFrame, keys: Parsing) -> pl.DataFrame:
    parts = cells.with_columns(pl.col("cell").str.extract_groups(SPELLED).struct.unnest())
    parts = parts.with_columns(pl.col("hour", "minute", "hours", "minutes").cast(pl.Int64).name.suffix("_count"))
    parts = parts.join(_days(parts.unique(["file", "day"], keep="first"), keys), on=["file", "day"], how="left")
    hour, afternoon = pl.col("hour_count"), pl.col("half").str.to_lowercase() == "p"
    hour = pl.when(afternoon.is_null() & (hour < 24)).then(hour).when(hour <= 12).then(hour % 12 + 12 * afternoon)
    nanoseconds = (pl.col("second").str.replace(",", ".").cast(pl.Float64) * 1e9).round().cast(pl.Int64).fill_null(0)
    seconds = -(-nanoseconds // 1000)
    shown = pl.col("date").cast(pl.Int64) * DAY + hour * HOUR + pl.col("minute_count") * MINUTE + seconds
    ahead = pl.col("hours_count").abs().fill_null(0) * HOUR + pl.col("minutes_count").fill_null(0) * MINUTE
    ahead = pl.when(pl.col("hours").str.starts_with("-")).then(-ahead).otherwise(ahead)
    bare = pl.col("hour").is_null() & pl.col("date").is_not_null()
    written = (
        pl.when(bare).then(end_of_day(pl.col("date"), keys.timezone))
        .when(pl.col("offset").is_not_null()).then(shown - ahead)
        .otherwise(_localised(shown, keys))
    )  # fmt: skip
    # Not 1.7E+09: a spreadsheet writes that after it has thrown the other digits away.
    digits = parts["cell"].str.extract(r"^(\d+(?:\.\d*)?)$")
    epoch = pl.coalesce(_from_epoch(digits.cast(kind, strict=False)) for kind in (pl.Int64, pl.Float64))
    return parts.select("file", "cell", instant=pl.coalesce(written, epoch), bare=bare)


def _refuse_an_unplaced_year(days: pl.DataFrame, year_first: pl.Expr) -> None:
    """24-01-20 is in 2024 or in 2020. The year is surely last only where the last two cannot be a month and day."""
    year_last = pl.coalesce("day_first", "month_first")
    is_settled = year_last.is_not_null() & pl.col("words").str.contains(
        r"^\d+ (1[3-9]|[23]\d) \d\d$| (00|3[2-9]|[4-9]\d)$"
    )
    is_settled &= pl.col("words").str.contains(r" \d\d$")
    undecided = days.filter(year_first.is_not_null(), pl.col("plain").is_null(), ~is_settled.any().over("file"))
    for cell, row in undecided.sort("row").select("cell", "row").head(1).rows():
        raise AmbiguousDateError(
            f"the year of '{cell}' could stand first or last. Set year_first = true, or for a year that is last, "
            "day_first = true or false. Or write dates as 2024-11-05.",
            row,
        )


def _days(cells: pl.DataFrame, keys: Parsing) -> pl.DataFrame:
    words = (
        pl.col("day")
        .str.to_lowercase()
        .str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "${1}")
        .str.replace(r"\bsept\b", "sep")
        .str.replace_all(r"[-/.,\s]+", " ")
    )

    def date(formats: dict[str, str], lead: str = "") -> pl.Expr:
        return pl.coalesce(
            pl.when(pl.col("words").str.contains(shape)).then("words").str.to_date(lead + spelling, strict=False)
            for shape, spelling in formats.items()
        )

    days = cells.with_columns(words=words).with_columns(
        plain=date(DAY_FORMATS), day_first=date(YEAR_FORMATS, "%d %m "), month_first=date(YEAR_FORMATS, "%m %d ")
    )
    day_first, month_first = pl.col("day_first"), pl.col("month_first")
    if keys.year_first:
        return days.select("file", "day", date=pl.coalesce(date(YEAR_FIRST_FORMATS), "plain"))
    if keys.day_first is None and keys.year_first is None:
        _refuse_an_unplaced_year(days, date(YEAR_FIRST_FORMATS))
    if keys.day_first is None:
        only_day = (day_first.is_not_null() & month_first.is_null()).any().over("file")
        only_month = (month_first.is_not_null() & day_first.is_null()).any().over("file")
        undecided = days.filter(only_day == only_month, day_first.ne_missing(month_first)).sort("row")
        if not undecided.is_empty():
            raise AmbiguousDateError(
                f"the day and the month of '{undecided['cell'][0]}' could be swapped, and the other dates do not "
                "settle it. Set day_first = true or false, or write dates as 2024-11-05.",
                undecided["row"][0],
            )
        numeric = pl.when(only_day).then(day_first).otherwise(month_first)
    else:
        numeric = day_first if keys.day_first else month_first
    return days.select("file", "day", date=pl.coalesce("plain", numeric))
