"""Whether each source's data still arrives. A fault is worded alike on every night, so it makes one version."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

import numpy as np
import polars as pl

from oddsaudit.schemas.horizons import span
from oddsaudit.schemas.records import Health, Input, Note, Provenance
from oddsaudit.schemas.units import ALWAYS, DAY, NO_TIME
from oddsaudit.sources.fetching import Fetcher, Fetchers
from oddsaudit.sources.tables.formats.files import DECOMPRESSORS
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.times import moment
from oddsaudit.warehouse.catalog import Lake
from oddsaudit.warehouse.nights import SourceNight, keys_hash, place_hash

POLLED_WITHIN = "2d"
RECENT = timedelta(days=30)  # files whose quotes are older are being collected, and not fed
CURRENT = timedelta(days=3)
ONE_NIGHT = timedelta(hours=20)
STEADY_NIGHTS, REMEMBERED_NIGHTS = 3, 9
USUAL_WAITS = 2.5  # for a nightly folder, this lets a weekend pass


@dataclass(frozen=True)
class Measures:
    rows: int
    oldest_quote: datetime | None
    newest_quote: datetime | None
    open_questions: int
    priced: int


def with_health(fetchers: Fetchers, lake: Lake) -> Provenance:
    """The lake's provenance, with how each source stands and a note for each fault."""
    measures, notes, now = measure(lake), list(lake.provenance.notes), lake.provenance.as_of
    for fetcher in fetchers.all:
        fetchers.tonight[fetcher.name], faults = judge(fetcher, measures[fetcher.name], now, fetchers.is_a_night)
        if faults:
            notes.append(Note(topic="out_of_date", text=f"Source '{fetcher.name}' is out of date. {' '.join(faults)}"))
    health = [night.health for night in fetchers.tonight.values()]
    return lake.provenance.model_copy(update={"health": health, "notes": notes})


def measure(lake: Lake) -> dict[str, Measures]:
    """From the lake's index alone, so no quote is read."""
    catalog, now = lake.catalog, lake.provenance.now
    is_open = lake.questions.select((pl.col("outcome") == "pending") & (pl.col("scheduled").fill_null(ALWAYS) > now))
    opens = is_open.to_series()
    index = catalog.index.select(ID, "source", "first_quote", "last_quote")
    # One mistyped year must not pass for a fresh quote for ever.
    latest = ALWAYS if lake.provenance.as_of_given else now + DAY
    first, last = (pl.col(end) for end in ("first_quote", "last_quote"))
    ends = index.group_by("source").agg(
        first.filter(first.is_between(NO_TIME, latest, "none")).min(),
        last.filter(last.is_between(NO_TIME, latest, "none")).max(),
    )
    times = {place: [None if end is None else moment(end) for end in both] for place, *both in ends.rows()}
    quoted, listed = (
        frame.filter(opens.gather(frame[ID])) if opens.any() else frame.clear()
        for frame in (index, catalog.facts.select(ID, "source"))
    )
    measures = {}
    for place, (name, counts) in enumerate(catalog.counts.items()):
        own, marked = quoted.filter(source=place), np.zeros(len(opens), dtype=bool)
        marked[own.filter(last >= NO_TIME)[ID].to_numpy()] = True
        priced = int(np.count_nonzero(marked))
        for ids in (own[ID], listed.filter(source=place)[ID]):
            marked[ids.to_numpy()] = True
        oldest, newest = times.get(place, [None, None])
        measures[name] = Measures(counts.stored, oldest, newest, int(np.count_nonzero(marked)), priced)
    return measures


