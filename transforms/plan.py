"""The frame of a ledger before any price is read: who is asked about which question, and when."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import GIVEN, Horizon
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, NEVER, NO_TIME
from oddsaudit.transforms.cutoffs import cutoffs
from oddsaudit.transforms.picks import Integers
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.runs import stably_by
from oddsaudit.transforms.sides import event_numbers
from oddsaudit.transforms.spelling import one_spelling


@dataclass(frozen=True)
class Plan:
    """An entry is a forecaster and a question; a slot is an entry at a horizon, numbered horizon by horizon."""

    questions: pl.DataFrame
    horizons: list[Horizon]
    cutoffs: Integers  # a row for each question, a column for each horizon; NEVER where there is none
    forecasters: list[str]  # in name order
    entries: pl.DataFrame  # forecaster (a place in `forecasters`), question_id, source; in that order
    index: pl.DataFrame  # the index of every run, one after another, with `run`, `entry` and `horizon` (its label's)
    # Where a source halts, the time of the first quote within the wait, for each entry and horizon: it stands in for
    # the cutoff. NEVER where there is no such quote, and ALWAYS for other sources.
    before_halt: Integers | None = None

    @property
    def slots(self) -> int:
        return len(self.entries) * len(self.horizons)

    def cutoffs_for(self, index: pl.DataFrame, hidden_after: int = ALWAYS) -> Integers:
        """What to ask of each series at each horizon. A series with a label answers only for that horizon."""
        asked: Integers = self.cutoffs[index[ID].to_numpy()]
        if index["horizon"].null_count() < len(index):
            label = index["horizon"].fill_null(-2).to_numpy()[:, None]
            own = np.where(asked == NEVER, hidden_after, asked)
            asked = np.where(label == -2, asked, np.where(label == np.arange(len(self.horizons)), own, NEVER))
        if self.before_halt is not None:
            first = self.before_halt[index["entry"].to_numpy()]
            asked = np.where(first == NEVER, asked, np.minimum(asked, first))
        return asked

    def slots_of(self, index: pl.DataFrame, cells: Integers) -> Integers:
        """The slot of each cell of `cutoffs_for(index)`."""
        series, horizon = np.divmod(cells, len(self.horizons))
        slots: Integers = horizon.astype(np.int64) * len(self.entries) + index["entry"].to_numpy()[series]
        return slots


def number_questions(frames: list[pl.DataFrame], study: Study) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The distinct questions in name order, and the frames with `question_id` in place of their Categorical ids."""
    namespaces = sorted({source.question_namespace for source in study.sources})
    namespace_of = np.array([namespaces.index(source.question_namespace) for source in study.sources])
    rows = pl.concat(frame.select("question", "source") for frame in frames)
    source = rows["source"].to_numpy()
    member, number = _distinct(namespace_of[source] << 32 | rows["question"].to_physical().to_numpy())
    ids = pl.DataFrame(
        {
            "namespace": pl.Series(namespaces, dtype=pl.Enum(namespaces))[namespace_of[source[member]]],
            "question": rows["question"][member].cast(pl.String),
            "source": _least(source, number, len(member)),
        }
    )
    ids = ids.with_row_index("number").sort("namespace", "question")
    place = np.empty(len(ids), dtype=np.uint32)
    place[ids["number"].to_numpy()] = np.arange(len(ids), dtype=np.uint32)
    numbered = np.split(place[number], np.cumsum([len(frame) for frame in frames]))
    return ids.drop("number"), [
        frame.drop("question").with_columns(pl.Series(ID, own)) for frame, own in zip(frames, numbered, strict=False)
    ]


def _distinct(keys: Integers) -> tuple[Integers, Integers]:
    """A place of each distinct key, in key order; and for every key, which of those it is."""
    order = np.arange(len(keys))
    for half in (keys.astype(np.uint32), (keys >> 32).astype(np.uint32)):
        order = stably_by(half, order)[0] if half.any() else order
    ordered = keys[order]
    is_new = np.ones(len(keys), dtype=bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    number = np.empty(len(keys), dtype=np.int64)
    number[order] = np.cumsum(is_new) - 1
    return order[is_new], number


def _least(source: NDArray[np.uint16], number: Integers, count: int) -> NDArray[np.uint16]:
    least = np.full(count, 2**16 - 1, dtype=np.uint16)
    np.minimum.at(least, number, source)
    return least


def make_plan(study: Study, questions: pl.DataFrame, index: pl.DataFrame) -> Plan:
    horizons = _horizons(study, index)
    grid = np.column_stack([cutoffs(questions, horizon, study).fill_null(NEVER).to_numpy() for horizon in horizons])

    quoted = np.zeros(len(questions), dtype=bool)
    quoted[index[ID].to_numpy()] = True
    unquoted = questions.select("source").with_row_index(ID).filter(pl.Series(~quoted))
    listed = pl.concat([index.select(ID, "source", "forecaster"), unquoted], how="diagonal")
    source_names = pl.Series([source.name for source in study.sources], dtype=pl.Categorical)
    compared = [name for comparison in study.comparisons for name in comparison.forecasters]
    named = one_spelling(listed["forecaster"], compared).fill_null(source_names.gather(listed["source"]))
    forecasters = sorted(named.unique().to_list())
    forecaster = named.cast(pl.Enum(forecasters)).to_physical().to_numpy().astype(np.int64)

    if study.fill_missing_side:
        listed, forecaster = _with_other_sides(listed, forecaster, len(index), questions)
    member, entry = _distinct(forecaster * len(questions) + listed[ID].to_numpy())
    entries = pl.DataFrame(
        {
            "forecaster": forecaster[member].astype(np.uint32),
            ID: listed[ID][member],
            "source": _least(listed["source"].to_numpy(), entry, len(member)),
        }
    )
    label = (
        index["label"]
        .cast(pl.Enum([horizon.label for horizon in horizons]), strict=False)
        .to_physical()
        .cast(pl.Int16)
        .fill_null(-1)
    )
    index = index.with_columns(
        entry=entry[: len(index)].astype(np.uint32), horizon=pl.when(pl.col("label").is_not_null()).then(label)
    )
    return Plan(questions, horizons, grid, forecasters, entries, index)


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
    labels = sorted(plan.index.select("label", "horizon").filter(horizon=-1)["label"].unique())
    text = f"Rows with these horizon labels are not used, as the study lists no such horizon: {', '.join(labels[:10])}."
    return [Note(topic="unused", text=text)] if labels else []


def _horizons(study: Study, index: pl.DataFrame) -> list[Horizon]:
    labels = sorted(index["label"].drop_nulls().unique().to_list())
    if study.horizons:
        unlisted = [GIVEN] if GIVEN in labels and GIVEN not in study.horizons else []
        return [Horizon.parse(label) for label in (*study.horizons, *unlisted)]
    if index.select((pl.col("label").is_null() & (pl.col("last_time") > NO_TIME)).any()).item():
        raise AuditError('The quotes have times, so the study must say when to look: add horizons = ["7d", "1d"].')
    try:
        return sorted((Horizon.parse(label) for label in labels or [GIVEN]), key=lambda horizon: -horizon.length)
    except ValueError as error:
        raise AuditError(f"The table's `horizon` column: {error}. Respell it with `sql`.") from None
