"""Which columns hold prices, and in what unit."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import polars as pl

from oddsaudit.drafting.draft import Draft, Keys, listed, role, toml
from oddsaudit.drafting.sample import NEARLY_ALL, Column, Sample, names_of, share, usual_words

FRACTION: Keys = {}
PERCENT: Keys = {"scale": 100}
DECIMAL: Keys = {"odds": "decimal"}
AMERICAN: Keys = {"odds": "american"}
FRACTIONAL: Keys = {"odds": "fractional"}
HORIZON = r"(?P<who>.+?)_(?:(?P<count>\d+)_?(?P<unit>[hdw])(?:ours?|ays?|eeks?)?|(?P<one>day|week)(?=_))(_out|_before)?"


@dataclass
class Prices:
    columns: list[Column] = field(default_factory=list)  # those that are read, or that a choice offers
    sides: dict[str, dict[str, Column]] = field(default_factory=dict)  # by forecaster, then side
    chance: pl.Series | None = None  # from 0 to 1, where one column holds them all


def _placeholders(column: Column) -> list[str]:
    return [word for word in usual_words("blank_price") if (column.numbers == float(word)).any()]


def _quoted(column: Column) -> pl.Series:
    return column.numbers.replace([float(word) for word in _placeholders(column)], None)


def units(column: Column) -> list[Keys]:
    """The units in which its values could be prices, the likelier first."""
    if column.instants is not None:
        return []
    if share(column.filled.str.contains(r"(?i)^(\d+\s*/\s*\d+|evens?|evs)$")) >= NEARLY_ALL:
        return [FRACTIONAL]
    values = _quoted(column).drop_nulls()
    if not column.is_numeric or values.is_in([0.0, 1.0]).all():
        return []
    if share(values.is_between(0, 1)) >= NEARLY_ALL:
        return [FRACTION]
    if share(values.abs() >= 100) >= NEARLY_ALL:
        return [AMERICAN] if (values < 0).any() or column.is_named("odds") else []
    could_be_odds, is_low = share(values > 1) >= NEARLY_ALL, share(values < 15) > 0.5
    if share(values.is_between(0, 100)) < NEARLY_ALL:
        return [DECIMAL] if could_be_odds and (is_low or column.is_named("odds")) else []
    if column.is_named("odds") and could_be_odds:
        return [DECIMAL] if is_low else [PERCENT, DECIMAL]
    if could_be_odds and is_low and not column.is_named("percent"):
        return [DECIMAL, PERCENT]
    if column.is_named("odds") or share(values.is_between(0, 1, "none")) > 0.2:
        return [PERCENT, {"scale": 1}]  # or a mixture, which only `sql` can sort out
    return [PERCENT, {"scale": 10}] if (values <= 10).all() else [PERCENT]


def _chance(column: Column, unit: Keys) -> pl.Series | None:
    """Roughly what a run would read, to see how columns add up."""
    values = _quoted(column)
    if unit == AMERICAN:
        return values.clip(None, -100).abs().zip_with(values < 0, values * 0 + 100) / (values.abs() + 100)
    return None if unit == FRACTIONAL else 1 / values if unit == DECIMAL else values / unit.get("scale", 1)


def _add_up(columns: list[Column], unit: Keys, low: float, high: float) -> float:
    """The share of fully priced rows whose chances sum to about one."""
    chances = [_chance(column, unit) for column in columns]
    if any(chance is None for chance in chances):
        return 1.0
    rows = pl.DataFrame({str(place): chance for place, chance in enumerate(chances)}).filter(
        pl.all_horizontal(pl.all() > 0)
    )
    return share(rows.sum_horizontal().is_between(low, high))


def find_prices(sample: Sample, draft: Draft, has_outcome: bool) -> Prices:
    possible = [column for column in sample if not column.is_named("never_price", "outcome") and units(column)]
    named = [column for column in sample.named("price") if column in possible]
    fractions = [column for column in possible if units(column) == [FRACTION]]
    if prices := _by_side(named, draft) or _by_horizon(possible, draft):
        return prices
    book = {side: found[0] for side in ("bid", "ask") if (found := [c for c in sample.named(side) if units(c)])}
    if len(named) == 1 or (not named and len(book) == 2):
        return _single(sample, draft, ({"probability": named[0]} if named else {}) | book)
    if len(fractions) > 1 and _add_up(fractions, FRACTION, 0.97, 1.1) >= 0.9:
        return _sides({"": {column.name: column for column in fractions}}, FRACTION, draft)
    stems = {tuple(column.words[:-1]) for column in fractions} - {()}
    # One who only ever says 0 or 1 is known by being named like the others.
    people = [c for c in sample if c in fractions or (tuple(c.words[:-1]) in stems and c.words[-1].isdigit())]
    are_alike = len(fractions) > 1 and possible == fractions and len(named) in (0, len(fractions))
    if are_alike and has_outcome and (named or len(stems) == 1 or _move_together(fractions)):
        draft.source |= _wide(people)
        _note_blanks(people, draft)
        return Prices(people)
    offered = named or [c for c in possible if c in fractions or c.is_named("maybe_price")] or possible
    unlikely = [column for column in sample if units(column) == [FRACTION]]
    candidates = [role("probability", column.name) | unit for column in offered or unlikely for unit in units(column)]
    draft.ask(
        "probability",
        "Which column holds the probability of YES?"
        + (" With `wide`, each is a forecaster." if len(fractions) > 1 else "")
        + ("" if offered else " None looks like a price, so this may not be a table of forecasts."),
        candidates + [_wide(people)] * (len(fractions) > 1) or [role("probability", "COLUMN")],
    )
    _note_blanks(offered, draft)
    return Prices(offered)


def _move_together(columns: list[Column]) -> bool:
    """As forecasts of the same things do, and other measurements need not."""
    rows = pl.DataFrame({str(place): _quoted(column) for place, column in enumerate(columns)})
    likeness = rows.select(pl.corr(name, pl.mean_horizontal(pl.exclude(name))) for name in rows.columns)
    return all((value or 0) > 0.3 for value in likeness.row(0))


def _wide(columns: list[Column]) -> Keys:
    names = names_of(columns)
    return {"wide": names if all(re.fullmatch(r"[^*?\[]+", name) for name in names) else {name: name for name in names}}


def _single(sample: Sample, draft: Draft, roles: dict[str, Column]) -> Prices:
    columns, first = list(roles.values()), next(iter(roles.values()))
    unit, *others = units(first)
    roles = {name: column for name, column in roles.items() if unit in units(column)}
    draft.columns.update({name: column.name for name, column in roles.items()})
    rules = ["last"] * ("probability" in roles) + ["mid"] * ({"bid", "ask"} <= roles.keys())
    if rules != ["last"]:
        draft.study["price"] = rules
    if others:
        draft.ask(
            "unit",
            f"What is the unit of {toml(first.name)}? If it has several, convert them with `sql`.",
            [unit, *others],
        )
    else:
        draft.source |= unit
    chance = None if others else _chance(first, unit)
    picks = [column for column in sample.named("pick", but=columns) if column.is_label and len(column.values) > 1]
    if picks and chance is not None and (chance >= 0.5).all():
        draft.ask(
            "probability",
            f"{toml(first.name)} is never under a half. If it is the chance that {toml(picks[0].name)} is right, and "
            "not the chance of YES, the outcome must say whether that was right.",
        )
    _note_blanks(columns, draft)
    return Prices(columns, chance=chance)


def _note_blanks(columns: list[Column], draft: Draft) -> None:
    markers = [word for column in columns for word in column.blanks]
    markers += [word for c in columns if units(c) in ([FRACTION], [PERCENT]) for word in _placeholders(c)]
    if markers:
        draft.source["missing"] = sorted({*draft.source.get("missing", []), *markers})
    traded = [column for column in columns if column.is_named("traded_price") and share(column.numbers == 0) > 0.01]
    if traded:
        draft.ask(
            "zero",
            f"Nothing trades at 0, yet it is common in {listed(names_of(traded))}. Does it mark a blank?",
            [{"missing": [*draft.source.pop("missing", []), "0"]}] + [{"missing": sorted({*markers})}] * bool(markers),
        )


def _by_side(named: list[Column], draft: Draft) -> Prices | None:
    """Columns such as odds_home and odds_away, whose chances sum to about one."""
    groups: dict[str, dict[str, Column]] = defaultdict(dict)
    for column in named:
        for side in [word for word in column.words if word in usual_words("side")][-1:]:
            groups["_".join(word for word in column.words if word != side)][side] = column
    groups = {stem: sides for stem, sides in groups.items() if len(sides) > 1}
    if not groups or len({frozenset(sides) for sides in groups.values()}) > 1:
        return None
    for unit in (FRACTION, PERCENT, DECIMAL, AMERICAN, FRACTIONAL):
        if all(
            all(unit in units(column) for column in sides.values()) and _add_up([*sides.values()], unit, 0.7, 1.3) > 0.7
            for sides in groups.values()
        ):
            return _sides(groups, unit, draft)
    return None


def _sides(groups: dict[str, dict[str, Column]], unit: Keys, draft: Draft) -> Prices:
    named = {stem: {side: column.name for side, column in sides.items()} for stem, sides in groups.items()}
    draft.source |= unit | {"sides": named if len(named) > 1 else next(iter(named.values()))}
    columns = [column for sides in groups.values() for column in sides.values()]
    _note_blanks(columns, draft)
    return Prices(columns, groups)


def _by_horizon(possible: list[Column], draft: Draft) -> Prices | None:
    """Columns such as market_2_weeks_out and price_7d."""
    wide: dict[str, dict[str, str]] = defaultdict(dict)
    hours, columns = {}, []
    for column in possible:
        if found := re.fullmatch(HORIZON, "_".join(column.words)):
            count, unit = int(found["count"] or 1), (found["unit"] or found["one"])[0]
            label = f"{count}h" if unit == "h" else f"{count * (7 if unit == 'w' else 1)}d"
            wide[found["who"]][label], hours[label] = column.name, count * {"h": 1, "d": 24, "w": 168}[unit]
            columns.append(column)
    if len(hours) < 2 or units(columns[0]) not in ([FRACTION], [PERCENT]):
        return None
    if any(units(column) != units(columns[0]) for column in columns):
        return None
    draft.study["horizons"] = sorted(hours, key=lambda label: -hours[label])
    draft.source |= units(columns[0])[0] | {"wide": dict(wide)}
    _note_blanks(columns, draft)
    return Prices(columns)
