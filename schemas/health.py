"""How each source stood at a run, as the table `sources`; and the keys of a study that is left alone."""

import re
from collections.abc import Sequence

import polars as pl

from oddsaudit.schemas.columns import Column, count, instant, label, share, text
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Health
from oddsaudit.schemas.study import Study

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


def refuse_bad_watching_keys(study: Study) -> None:
    """`notify`, `fresh_within` and `accumulate`. No message repeats an address, which may be a secret."""
    for place, address in enumerate(study.notify, 1):
        if not re.match(r"[A-Za-z][\w+-]*://\S|.*\$\{", address):
            raise AuditError(
                f"notify[{place}] is not an Apprise URL. Write one such as json://host/path, or "
                '"${NAME}" to read it from the environment.'
            )
    for source in study.sources:
        if (source.fresh_within or "").endswith("%"):
            raise AuditError(f"Source '{source.name}': `fresh_within` is a span such as 36h or 7d, or \"none\".")
        if source.accumulate and source.is_live:
            raise AuditError(
                f"Source '{source.name}': `accumulate` is for files, and every answer of a venue is kept. Remove it."
            )
