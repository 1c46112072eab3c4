"""Which of the study's exclusions each ledger row matches."""

import polars as pl

from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import PriceRule
from oddsaudit.transforms.overrides import ROW_COLUMNS, column_called, matches
from oddsaudit.transforms.questions import ID


class Exclusions:
    """Finds the first of the study's exclusions that each row matches."""

    def __init__(self, study: Study, questions: pl.DataFrame, entries: pl.DataFrame, forecasters: list[str]) -> None:
        self.wheres = [
            {
                column_called(name, study, questions, f"exclusions[{number}]", ROW_COLUMNS): values
                for name, values in exclusion.where.items()
            }
            for number, exclusion in enumerate(study.exclusions, 1)
        ]
        used = {name for where in self.wheres for name in where}
        self.sources = pl.Series([source.name for source in study.sources])
        if not self.wheres:
            return
        self.entries = questions.select("namespace", *used - {"namespace", *ROW_COLUMNS})[entries[ID]].with_columns(
            forecaster=pl.Series(forecasters, dtype=pl.Enum(forecasters)).gather(entries["forecaster"])
        )

    def first(self, source: pl.Series, horizon: Horizon, rule: PriceRule) -> pl.Expr:
        if not self.wheres:
            return pl.lit(None, pl.UInt16)
        rows = self.entries.with_columns(
            horizon=pl.lit(horizon.label), price_rule=pl.lit(rule), source=self.sources.gather(source)
        )
        first = pl.coalesce(pl.when(matches(where)).then(number) for number, where in enumerate(self.wheres))
        return pl.lit(rows.select(first.cast(pl.UInt16)).to_series())
