"""The table `findings`: the sentences that the terminal, the report and notifications lead with.

None says more than its verdict does. Only a claim speaks of a forecaster beyond the sample, and in the present tense.
"""

from collections.abc import Mapping

import polars as pl

from oddsaudit.report.findings import accuracy, leans
from oddsaudit.report.findings.telling import Telling
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import TABLES
from oddsaudit.transforms.groups import Groups

TELLERS = (
    leans.across_cycles,
    accuracy.comparisons,
    accuracy.skill,
    leans.sides,
    leans.overall,
    leans.confidence,
    leans.segments,
    accuracy.corrections,
    leans.alarms,
    leans.overround,
)


def findings_table(figures: Mapping[str, pl.DataFrame], study: Study, groups: Groups) -> pl.DataFrame:
    """What was studied, then the claims, then the facts of the sample. `figures` still have their working columns."""
    telling = Telling(figures, study, is_independent=groups.cluster == "question")
    found = [finding for tell in TELLERS for finding in tell(telling)] if len(telling.headline) else []
    found = [telling.sample(), *sorted(found, key=lambda finding: not finding["is_claim"])]
    rows = [finding | {"place": place} for place, finding in enumerate(found, 1)]
    return pl.DataFrame(rows, schema=TABLES["findings"].empty().schema)
