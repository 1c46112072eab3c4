"""How each source stood at a run: the table `sources`."""

from collections.abc import Sequence

import polars as pl

from oddsaudit.schemas.columns import Column, count, instant, label, share, text
from oddsaudit.schemas.records import Health

HEALTH = {
    "source": label("The source's name in the study."),
    "kind": label("Its kind, such as table or kalshi."),
    "newest_quote": instant("The time of its newest quote; null where none has a time."),
    "rows_added": Column(pl.Int64, "Its rows, less those of the run before. Negative where rows have gone.", False),
    "open_questions": count("Its questions with no outcome, unless their scheduled time has passed."),
    "priced_share": share("The share of its open questions that have a quote; null where none is open."),
    "problem": text("Why it is out of date; null for a sound source."),
}


def sources_table(health: Sequence[Health]) -> pl.DataFrame:
    return pl.DataFrame([dict(one) for one in health], schema={name: column.dtype for name, column in HEALTH.items()})
