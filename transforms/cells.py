"""Reading a table's cells as ids, numbers and outcomes. A cell that cannot be read comes back null."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from oddsaudit.schemas.columns import OUTCOME
from oddsaudit.schemas.units import CERTAIN, VOLUME_UNIT

ID_SEPARATOR = " | "
GROUPED = r"^\s*[1-9]\d{0,2}[.,]\d{3}\s*$"  # either a thousand and something, or a number with three decimals
LARGEST_VOLUME = 1e12
OUTCOME_WORDS = {
    **dict.fromkeys(("yes", "y", "true"), "yes"),
    **dict.fromkeys(("no", "n", "false"), "no"),
    **dict.fromkeys(("void", "voided", "cancel", "cancelled", "canceled", "annulled", "ambiguous"), "void"),
    **dict.fromkeys(("unresolved", "pending", "na", "n/a", "nan", "null"), "pending"),
}
UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"  # a terminal would obey these


def texts(cells: pl.Series) -> pl.Series:
    """Trimmed text, with blanks as null."""
    if cells.dtype.is_float():
        # A whole number that passed through a float column is still the id or the year that was typed.
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    trimmed = cells.cast(pl.String).str.strip_chars()
    return trimmed.replace("", None) if trimmed.eq("").any() else trimmed


def composed(text: pl.Series) -> pl.Series:
    """An accent is the same whether it was typed with its letter or after it."""
    return text if text.str.len_bytes().equals(text.str.len_chars()) else text.str.normalize("NFC")


def words(cells: pl.Series) -> pl.Series:
    return composed(texts(cells))


def folded(cells: pl.Series) -> pl.Series:
    """Words and codes as they are compared: 2.0 is 2, and Draw is draw."""
    return words(cells).str.to_lowercase().str.replace(r"^\+?(-?\d+)(?:[.,]0+)?$", "${1}")


def shown(cells: pl.Series) -> pl.Series:
    """Cells as a message may quote them."""
    return cells.cast(pl.String).str.strip_chars().str.head(60).str.replace_all(UNPRINTABLE, "\ufffd")


def printable(text: object) -> str:
    return re.sub(UNPRINTABLE, "\ufffd", str(text))


def is_filled(cells: pl.Series) -> pl.Series:
    return (texts(cells) if cells.dtype in (pl.String, pl.Categorical) else cells).is_not_null()


def identifiers(cells: pl.Series, tidy: Callable[[pl.Series], pl.Series] = texts) -> pl.Series:
    """Ids as Categorical, so that nothing later compares a string for each quote."""
    coded = cells if cells.dtype == pl.Categorical else (cells if cells.dtype == pl.String else texts(cells))
    coded = coded.cast(pl.Categorical)
    known = coded.drop_nulls()
    codes = known.to_physical().to_numpy().astype(np.intp)  # other types of index are twice as slow
    place = np.full(int(codes.max(initial=0)) + 1, -1, dtype=np.int32)
    place[codes] = np.arange(len(codes), dtype=np.int32)
    distinct = known[place[place >= 0]].cast(pl.String)
    return coded if distinct.equals(tidy(distinct)) else tidy(coded).cast(pl.Categorical)


def has_repeats(ids: pl.Series) -> bool:
    """Ids that rise throughout, as a table's often do, need no hashing."""
    if ids.dtype == pl.String and ids.is_sorted():
        return bool(ids.eq_missing(ids.shift())[1:].any())
    return ids.n_unique() < len(ids)


def compound(parts: list[pl.Series]) -> pl.Series:
    """One id from several columns. Bars in a part are escaped, so different parts never give the same id."""
    frame = pl.DataFrame({str(place): texts(part) for place, part in enumerate(parts)})
    escaped = pl.all().str.replace_many(["\\", "|"], ["\\\\", "\\|"]).fill_null("")
    joined = pl.concat_str(escaped, separator=ID_SEPARATOR)
    return frame.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(joined)).to_series()


def _plain_numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.Float32, pl.Categorical) or not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        # Widened directly, a 32-bit 0.7 is 0.69999999 and falls a bin low.
        cells = cells.cast(pl.String)
    return cells.cast(pl.Float64, strict=False)


def numbers(cells: pl.Series, scale: float = 1) -> pl.Series:
    """Prices and payouts. On a scale under a thousand, a comma can only be a decimal comma."""
    values = _plain_numbers(cells)
    if scale != 1:
        values = values / scale
    if values.null_count() == cells.null_count():
        return values
    spelled = texts(cells).str.replace_many([",", "−"], ["." if scale < 1000 else ",", "-"])
    bare = spelled.str.replace(r"^[$€£]\s*|\s*[$€£%¢]$", "").cast(pl.Float64, strict=False)
    # A sign says the unit, whatever the scale.
    unit = pl.when(spelled.str.contains("[%¢]$")).then(100.0).when(spelled.str.contains("[$€£]")).then(1.0)
    return values.fill_null(pl.select(bare / unit.otherwise(scale)).to_series())


