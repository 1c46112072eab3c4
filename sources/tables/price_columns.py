"""Reading a column of prices or odds, and refusing one that is on another scale than the study says."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.sources.tables.mapping import FILE
from oddsaudit.sources.tables.roles import RoleReader, because
from oddsaudit.transforms import cells
from oddsaudit.transforms.names import plain

EVENS = r"(?i)^(evens?|evs?)[jc]?f?$"
FRACTION = r"(?i)^(\d+(?:\.\d+)?)\s*[/-]\s*(\d+(?:\.\d+)?)\s*[jc]?f?$"  # racing marks a favourite with F, JF or CF
ODDS = {
    "decimal": "decimal odds above 1, such as 2.5",
    "american": "American odds, such as -150 or +130",
    "fractional": "fractional odds, such as 5/2 or evens",
}
LONGEST_USUAL_ODDS = 20  # a column whose median is higher is no bookmaker's


def read_prices(reader: RoleReader, raw: pl.Series, payout: pl.Series | None) -> tuple[pl.Series, pl.Series]:
    """The prices, and which cells were bad. In a wide table a bad cell costs only itself. `payout` guides advice."""
    keys = reader.keys
    values = implied_chances(raw, keys.odds) if keys.odds else cells.numbers(raw, keys.scale)
    if keys.missing:
        values = values.set(cells.is_marker(raw, keys.missing), None)
    units = cells.billionths(values)
    bad = reader.unread(raw, units)
    if bad.any() or (keys.scale >= 100 and "odds" in plain(raw.name)):
        _refuse_other_odds(reader, raw, payout)
    if not keys.odds and (keys.scale >= 100 or bad.any()):
        _refuse_another_scale(reader, raw, values)
    expected = ODDS[keys.odds] if keys.odds else f"a price from 0 to {keys.scale:g}"
    reason = because(raw, f"is not {expected}; if it marks a blank, list it under `missing`")
    if reader.mapping.melts:
        reader.record(bad, reason, 1 / len(reader.mapping.melts))
    else:
        reader.reject(bad, reason)
    return units, bad


def implied_chances(raw: pl.Series, odds: str) -> pl.Series:
    """The chance at which a bet breaks even, so with the margin in it. Null for impossible odds."""
    text = pl.lit(cells.texts(raw))
    chance: pl.Expr
    if odds == "decimal":
        paid = pl.lit(cells.numbers(raw))
        chance = pl.when(paid > 1).then(1 / paid)
    elif odds == "american":
        line = text.str.replace(r"[,'](\d{3})$", "${1}").str.replace("[−–]", "-").cast(pl.Float64, strict=False)
        chance = pl.when(line >= 100).then(100 / (line + 100)).when(line <= -100).then(line / (line - 100))
    else:
        won, staked = (text.str.extract(FRACTION, group).cast(pl.Float64, strict=False) for group in (1, 2))
        chance = pl.when(won > 0).then(staked / (won + staked))
    chance = chance.fill_nan(None).fill_null(pl.when(text.str.contains(EVENS)).then(0.5))
    return pl.select(pl.when(chance > 0).then(chance).alias(raw.name)).to_series()


def _refuse_other_odds(reader: RoleReader, raw: pl.Series, payout: pl.Series | None) -> None:
    """Each file's column is judged by itself. Read as percentages or as other odds, some cells would pass."""
    keys = reader.keys
    column = reader.rows.select(FILE).with_columns(
        number=cells.numbers(raw).fill_nan(None),
        y=pl.lit(None, pl.Float64) if payout is None else payout / CERTAIN,
        **{odds: implied_chances(raw, odds) for odds in ODDS},
    )
    column = column.with_row_index("row").filter(cells.is_filled(raw) & ~cells.is_marker(raw, keys.missing))
    number, y = pl.col("number"), pl.col("y")
    fits = {odds: pl.col(odds).is_not_null() for odds in ODDS}
    as_percentages = ((number / 100 - y) ** 2).filter(fits["decimal"]).mean()
    looks = {
        "fractional": fits["fractional"].mean() > 0.5,
        # A marker such as -999 may fill most of a column of probabilities.
        "american": (fits["american"].mean() > 0.5)
        & ~number.is_between(0, 1, "none").any()
        & ((number <= -100).any() | (keys.scale == 1 and not keys.odds))
        & (number.filter(fits["american"]) != 100).any(),
        "decimal": (fits["decimal"].mean() > 0.5)
        & ~number.is_between(0, 1, "none").any()
        & (number.filter(fits["decimal"]).median() < LONGEST_USUAL_ODDS)
        & (((pl.col("decimal") - y) ** 2).mean() < as_percentages).fill_null(keys.scale == 1),
    }
    judged = column.group_by(FILE, maintain_order=True).agg(
        notation=pl.coalesce(pl.when(look).then(pl.lit(odds)) for odds, look in looks.items()),
        is_unsure=y.is_null().all() & (number.max() <= 100),
        **{odds: pl.col("row").filter(fit).first() for odds, fit in fits.items()},
    )
    for found in judged.filter(pl.col("notation") != (keys.odds or "")).head(1).iter_rows(named=True):
        notation, row = found["notation"], found[found["notation"]]
        mend = f'Set odds = "{notation}"' + (", and give no scale" if keys.scale != 1 else "")
        if notation == "decimal" and keys.scale == 100:
            mend += ", or if they are percentages, divide them with `sql`"
        elif notation == "decimal" and found["is_unsure"] and not keys.odds:
            mend += ", or if they are percentages, scale = 100"
        raise AuditError(f"{_cell(reader, raw, row)}, and that column looks like {ODDS[notation]}. {mend}.")


def _refuse_another_scale(reader: RoleReader, raw: pl.Series, values: pl.Series) -> None:
    """On the wrong scale, a column's 1s or its fractions would pass for prices."""
    scale = reader.keys.scale
    value = pl.col("value") * scale
    column = reader.rows.select(FILE).with_columns(value=values).with_row_index("row")
    fraction, percentage = value.is_between(0, 1, "none"), value.is_between(1, 100, "right")
    if scale == 1:
        suspects = column.filter(percentage, (percentage.sum() > fraction.sum()).over(FILE))
        mend = "most of that column is above 1. If it runs from 0 to 100, set scale = 100."
    else:
        suspects = column.filter(fraction, (value.max() <= 1).over(FILE) & (scale >= 100))
        suspects = suspects.filter(~raw[suspects["row"]].cast(pl.String).str.contains("[%¢$€£]"))
        mend = (
            f"none of that column is above 1, though the scale is {scale:g}. Give fractions a source with no `scale` "
            "(a spreadsheet's percent cell holds one), or if they are longshots, divide them with `sql`."
        )
    for row in suspects["row"].head(1):
        raise AuditError(f"{_cell(reader, raw, row)}, and {mend}")


def _cell(reader: RoleReader, raw: pl.Series, row: int) -> str:
    return f"{reader.place(row)}: {cells.printable(plain(raw.name))} is {cells.shown(raw[[row]]).item()}"
