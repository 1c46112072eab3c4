"""The markets that a source chooses from a dump. There may be millions, so they are read in pieces, and only once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from oddsaudit.sources.venues.listings import IS_QUESTION, SIGHTINGS, MarketFilter, changes, skipped_types
from oddsaudit.warehouse.cached_frames import read_cached_frame, write_cached_frame
from oddsaudit.warehouse.workspace import Workspace

PIECE_ROWS = 400_000


@dataclass(frozen=True)
class Piece:
    """Some whole markets."""

    chosen: pl.DataFrame  # the sightings that bring a change
    aliases: pl.DataFrame
    read: int  # over all pieces, this adds up to the dump's rows


def in_pieces(batches: Iterable[Piece], rows: int, market_filter: MarketFilter, scratch: Path) -> Iterator[Piece]:
    """Bring each market's sightings together, from batches of `rows` rows in all, and choose among them."""
    count, aliases, read = 1 + rows // PIECE_ROWS, [], 0
    for number, batch in enumerate(batches):
        placed = batch.chosen.with_columns(piece=pl.col("market").hash() % count)
        for (place,), own in placed.partition_by("piece", as_dict=True, include_key=False).items():
            own.write_ipc(scratch / f"markets-{place}-{number:06}", compression="lz4")
        aliases.append(batch.aliases)
        read += batch.read
    for place in range(count):
        files = sorted(scratch.glob(f"markets-{place}-*"))
        sightings = pl.concat([SIGHTINGS.to_frame(), *(pl.read_ipc(file.read_bytes()) for file in files)])
        chosen = market_filter.choose(changes(sightings))
        own = pl.concat(aliases).join(chosen.filter(IS_QUESTION), on="question", how="semi")
        yield Piece(chosen, own, read if place == 0 else 0)


def save_pieces(pieces: Iterable[Piece], folder: Path) -> None:
    for place, piece in enumerate(pieces):
        piece.chosen.write_ipc(folder / f"chosen-{place:06}-{piece.read}", compression="lz4")
        piece.aliases.write_ipc(folder / f"aliases-{place:06}", compression="lz4")


def saved_pieces(folder: Path) -> Iterator[Piece]:
    for path in sorted(folder.glob("chosen-*")):
        _, place, read = path.name.split("-")
        chosen, aliases = (pl.read_ipc(file.read_bytes()) for file in (path, folder / f"aliases-{place}"))
        yield Piece(chosen, aliases, int(read))


@dataclass(frozen=True)
class Markets:
    """What a dump's trades and notes need to know of the chosen markets."""

    questions: pl.Series  # in order
    aliases: pl.DataFrame
    skipped: str

    @classmethod
    def of(cls, pieces: Iterable[Piece]) -> "Markets":
        questions, aliases, doubtful = [], [], []
        for piece in pieces:
            questions.append(piece.chosen.filter(IS_QUESTION)["question"].unique())
            aliases.append(piece.aliases)
            was_skipped = pl.col("market").is_in(pl.col("market").filter(pl.col("skipped").is_not_null()).implode())
            doubtful.append(piece.chosen.select("market", "question", "skipped", "problem").filter(was_skipped))
        return cls(pl.concat(questions).sort(), pl.concat(aliases), skipped_types(pl.concat(doubtful)))

    @classmethod
    def kept(cls, workspace: Workspace, cache: Path, key: str, read: Callable[[], "Markets"]) -> "Markets":
        """From the cache, unless it has another key."""
        row = read_cached_frame(workspace, cache)
        if key in row.columns:
            return cls(row[key][0], row["aliases"][0].struct.unnest(), row["skipped"][0])
        own = read()
        columns = {key: own.questions.implode(), "aliases": own.aliases.to_struct().implode(), "skipped": [own.skipped]}
        write_cached_frame(workspace, cache, pl.DataFrame(columns))
        return own

    def has(self, ids: pl.Series) -> pl.Series:
        """By a search, as a join would hash every question again for each batch of trades."""
        if self.questions.is_empty():
            return ids.is_in([]).fill_null(False)
        asked = ids.drop_nulls().unique()
        nearest = self.questions.gather(self.questions.search_sorted(asked).clip(0, len(self.questions) - 1))
        return ids.is_in(asked.filter(asked == nearest).implode()).fill_null(False)