def billionths(values: pl.Series) -> pl.Series:
    """Probabilities as integers, rounded rather than cut; null outside 0 to 1."""
    if values.n_chunks() > 1:  # each fits the processor's cache, and the column stays cut like its neighbours
        return pl.concat(map(billionths, values.get_chunks()))
    units = values.to_numpy() * CERTAIN
    np.rint(units, out=units)
    if units.min(initial=0) >= 0 and units.max(initial=0) <= CERTAIN:
        return pl.Series(values.name, units.astype(np.int32))
    outside = np.flatnonzero(~((units >= 0) & (units <= CERTAIN)))
    units[outside] = 0
    return pl.Series(values.name, units.astype(np.int32)).scatter(outside, None)


def volumes(cells: pl.Series, decimal: Callable[[], pl.Series]) -> pl.Series:
    """Volumes in millionths. `decimal` gives each row's decimal mark, or null; then `1,234` is left unread."""
    values = _plain_numbers(cells)
    if cells.dtype == pl.String and (values.null_count() > cells.null_count() or cells.str.contains(GROUPED).any()):
        spelled = texts(cells).str.replace_all(r"^[$€£]|[$€£]$|[\s'’]", "")
        point = spelled.str.extract(r"^((?:\d{1,3}(?:,\d{3})+|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?)$")
        comma = spelled.str.extract(r"^((?:\d{1,3}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][-+]?\d+)?)$")
        with_point = point.str.replace_all(",", "").cast(pl.Float64, strict=False)
        with_comma = comma.str.replace_many([".", ","], ["", "."]).cast(pl.Float64, strict=False)
        mark = decimal()
        values = pl.select(
            pl.when(~spelled.str.contains(GROUPED)).then(with_point.fill_null(with_comma))
            .when(mark == ",").then(with_comma)
            .when(mark == ".").then(with_point)
        ).to_series()  # fmt: skip
    units = pl.when(values > 0).then((pl.lit(values) * VOLUME_UNIT).round().clip(1)).otherwise(0)
    return pl.select(pl.when(values.is_between(0, LARGEST_VOLUME)).then(units).cast(pl.Int64)).to_series()


def whole_numbers(cells: pl.Series) -> pl.Series:
    """Not by way of floats, which would lose the last digits of a long one."""
    if cells.dtype.is_integer():
        return cells.cast(pl.Int64, strict=False)
    return texts(cells).str.replace(r"\.0+$", "").cast(pl.Int64, strict=False)


def fingerprints(columns: pl.DataFrame) -> pl.Series:
    """A hash of each row's cells. It holds for one release of polars, which is therefore part of a lake file's key."""
    return columns.cast({pl.Categorical: pl.String}).hash_rows().reinterpret(signed=True)


def outcomes(cells: pl.Series, own_words: Mapping[str, str] | None = None) -> pl.DataFrame:
    """`outcome` and `payout`. A word that is not listed is unread, never a NO."""
    cells = cells if cells.dtype == pl.String else texts(cells)
    typed = cells.unique().drop_nulls()
    distinct = texts(typed)
    meant = _translated(distinct, own_words) if own_words else distinct
    paid = pl.lit(billionths(numbers(meant)))
    by_payout = pl.when(paid == CERTAIN).then(pl.lit("yes")).when(paid == 0).then(pl.lit("no"))
    outcome = pl.coalesce(
        pl.lit(meant).str.to_lowercase().replace_strict(OUTCOME_WORDS, default=None, return_dtype=pl.String),
        by_payout.when(paid.is_not_null()).then(pl.lit("partial")),
    )
    payout = pl.when(outcome == "yes").then(CERTAIN).when(outcome == "no").then(0).otherwise(paid)
    meanings = pl.select(outcome=outcome.cast(OUTCOME), payout=payout.cast(pl.Int32))
    return meanings[cells.cast(pl.Enum(typed)).to_physical().cast(pl.UInt32)]


def _translated(spelled: pl.Series, own_words: Mapping[str, str]) -> pl.Series:
    """Where a number is a code for YES or NO, the others are codes too: beside a 2 for YES, 1 is no payout."""
    known, meanings = folded(pl.Series(list(own_words))), pl.Series(list(own_words.values())).replace("", "pending")
    word = folded(spelled)
    has_codes = outcomes(meanings.filter(numbers(known).is_not_null()))["payout"].count() > 0
    unlisted = spelled.set(numbers(spelled).is_not_null(), None) if has_codes else spelled
    return word.replace_strict(dict(zip(known, meanings, strict=True)), default=None, return_dtype=pl.String).fill_null(
        unlisted
    )


def is_marker(cells: pl.Series, markers: list[str]) -> pl.Series:
    """Whether each cell is one of the study's `missing` markers, as text or as the same number."""
    marks = pl.Series(markers, dtype=pl.String)
    as_number = numbers(cells).is_in(numbers(marks).drop_nulls().implode()).fill_null(False)
    if cells.dtype.is_numeric():
        return as_number
    return as_number | texts(cells).str.to_lowercase().is_in(marks.str.to_lowercase().implode()).fill_null(False)
