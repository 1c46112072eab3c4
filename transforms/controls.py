"""The baselines that a study names: a constant, or a column of probabilities."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.transforms import cells
from oddsaudit.transforms.overrides import column_called
from oddsaudit.transforms.plan import Plan
from oddsaudit.transforms.questions import ID


def control_entries(study: Study, plan: Plan) -> list[pl.DataFrame]:
    """For each control, an entry for every question, with its price as `control`."""
    if clash := set(plan.forecasters) & study.controls.keys():
        raise AuditError(f"controls: '{min(clash)}' is also a forecaster's name. Call the control something else.")
    ids = plan.questions.select(pl.int_range(pl.len(), dtype=pl.UInt32).alias(ID))
    entries = [ids.clear().with_columns(control=pl.lit(None, pl.Int32), is_control=True)]
    for place, (name, value) in enumerate(study.controls.items(), len(plan.forecasters)):
        if isinstance(value, str):
            raw = plan.questions[column_called(value, study, plan.questions, f"controls.{name}")]
            p = cells.outcomes(raw)["payout"]
            markers = [marker for source in study.sources for marker in source.missing]
            if not (unread := raw.filter(p.is_null() & ~cells.is_marker(raw, markers)).drop_nulls()).is_empty():
                raise AuditError(
                    f"controls.{name}: column '{value}' holds '{unread[0]}', not a probability from 0 to 1."
                )
        else:
            p = pl.Series([round(value * CERTAIN)], dtype=pl.Int32).new_from_index(0, len(ids))
        entries.append(ids.with_columns(forecaster=pl.lit(place, pl.UInt32), control=p, is_control=True))
    return entries
