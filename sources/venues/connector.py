"""What the venues that list markets have in common: keeping the list up to date, and knowing what it covers."""

import hashlib
import json
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
import xxhash

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import FetchError
from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.schemas.records import Input, Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY, HOUR
from oddsaudit.sources.registry import kind_named
from oddsaudit.sources.tables.reading import is_too_bad
from oddsaudit.sources.venues.feed import Feed, Objection, Response, lacks_list, now, objects, request_of
from oddsaudit.sources.venues.history import History
from oddsaudit.sources.venues.listings import IS_QUESTION, MarketFilter, label
from oddsaudit.sources.venues.responses import Parser, response_pages, sight
from oddsaudit.transforms.times import microseconds
from oddsaudit.transforms.withholding import Withheld
from oddsaudit.warehouse import raw

RESUME_WITHIN = 12 * HOUR  # the pages of an interrupted listing are taken up again for this long
RECHECK_FOR = 30 * DAY  # an outcome that may change unannounced is read on every run for this long
Filters = dict[str, object]


@dataclass(frozen=True)
class Listed:
    """A listing that was finished. It is archived, so that later runs know which markets were all seen, and when."""

    market_filter: MarketFilter
    began: int
    ended: int
    is_full: bool  # it took nothing on trust from an earlier one


class Connector(History):
    ADDRESS: ClassVar[str]
    RATE: ClassVar[float]  # requests a second
    PARSER: ClassVar[Parser]
    ID_FIELDS: ClassVar[tuple[str, ...]] = ("id",)  # of the rows of a listing
    NEEDED_FIELDS: ClassVar[tuple[str, ...]] = ()  # without which they would pass for open markets
    EXAMPLE_HORIZON: ClassVar[str] = "7d"
    ENDS_AT_RESOLUTION: ClassVar[bool] = True  # a window past the outcome is moved back to it

    def __init__(self, feed: Feed) -> None:
        self.feed, self.source = feed, feed.source
        self.base, self.market_filter = feed.base, MarketFilter.of(self.source)
        self.name = kind_named(self.source.kind).title
        self.marker = f"{request_of(self.base)}/#listed-{self.source.kind}"
        self._began = self._resume_from = self._fresh_from = now()
        self._sighted: tuple[list[Input], pl.DataFrame] | None = None
        self._fields: set[str] = set()
        self._linked: tuple[int, pl.DataFrame] | None = None

    @abstractmethod
    def list_markets(self, earlier: list[Listed]) -> bool:
        """Fetch what is new since the earlier listings, if any. Returns whether it listed everything afresh."""

    def listed_rows(self, body: Any) -> list[dict[str, Any]]:
        """The markets of a page, if they should all have the NEEDED_FIELDS."""
        return objects(body, "markets")

    def unknown_fields(self) -> list[str]:
        """The needed fields that none of this run's listed markets had."""
        return [name for name in self.NEEDED_FIELDS if name not in self._fields] if self._fields else []

    def refuse_gaps(self, unscheduled: pl.Series) -> None:
        """Stop if these questions lack a schedule only because it was never fetched."""

    def doubt_schedules(self, questions: pl.DataFrame, study: Study) -> tuple[Withheld, list[Note]]:
        """The venue's schedules that the study may not use, and what its readers must be told of them."""
        return Withheld(), []

    def hints(self) -> list[str]:
        """Likely mistakes in the source's keys."""
        return []

    def covers(self, market_filter: MarketFilter) -> bool:
        return market_filter.covers(self.market_filter)

    def listings(self, covering: bool = True) -> list[Listed]:
        found = []
        for receipt in self.feed.receipts:
            if receipt.request == self.marker:
                market_filter, began, is_full = json.loads(raw.checked_blob(self.feed.workspace, receipt).read_bytes())
                found.append(Listed(MarketFilter(*market_filter), began, microseconds(receipt.time), is_full))
        return [listed for listed in found if not covering or self.covers(listed.market_filter)]

    def refresh(self, afresh: bool = False) -> None:
        earlier, self._began = self.listings(), now()
        self._resume_from = max([now() - RESUME_WITHIN, *(listed.ended for listed in self.listings(covering=False))])
        # A first listing resumes wherever it was cut off. A later one starts from the top, where the news is.
        self._fresh_from = self._began if earlier else self._resume_from
        is_full = self.list_markets([] if afresh else earlier)
        chosen = self.chosen()
        # A later sighting may be readable where an earlier one was not.
        unread = chosen.group_by("market").agg(pl.col("problem").last()).drop_nulls()
        if unread.height > 1 and is_too_bad(unread.height, chosen["market"].n_unique()):
            raise FetchError(
                f"{unread.height:,} of {self.name}'s markets cannot be read ({min(unread['problem'])}). "
                "Its API may have changed: upgrade oddsaudit."
            )
        self.feed.mark(self.marker, json.dumps([astuple(self.market_filter), self._began, is_full]).encode())

    def page(self, address: str, objection: Objection, continues: bool = False) -> Response:
        response = self.feed.get(address, objection, self._resume_from if continues else self._fresh_from)
        self._began = min(self._began, microseconds(response.receipt.time))
        self._fields.update(*self.listed_rows(response.body))
        return response

    def walk(self, address: Callable[[str | None], str], key: str, cursor_key: str) -> Iterator[list[dict[str, Any]]]:
        """Pages until the cursor is gone: a short page need not be the last."""
        cursor, cursors, contents = None, set[str](), set[bytes]()

        def digest(body: Any) -> bytes:
            ids = [[row.get(name) for name in self.ID_FIELDS] for row in objects(body, key)]
            return xxhash.xxh3_128_digest(json.dumps(ids).encode())

        def objection(body: Any) -> str | None:
            if complaint := lacks_list(body, key):
                return complaint
            following = body.get(cursor_key)
            repeats = following and (str(following) in cursors or (body[key] and digest(body) in contents))
            return "repeated an earlier page and its cursor, so the listing would never end" if repeats else None

        for number in self.counted_pages():
            body = self.page(address(cursor), objection, continues=number > 0).body
            yield objects(body, key)
            if not body.get(cursor_key):
                return
            cursors.add(cursor := str(body[cursor_key]))
            contents.add(digest(body))

    def is_unseen(self) -> pl.Expr:
        """Whether this listing has not come across a market."""
        return pl.col("last_seen") < self._began

    def sighted(self) -> tuple[list[Input], pl.DataFrame]:
        """Every page of listings in the archive, and the changes in them. Only new pages are parsed."""
        pattern, base = re.compile(self.PARSER.LISTING), request_of(self.base) + "/"
        receipts = [
            receipt
            for receipt in self.feed.receipts
            if receipt.request.startswith(base) and "#" not in receipt.request and pattern.search(receipt.request)
        ]
        if self._sighted is None or len(self._sighted[0]) != len(receipts):
            receipts.sort(key=lambda receipt: (receipt.time, receipt.request))
            inputs = [Input(source=self.source.name, name=receipt.request, receipt=receipt) for receipt in receipts]
            done, known = self._remembered(inputs)
            pages = response_pages(self.feed.workspace, inputs[done:], done)
            self._sighted = inputs, sight(self.PARSER.sightings, pages, known).changes
            if done < len(inputs):
                self._remember(*self._sighted)
        return self._sighted

    def _memory(self) -> Path:
        return self.feed.workspace.cache / "listings" / hashlib.sha256(self.marker.encode()).hexdigest()[:32]

    def _seal(self, inputs: Sequence[Input], content: bytes) -> bytes:
        pages = [(member.receipt.sha256, member.name, str(member.receipt.time)) for member in inputs]
        return xxhash.xxh3_128_digest(json.dumps([parser_fingerprint(), pages]).encode() + content)

    def _remember(self, inputs: list[Input], changes: pl.DataFrame) -> None:
        content = changes.write_ipc(None, compression="lz4").getvalue()
        head = len(inputs).to_bytes(8) + self._seal(inputs, content)
        self.feed.workspace.write(self._memory(), head + content, durable=False)

    def _remembered(self, inputs: list[Input]) -> tuple[int, pl.DataFrame | None]:
        with suppress(FileNotFoundError):
            kept = self._memory().read_bytes()
            done, seal, content = int.from_bytes(kept[:8]), kept[8:24], kept[24:]
            if seal == self._seal(inputs[:done], content):
                return done, pl.read_ipc(content)
        return 0, None

    def chosen(self, ignoring: Sequence[str] = ()) -> pl.DataFrame:
        inputs, changes = self.sighted()
        if self._linked is None or self._linked[0] != len(inputs):
            self._linked = len(inputs), self.PARSER.link(changes)
        return self.market_filter.choose(self._linked[1], ignoring)

    def unsettled(self) -> list[str]:
        """The chosen markets that still await an outcome, and that this listing has not come across."""
        latest = self.chosen().filter(IS_QUESTION).unique("market", keep="last")
        return sorted(latest.filter(~pl.col("closed"), self.is_unseen())["market"])

    def watermark(self, earlier: list[Listed], column: str, overlap: int, among: pl.DataFrame | None = None) -> int:
        """How far back news can lie. The venue's own times bound it too, in case it froze or our clock runs ahead."""
        among = self.chosen(ignoring=["dates", "sample"]) if among is None else among
        newest = among.select(pl.col(column).max()).item()
        return max(0, min(earlier[-1].began, newest or earlier[-1].began) - overlap)

    def refuse_unknown_ids(self) -> None:
        labels = self.sighted()[1]["labels"]
        known = set(labels.str.extract_all("\nids:[^\n]*\n").explode().drop_nulls())
        for unknown in (value for value in self.source.ids if label("ids", value) not in known):
            raise AuditError(f"Source '{self.source.name}': {self.name} has no market '{unknown}'. Check `ids`.")

    def listing_inputs(self) -> list[Input]:
        """The pages that said something new of a chosen market, or of the events and series that markets are in."""
        inputs, changes = self.sighted()
        # A market whose date has moved into the filter's dates needs its first page too, or the lake would choose it.
        moved = self.chosen(ignoring=["dates"]).filter(
            pl.col("dated").is_between(self.market_filter.since, self.market_filter.until)
        )
        markets = pl.concat([self.chosen()["market"], moved["market"]])
        about = pl.col("market").is_in(markets.implode()) | pl.col("market").str.starts_with("/")
        return [inputs[file] for file in changes.filter(about)["file"].unique().sort()]


def has_full_listing(earlier: list[Listed], since: int) -> bool:
    return any(listed.is_full and listed.began > since for listed in earlier)


def in_groups(values: Sequence[str], size: int) -> list[list[str]]:
    return [list(values[at : at + size]) for at in range(0, len(values), size)]


def number(value: Any) -> float | None:
    """A payload's number, whether or not it came as text."""
    with suppress(TypeError, ValueError, OverflowError):
        return float(value) if abs(float(value)) < 1e18 else None
    return None
