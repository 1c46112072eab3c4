"""Fetching the windows of prices that a study's horizons need, once its questions are known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Input, Note
from oddsaudit.schemas.study import Study
from oddsaudit.sources.venues import windows
from oddsaudit.sources.venues.connector import Connector
from oddsaudit.sources.venues.feed import answered_request
from oddsaudit.sources.venues.healing import Healing
from oddsaudit.sources.venues.history import GONE, UNFETCHED, Prices, Window
from oddsaudit.sources.venues.listings import idle_notes, skipped_notes, skipped_types
from oddsaudit.transforms.prices import QUOTE_TYPE_OF_RULE, max_age
from oddsaudit.transforms.times import moment
from oddsaudit.transforms.withholding import WITHHELD, Withheld


@dataclass(frozen=True)
class FetchedPrices:
    inputs: list[Input]  # to follow the source's listings
    notes: list[Note]
    unfetched: int  # questions left out because fetching failed
    kept: int  # questions that stay in the study
    symptoms: list[str]
    unknown_fields: set[str]


def fetch_windows(
    connector: Connector,
    study: Study,
    questions: pl.DataFrame,
    as_of: int,
    periods: Sequence[tuple[datetime, datetime]],
    refetch_from: int,
) -> FetchedPrices:
    source, chosen = connector.source, connector.chosen()
    listed, notes = windows.listed_questions(chosen), _skipped(connector, chosen)
    is_own = pl.col("namespace") == source.question_namespace

    horizons = windows.timed_horizons(study)
    if not connector.feed.failures and any(horizon.anchor != "fixed" for horizon in horizons):
        connector.refuse_gaps(questions.filter(is_own, pl.col("scheduled").is_null())["question"])
    doubted, remarks = connector.doubt_schedules(questions, study)
    questions, notes = questions.with_columns(doubted.corrections(is_own)), notes + remarks

    wanted = listed.filter(~pl.col("question").is_in(doubted.questions))
    if doubted.questions and wanted.is_empty():
        raise AuditError("\n".join(remark.text for remark in remarks))
    if periods:
        timely = questions.filter(windows.in_periods(questions, periods), is_own)["question"]
        wanted = wanted.filter(pl.col("question").is_in(timely.implode()).any().over("market"))
    asked = windows.with_cutoffs(questions, study, source)
    needs = windows.wanted_windows(asked, wanted, as_of, connector.ENDS_AT_RESOLUTION)
    quote_types = sorted({QUOTE_TYPE_OF_RULE[rule] for rule in study.price})
    standing = [one for one in quote_types if max_age(study, source, horizons[0], one) is None]
    rows = needs.drop("is_due").iter_rows(named=True)
    jobs = [Window(**row, quote_types=quote_types, standing=standing) for row in rows]
    healing = Healing(connector, jobs, refetch_from)
    if connector.feed.may_ask:
        healing.ask()
    answers = healing.answers

    # A question that is not due is not scored, so nothing hangs on its window yet.
    lacking = [
        (window, answer)
        for window, answer, is_due in zip(jobs, answers, needs["is_due"], strict=True)
        if is_due and isinstance(answer, str)
    ]
    unfetched = [window for window, answer in lacking if answer == UNFETCHED]
    if unfetched and not connector.feed.failures:
        raise AuditError(
            f"Source '{source.name}': the archive lacks {len(unfetched):,} of the windows of prices that the study "
            f"needs, such as market {unfetched[0].market} at {moment(unfetched[0].end):%Y-%m-%d %H:%M} UTC. "
            "Run without --offline to fetch them, or add --as-of with the time of the last run."
        )
    kept = wanted.filter(~pl.col("market").is_in([window.market for window, _ in lacking]))
    markets, inputs, unknown = set(kept["market"]), dict[str, Input](), set[str]()
    remarked = {
        (f"{connector.name} no longer serves the prices, so they are left out", window.market)
        for window, answer in lacking
        if answer == GONE
    }
    for window, answer in zip(jobs, answers, strict=True):
        if isinstance(answer, Prices) and window.market in markets:
            remarked |= {(answer.remark, window.market)} if answer.remark else set()
            unknown |= {answer.unknown_field} if answer.unknown_field else set()
            for receipt in (connector.feed.first_alike(one, window.end) for one in answer.receipts):
                # A page of prices need not name its market, so the input's name does.
                name = f"{answered_request(receipt)}#{window.market}"
                if name not in inputs or inputs[name].receipt.time < receipt.time:
                    inputs[name] = Input(source=source.name, name=name, receipt=receipt)
    for remark, count in sorted(Counter(remark for remark, _ in remarked).items()):
        notes.append(Note(topic="venue", text=f"Source '{source.name}': for {count:,} of its markets, {remark}."))

    left_out = set(listed["question"]) - set(kept["question"])
    if not study.shares_namespace(source):
        strangers = set(questions.filter(is_own)["question"]) - set(listed["question"])
        if strangers:
            text = (
                f"Source '{source.name}': {len(strangers):,} questions of its tables, such as '{min(strangers)}', are "
                f"not among the markets chosen from {connector.name}, and are left out."
            )
            notes.append(Note(topic="venue", text=text))
        left_out |= strangers
    withheld = _archived(connector, doubted.model_copy(update={"questions": sorted(left_out)}))
    failed = listed.filter(pl.col("market").is_in([window.market for window in unfetched]))
    return FetchedPrices([*withheld, *inputs.values()], notes, len(failed), len(kept), healing.symptoms(), unknown)


def _skipped(connector: Connector, chosen: pl.DataFrame) -> list[Note]:
    start = f"Source '{connector.source.name}'"
    if chosen.is_empty():
        return [Note(topic="venue", text=f"{start}: none of {connector.name}'s markets matches its keys.")]
    idle = idle_notes(connector.source, connector.market_filter.idle_values(chosen))
    return idle + skipped_notes(connector.source, skipped_types(chosen))


def _archived(connector: Connector, withheld: Withheld) -> list[Input]:
    if withheld == Withheld():
        return []
    receipt = connector.feed.mark(WITHHELD, withheld.model_dump_json().encode())
    return [Input(source=connector.source.name, name=WITHHELD, receipt=receipt)]
