"""FiveThirtyEight's files of past forecasts, reshaped into tables whose columns are named for their roles."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.tables.mapping import FILE, LINE
from oddsaudit.transforms import cells
from oddsaudit.transforms.names import plain

ELECTION = ("office", "election_date", "forecast_date", "party", "candidate", "probwin", "probwin_outcome")
GAME = ("date", "team1", "team2", "prob1", "prob1_outcome", "prob2", "prob2_outcome")
RACE = ("election_date", "office", "state", "district", "special")
FIXTURE = ("date", "team1", "team2", "dh")  # dh tells the two games of a doubleheader apart
PARTIES = {"D": "Democratic", "R": "Republican", "I": "Independent", "L": "Libertarian", "G": "Green"}


def as_table(rows: pl.DataFrame, source: str) -> pl.DataFrame:
    text = {plain(name): cells.texts(rows[name]) for name in rows.columns if name not in (FILE, LINE)}
    table = rows.select(FILE, LINE).with_columns(**text)
    if text.keys() >= set(ELECTION):
        return _elections(table, source)
    if text.keys() >= set(GAME):
        return _games(table)
    raise AuditError(
        f"it has neither the columns of FiveThirtyEight's election files ({', '.join(ELECTION)}) "
        f'nor those of its game files ({", ".join(GAME)}). Read it with kind = "table".'
    )


def _optional(table: pl.DataFrame, name: str) -> pl.Expr:
    return pl.col(name) if name in table.columns else pl.lit(None, pl.String)


def _elections(table: pl.DataFrame, source: str) -> pl.DataFrame:
    """Each model (lite, classic, deluxe) is a forecaster."""
    race = [table[name] for name in RACE if name in table.columns]
    place = pl.concat_str(_optional(table, "state"), _optional(table, "district"), separator=" ", ignore_nulls=True)
    cycle = pl.coalesce(_optional(table, "year"), pl.col("election_date").str.head(4))
    return table.select(
        FILE,
        LINE,
        forecaster=pl.concat_str(pl.lit(source), _optional(table, "forecast_type"), separator=" ", ignore_nulls=True),
        question=cells.compound([*race, table["party"], table["candidate"]]),
        event=cells.compound(race),
        title=pl.concat_str("candidate", pl.lit("wins:"), "office", place, cycle, separator=" ", ignore_nulls=True),
        side=pl.col("party").replace(PARTIES),
        category="office",
        cycle=cycle,
        time="forecast_date",
        scheduled="election_date",
        last="probwin",
        outcome="probwin_outcome",
    )


def _games(table: pl.DataFrame) -> pl.DataFrame:
    """A question for each team, and for the tie where it was priced. Where it was not, a tie pays each team half."""
    game = [table[name] for name in FIXTURE if name in table.columns]
    first, second = pl.col("team1"), pl.col("team2")
    sides = {
        "team1": ("prob1", first + " beat " + second),
        "team2": ("prob2", second + " beat " + first),
        "tie": ("probtie", first + " and " + second + " tie"),
    }
    return pl.concat(
        table.select(
            FILE,
            LINE,
            question=cells.compound([*game, pl.repeat(side, len(table), eager=True)]),
            event=cells.compound(game),
            title=title,
            side=pl.lit(side),
            category=_optional(table, "league"),
            season=_optional(table, "season"),
            scheduled="date",
            last=column,
            outcome=f"{column}_outcome",
        )
        for side, (column, title) in sides.items()
        if {column, f"{column}_outcome"} <= set(table.columns)
    )
