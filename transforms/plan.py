"""The frame of a ledger before any price is read: who is asked about which question, and when."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, NEVER
from oddsaudit.transforms.arrays import Integers, least_by_group, numbered
from oddsaudit.transforms.horizons import cutoffs, horizons_of
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.sides import event_numbers
from oddsaudit.transforms.spelling import one_spelling


@dataclass(frozen=True)
class Plan:
    """An entry is a forecaster and a question. Its pick at each horizon has a `pick_id`, horizon by horizon."""

    questions: pl.DataFrame
    horizons: list[Horizon]
    cutoffs: Integers  # a row for each question, a column for each horizon; NEVER where there is none
    forecasters: list[str]  # in name order
    entries: pl.DataFrame  # forecaster (a place in `forecasters`), question_id, source; in that order
    index: pl.DataFrame  # the timelines of every chunk of the lake, with `entry` and `horizon` (its label's)
    # Where a source halts, the time of the first quote within the wait, for each entry and horizon: it stands in for
    # the cutoff. NEVER where there is no such quote, and ALWAYS for other sources.
    before_halt: Integers | None = None

    @property
    def pick_count(self) -> int:
        return len(self.entries) * len(self.horizons)

    def cutoffs_for(self, index: pl.DataFrame, hidden_after: int = ALWAYS) -> Integers:
        """A cutoff for each timeline (a row) and horizon (a column). A labelled timeline has only its own."""
        asked: Integers = self.cutoffs.T.take(index[ID].to_numpy(), axis=1).T
        if index["horizon"].null_count() < len(index):
            label = index["horizon"].fill_null(-2).to_numpy()[:, None]
            own = np.where(asked == NEVER, hidden_after, asked)
            asked = np.where(label == -2, asked, np.where(label == np.arange(len(self.horizons)), own, NEVER))
        if self.before_halt is not None:
            first = self.before_halt[index["entry"].to_numpy()]
            asked = np.where(first == NEVER, asked, np.minimum(asked, first))
        return asked

    def pick_ids(self, index: pl.DataFrame, timeline: ArrayLike, horizon: ArrayLike) -> Integers:
        """The pick of each timeline, given as a row of the index, at its horizon."""
        entry = index["entry"].to_numpy()[np.asarray(timeline)]
        pick_ids: Integers = np.asarray(horizon, dtype=np.int64) * len(self.entries) + entry
        return pick_ids


def make_plan(study: Study, questions: pl.DataFrame, index: pl.DataFrame) -> Plan:
    horizons = horizons_of(study, index)
    grid = np.stack([cutoffs(questions, horizon, study).fill_null(NEVER).to_numpy() for horizon in horizons]).T

    quoted = np.zeros(len(questions), dtype=bool)
    quoted[index[ID].to_numpy()] = True
    unquoted = questions.select("source").with_row_index(ID).filter(pl.Series(~quoted))
    listed = pl.concat([index.select(ID, "source", "forecaster"), unquoted], how="diagonal")
    forecasters, forecaster = _forecasters(listed, study)

    if study.fill_missing_side:
        listed, forecaster = _with_other_sides(listed, forecaster, len(index), questions)
    entry, member = numbered(pl.Series(forecaster), listed[ID])
    entries = pl.DataFrame(
        {
            "forecaster": forecaster[member].astype(np.uint32),
            ID: listed[ID][member],
            "source": least_by_group(listed["source"].to_numpy(), entry, len(member)),
        }
    )
    index = index.with_columns(entry=entry[: len(index)].astype(np.uint32), horizon=pl.lit(None, pl.Int16))
    if index["label"].count():
        label = index["label"].cast(pl.Enum([horizon.label for horizon in horizons]), strict=False).to_physical()
        index = index.with_columns(
            horizon=pl.when(pl.col("label").is_not_null()).then(label.cast(pl.Int16).fill_null(-1))
        )
    return Plan(questions, horizons, grid, forecasters, entries, index)


def _forecasters(listed: pl.DataFrame, study: Study) -> tuple[list[str], Integers]:
    """The names in order, and each row's place among them. A row that names none goes by its source."""
    kind, examples = numbered(listed["source"], listed["forecaster"].to_physical())
    compared = [name for comparison in study.comparisons for name in comparison.forecasters]
    sources = pl.Series([source.name for source in study.sources]).gather(listed["source"].gather(examples))
    named = one_spelling(listed["forecaster"].gather(examples).cast(pl.String), compared).fill_null(sources)
    return named.unique().sort().to_list(), (named.rank("dense").cast(pl.Int64) - 1).to_numpy().take(kind)


def _with_other_sides(
    listed: pl.DataFrame, forecaster: Integers, quoted: int, questions: pl.DataFrame
) -> tuple[pl.DataFrame, Integers]:
    """Whoever quotes one side of two is asked about the other too, so that there is a row to fill in."""
    ids = pl.DataFrame({"event": event_numbers(questions)}).with_row_index(ID)
    other = ids.select(pl.when(pl.len().over("event") == 2).then(pl.col(ID).reverse().over("event"))).to_series()
    twins = listed.select(other.gather(listed[ID]), "source", place=forecaster)[:quoted].drop_nulls(ID)
    # A question that nobody quoted stands under its source's name only if no forecaster now has it.
    is_listed = (pl.int_range(pl.len()) < quoted) | ~pl.col(ID).is_in(twins[ID].implode())
    rows = pl.concat([listed.select(ID, "source", place=forecaster).filter(is_listed), twins])
    return rows, rows["place"].to_numpy()


def unused_labels(plan: Plan) -> list[Note]:
    if not plan.index.select(pl.col("horizon").count()).item():
        return []
    labels = sorted(plan.index.select("label", "horizon").filter(horizon=-1)["label"].unique())
    text = f"Rows with these horizon labels are not used, as the study lists no such horizon: {', '.join(labels[:10])}."
    return [Note(topic="unused", text=text)] if labels else []