def judge(fetcher: Fetcher, found: Measures, now: datetime, is_judged: bool) -> tuple[SourceNight, list[str]]:
    """A source's record of this night, and its faults besides a failed fetch."""
    source, last = fetcher.source, fetcher.last
    rows_added = found.rows - (last.rows if last else 0)
    if last and (last.place != place_hash(source) or fetcher.is_taken_as_it_is):
        last = None
    grew_at = [] if source.is_live else _growth(last, found.newest_quote, now)
    lost = _lost_files(fetcher, last, found) if last and last.is_watched and not source.accumulate else []
    # A frozen feed lists no new questions, and is no sounder once its old ones have ended. Chosen ones do just end.
    is_still_stale = bool(last and last.is_stale and last.health.newest_quote == found.newest_quote and not source.ids)
    is_awaited = not source.is_live or found.open_questions > 0 or is_still_stale
    stale = _staleness(fetcher, found, grew_at, now) if is_awaited else []
    faults = [*stale, *_loss(fetcher, lost), *fetcher.symptoms] if is_judged else []
    health = Health(
        source=source.name,
        kind=source.kind,
        newest_quote=found.newest_quote,
        rows_added=rows_added,
        open_questions=found.open_questions,
        priced_share=found.priced / found.open_questions if found.open_questions else None,
        problem=" ".join([*([str(fetcher.error)] if fetcher.error else []), *faults]) or None,
    )
    is_current = found.newest_quote is not None and now - found.newest_quote < CURRENT
    is_declared = source.accumulate or source.fresh_within not in (None, "none")
    night = SourceNight(
        keys=keys_hash(source),
        place=place_hash(source),
        health=health,
        rows=found.rows,
        oldest_quote=found.oldest_quote,
        inputs=fetcher.inputs,
        lost=lost,
        grew_at=grew_at,
        is_stale=bool(stale),
        is_watched=not source.is_live and (len(grew_at) > 1 or is_current or is_declared or bool(lost)),
    )
    return night, faults


def _growth(last: SourceNight | None, newest: datetime | None, now: datetime) -> list[datetime]:
    nights, before = (last.grew_at, last.health.newest_quote) if last else ([], None)
    if newest is None or now - newest > RECENT or (before and newest <= before):
        return nights
    # The last entry follows the growth, until it is a night after the one before it.
    if len(nights) > 1 and nights[-1] - nights[-2] < ONE_NIGHT:
        nights = nights[:-1]
    return [*nights, now][-REMEMBERED_NIGHTS:]


def _staleness(fetcher: Fetcher, found: Measures, grew_at: list[datetime], now: datetime) -> list[str]:
    source, newest = fetcher.source, found.newest_quote
    limit = source.fresh_within or (POLLED_WITHIN if fetcher.is_polled else None)
    if limit == "none" or fetcher.own is None:
        return []
    said = f"Its newest quote is of {newest:%Y-%m-%d %H:%M} UTC" if newest else "It has no quote with a time"
    mend = 'If that is as it should be, set its `fresh_within` to a longer span or to "none".'
    if limit:
        is_fresh = newest is not None and now - newest <= timedelta(microseconds=span(limit))
        though = ", when it had open questions" * source.is_live
        return [] if is_fresh else [f"{said}{f', more than {limit} ago' * bool(newest)}{though}. {mend}"]
    waits = [later - earlier for earlier, later in pairwise(grew_at) if later - earlier >= ONE_NIGHT]
    if len(waits) + 1 >= STEADY_NIGHTS and now - grew_at[-1] > USUAL_WAITS * max(median_low(waits), timedelta(days=1)):
        return [f"Its files grew steadily and have stopped. {said}. {mend}"]
    return []


def _lost_files(fetcher: Fetcher, last: SourceNight, found: Measures) -> list[Input]:
    """A file that was renamed or compressed is not lost. One that was overwritten is, if the oldest quotes went too."""
    present = fetcher.inputs
    hashes, names = {member.receipt.sha256 for member in present}, {member.name for member in present}
    packed = {name.rpartition(".")[0] for name in names if name.endswith((*DECOMPRESSORS, ".zip"))}
    starts_later = bool(last.oldest_quote and found.oldest_quote and found.oldest_quote > last.oldest_quote)
    gone = [one for one in last.inputs if one.name not in names or (starts_later and one.questions is None)]
    return [one for one in (*last.lost, *gone) if one.receipt.sha256 not in hashes and one.name not in packed]


def _loss(fetcher: Fetcher, lost: list[Input]) -> list[str]:
    return [
        f"It has lost files, of which {first.name} was the first, and their rows are left out. To keep those, set "
        f"accumulate = true; to do without them, run once with --refetch '{fetcher.name}'."
        for first in lost[:1]
    ]


def described(health: Health) -> str:
    """A line for the log."""
    newest = f"newest quote {health.newest_quote:%Y-%m-%d %H:%M} UTC" if health.newest_quote else "no timed quote"
    priced = "" if health.priced_share is None else f", {health.priced_share:.0%} of them priced"
    said = f"{newest}; {health.rows_added:,} rows added; {health.open_questions:,} open questions{priced}."
    return f"Source '{health.source}': {said}" + (f" Out of date: {health.problem}" if health.problem else "")
