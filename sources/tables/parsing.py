"""The parser of table sources: a batch of rows becomes quotes, questions, resolutions and rejects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts
from oddsaudit.schemas.stages import QUESTIONS, REJECTS, Facts, empty
from oddsaudit.schemas.units import CERTAIN, NO_TIME, PRICES, QUESTION_TEXTS
from oddsaudit.sources.tables.mapping import FILE, LINE, Mapping, Melt, Shape, map_columns
from oddsaudit.sources.tables.outcome_columns import (
    MATTERS,
    SETTLED,
    UNKNOWN_WORDS,
    WINNER,
    keep_unread_pending,
    read_outcomes,
    resolutions,
)
from oddsaudit.sources.tables.price_columns import read_prices
from oddsaudit.sources.tables.roles import RoleReader, because
from oddsaudit.sources.tables.row_ids import refuse_pooling, row_ids, with_rival_outcomes
from oddsaudit.transforms import cells
from oddsaudit.transforms.times import instants

NOT_A_VOLUME = 'is not a volume from 0 to 1e12; where its mark could mean either, set decimal = "." or ","'
Melted = tuple[Melt, pl.DataFrame, pl.Series]  # a price column's quotes, and which of them are bad


@dataclass
class TableFacts(Facts):
    """With what can be judged only once a whole file has been read."""

    unknown_words: pl.DataFrame = field(default_factory=lambda: UNKNOWN_WORDS)
    winners: pl.DataFrame | None = None


def parse_table(rows: pl.DataFrame, shape: Shape, names: Sequence[str]) -> TableFacts:
    """Parse rows that carry FILE, a place in `names`, and LINE."""
    try:
        mapping = map_columns([name for name in rows.columns if name not in (FILE, LINE)], shape)
    except AuditError as error:
        raise AuditError(f"{names[rows[FILE][0] if len(rows) else 0]}: {cells.printable(error)}") from None
    if mapping.sides and "time" not in shape.keys.columns:
        mapping = _without_a_kickoff(rows, mapping)
    reader = RoleReader(rows, shape.keys, mapping, names)
    # What a row is about: a question, or with `sides` an event.
    id_role = "event" if mapping.sides else "question"
    subject = reader.identifiers(id_role, repeat=shape.has_quotes) if shape.only is None else None
    said = _descriptions(reader) | read_outcomes(reader)
    melted = _quotes(reader, said) if shape.has_quotes else []
    stated = cells.texts(reader.cells(id_role)) if subject is None and reader.has(id_role) else None
    if subject is None:
        refuse_pooling(reader, shape)
        subject = row_ids(reader, stated, said, melted[0][1].get_column("forecaster", default=None))
    priced = [column.is_not_null() for _, frame, _ in melted for column in frame if column.name in PRICES]
    unknown = keep_unread_pending(reader, said, subject, pl.select(pl.any_horizontal(priced or reader.bad)).to_series())

    good = ~reader.bad
    described = pl.DataFrame({"question": subject, **said, "file": rows[FILE], "line": rows[LINE]})
    ids: dict[str | None, pl.Series] = {None: subject}
    if mapping.sides:
        # The same id as that of a table whose `question` is the event's columns and the side.
        stem = subject if shape.only is not None else cells.compound(reader.parts("event"))
        ids = {side: _side_ids(stem, side) for side in mapping.sides}
        event = said.get("event", subject.cast(pl.String))
        described = pl.concat(
            described.with_columns(question=own, event=event, side=pl.lit(side)).filter(good)
            for side, own in ids.items()
        )
    else:
        described = described.filter(good)
    kept = [frame.with_columns(question=ids[melt.side]).filter(good & ~bad) for melt, frame, bad in melted]

    made = len(rows) * (len(melted) or len(ids))
    stored = sum(map(len, kept)) if melted else len(described)
    counts = Counts(added=made - len(rows), rejected=made - stored)
    if not melted:
        distinct = described.drop("file", "line").n_unique() if cells.has_repeats(described["question"]) else stored
        counts += Counts(stored=distinct, duplicates=stored - distinct)
    rejects = pl.concat([empty(REJECTS).with_columns(share_of_row=pl.lit(1.0)), *reader.rejects])
    claims = described if stated is None or mapping.sides else with_rival_outcomes(described, stated.filter(good))
    return TableFacts(
        pl.concat(kept, how="diagonal") if kept else pl.DataFrame(),
        # A bare list of ids adds nothing to the index of the quotes.
        _questions(described) if described.width > 3 or not melted else empty(QUESTIONS),
        resolutions(claims),
        rejects.drop("share_of_row"),
        counts,
        rejects["share_of_row"],
        frozenset({*mapping.roles, *(["side"] if mapping.sides else [])}),
        unknown,
        _winners(described) if WINNER in said else None,
    )


def _without_a_kickoff(rows: pl.DataFrame, mapping: Mapping) -> Mapping:
    """In a table of fixtures, a column `Time` with no dates in it says when they start, not when they were priced."""
    for name in mapping.roles.get("time", []):
        if not rows[name].dtype.is_nested() and cells.texts(rows[name]).str.contains(r"^\d\d?:\d\d(:\d\d)?$").all():
            return replace(mapping, roles={role: names for role, names in mapping.roles.items() if role != "time"})
    return mapping


def _side_ids(stem: pl.Series, side: str) -> pl.Series:
    escaped: str = cells.compound([pl.Series([side])]).item()
    return (stem.cast(pl.String) + cells.ID_SEPARATOR + escaped).cast(pl.Categorical)


def _descriptions(reader: RoleReader) -> dict[str, pl.Series]:
    """What each row says of its question, apart from how it ended."""
    said = {role: cells.texts(reader.cells(role)) for role in QUESTION_TEXTS if reader.has(role)}
    for name, column in reader.mapping.extras.items():
        raw = reader.rows[column]
        if not raw.dtype.is_nested() and raw.dtype not in (pl.Binary, pl.Duration):
            said[name] = cells.texts(raw)
    if reader.has("scheduled"):
        scheduled = reader.times("scheduled")
        said["scheduled"] = scheduled["instant"]
        said["scheduled_zone"] = scheduled.select(pl.when("bare").then(pl.lit(reader.keys.timezone))).to_series()
    if reader.has("opened"):
        said["opened"] = reader.times("opened")["instant"]
    return said


def _quotes(reader: RoleReader, said: dict[str, pl.Series]) -> list[Melted]:
    """The quotes without their questions, for the table or for each price column of a wide one."""
    shared = pl.DataFrame({"file": reader.rows[FILE], "line": reader.rows[LINE]})
    time = reader.times("time")["instant"] if reader.has("time") else None
    shared = shared.with_columns(time=pl.lit(NO_TIME, pl.Int64) if time is None else time.fill_null(NO_TIME))
    if reader.has("forecaster") and not any(melt.forecaster for melt in reader.mapping.melts):
        shared = shared.with_columns(forecaster=reader.identifiers("forecaster"))
    shared = shared.with_columns(**_trade_marks(reader))

    label = pl.lit("given") if time is None and not reader.has("horizon") else None
    if reader.has("horizon"):
        label = pl.lit(
            cells.texts(reader.cells("horizon"))
            .str.replace(r"^(\d+)\s*D$", "${1}d")
            .str.replace(r"^(\d+)\s*H$", "${1}h")
        )
        if time is not None and "horizon" not in {*reader.keys.columns, *reader.keys.set}:
            label = pl.when(time.is_null()).then(label)

    quotes = []
    for melt in reader.mapping.melts or [Melt("", None, {})]:
        raw = {role: reader.column(name) for role, name in melt.columns.items()}
        raw = {
            role: reader.cells(role) for role in (("volume",) if raw else (*PRICES, "volume")) if reader.has(role)
        } | raw
        payout = said.get("payout")
        if melt.side and WINNER in said and not reader.keys.outcomes:
            payout = (said[WINNER].str.to_lowercase() == melt.side.lower()).cast(pl.Int32) * CERTAIN
        frame, bad = _priced(reader, shared, raw, payout)
        if melt.forecaster:
            frame = frame.with_columns(forecaster=pl.lit(melt.forecaster, pl.Categorical))
        if (own_label := pl.lit(melt.label) if melt.label else label) is not None:
            frame = frame.with_columns(label=own_label.cast(pl.Categorical))
        adrift = (pl.col("time") == NO_TIME) & pl.any_horizontal(pl.col(raw.keys() & set(PRICES)).is_not_null())
        adrift = adrift & pl.col("label").is_null() if own_label is not None else adrift
        if time is None or time.has_nulls():
            reader.reject(frame.select(adrift).to_series(), lambda _: pl.lit("it has a price but no time or horizon"))
        quotes.append((melt, frame, bad))
    return quotes


def _trade_marks(reader: RoleReader) -> dict[str, pl.Series]:
    """What orders the rows of one instant, and what tells two fills that look alike apart."""
    marks, mapping = {}, reader.mapping
    if reader.has("sequence"):
        marks["sequence"] = _sequence(reader)
    if reader.has("trade_id"):
        ids = cells.texts(reader.cells("trade_id"))
        marks["trade_id"] = cells.fingerprints(ids.to_frame()).set(ids.is_null(), None)
    if reader.has("volume") or any("volume" in melt.columns for melt in mapping.melts):
        # A tape's `side` is often the taker's, so it differs from fill to fill.
        read = {name for role, names in mapping.roles.items() if role not in ("side", "note") for name in names}
        read |= {name for melt in mapping.melts for name in melt.columns.values()}
        if (others := reader.rows.drop(FILE, LINE, *read)).width:
            marks["other_cells"] = cells.fingerprints(others)
    return marks


def _sequence(reader: RoleReader) -> pl.Series:
    """Whole numbers, unless another cell is a time. Then all are, so that 1700000001 follows 1700000000.5."""
    raw = reader.cells("sequence")
    order = cells.whole_numbers(raw)
    bad = reader.unread(raw, order)
    if bad.any() and instants(raw.filter(bad), reader.keys)["instant"].count():
        return reader.times("sequence")["instant"]
    reader.reject(bad, because(raw, "is not a whole number or a time"))
    return order


def _priced(
    reader: RoleReader, shared: pl.DataFrame, raw: dict[str, pl.Series], payout: pl.Series | None
) -> tuple[pl.DataFrame, pl.Series]:
    bad = reader.no_row
    read = {}
    for role, column in raw.items():
        if role == "volume":
            read[role] = cells.volumes(
                column, partial(reader.decimal_marks, [raw[name] for name in PRICES if name in raw], column)
            )
            reader.reject(reader.unread(column, read[role]), because(column, NOT_A_VOLUME))
        else:
            read[role], unread = read_prices(reader, column, payout)
            bad = bad | unread
    return shared.with_columns(**read), bad


def _questions(described: pl.DataFrame) -> pl.DataFrame:
    """At most two rows a question, however many quotes it has: each text's least and greatest value."""
    frame = described.drop(*SETTLED, WINNER, MATTERS, strict=False)
    times = [name for name in ("scheduled", "scheduled_zone", "opened") if name in frame.columns]
    words = [name for name in frame.columns if name not in ("question", "file", "line", *times)]
    if cells.has_repeats(frame["question"]):
        groups, origin, texts = frame.lazy().group_by("question", *times), pl.col("file", "line"), pl.col(words)
        ends = [groups.agg(origin.first(), texts.min()), groups.agg(origin.first(), texts.max())]
        frame = pl.concat(ends).unique(["question", *times, *words]).collect()
    composed = (cells.composed(frame[name]) for name in words if name != "event")
    return frame.with_columns(composed).cast({"question": pl.String})


def _winners(described: pl.DataFrame) -> pl.DataFrame:
    said = [name for name in ("question", "event", "side", WINNER, MATTERS, "resolved_at", "file") if name in described]
    return described.select(*said, "line").unique(said, keep="first").cast({"question": pl.String})
