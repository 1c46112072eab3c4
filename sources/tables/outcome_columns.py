"""What a table says happened. Rows whose outcome cannot be read are no random sample, so they stay, as pending."""

import json
from collections.abc import Sequence

import polars as pl

from oddsaudit.schemas.columns import OUTCOME
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.stages import RESOLUTIONS, empty, filled_out
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.sources.tables.mapping import FILE, LINE
from oddsaudit.sources.tables.roles import RoleReader, because
from oddsaudit.transforms import cells

SETTLED = ("outcome", "payout", "resolved_at")
WINNER, MATTERS = "__winner", "__matters"  # the latter: whether an unreadable winner would cost a priced question
STAYS = "so its question stays pending"
NOT_AN_OUTCOME = f"is not an outcome, {STAYS}: write yes, no, void or a fraction, or give its meaning under `outcomes`"
NOT_A_SIDE = f"names no side, {STAYS}: correct it, or give its meaning under `outcomes`"
# `about` is the question or event whose outcome the word is.
UNKNOWN_WORDS = pl.DataFrame(schema={"file": pl.UInt32, "line": pl.UInt32, "word": pl.String, "about": pl.String})


def read_outcomes(reader: RoleReader) -> dict[str, pl.Series]:
    """Each row's `outcome` and `payout`, or its `winner`."""
    if reader.has("winner"):
        return {WINNER: cells.texts(reader.cells("winner"))}
    if not reader.has("outcome"):
        return {}
    meanings = reader.keys.outcomes
    for word, meaning in meanings.items():
        if cells.outcomes(pl.Series([meaning or "pending"]))["outcome"].has_nulls():
            raise AuditError(f"`outcomes` turns '{word}' into '{meaning}'. Write yes, no, void, pending or a fraction.")
    return cells.outcomes(reader.cells("outcome"), meanings).to_dict()


def keep_unread_pending(
    reader: RoleReader, said: dict[str, pl.Series], question: pl.Series, is_priced: pl.Series
) -> pl.DataFrame:
    """Add `resolved_at` to `said`, and list the cells that cannot be read. Returns the unknown words."""
    rows = reader.rows.select(file=FILE, line=LINE)
    unknown, listed = UNKNOWN_WORDS, reader.no_row

    def in_question(flags: pl.Series) -> pl.Series:
        return pl.DataFrame({"question": question, "flag": flags}).select(pl.col("flag").any().over("question"))["flag"]

    def matters() -> pl.Series:
        # A file with no price at all settles the questions of other files.
        has_none = rows.with_columns(priced=is_priced).select(~pl.col("priced").any().over("file")).to_series()
        return (in_question(is_priced) | has_none) & ~reader.bad

    if "outcome" in said:
        raw = reader.cells("outcome")
        listed = reader.unread(raw.fill_nan(None) if raw.dtype.is_float() else raw, said["outcome"])
    if listed.any():
        listed &= matters()
        reader.record(listed, because(raw, NOT_AN_OUTCOME))
        unknown = rows.with_columns(word=cells.texts(raw), about=question.cast(pl.String)).filter(listed).unique()
    if WINNER in said:
        said[MATTERS] = matters()
    if reader.has("resolved_at"):
        read, faults = reader.times_and_faults("resolved_at")
        said["resolved_at"] = read["instant"]
        for bad, reason in faults:
            if bad.any():
                reader.record(bad & matters() & ~listed, reason)
                undated = in_question(bad) & ~in_question(read["instant"].is_not_null())
                if "outcome" in said:
                    undated &= said["outcome"].ne_missing("void")
                for name in said.keys() & {"outcome", "payout", WINNER}:
                    withheld = pl.lit("pending" if name == WINNER else None)
                    said[name] = pl.select(pl.when(undated).then(withheld).otherwise(said[name])).to_series()
    return unknown


def resolutions(described: pl.DataFrame) -> pl.DataFrame:
    """Each distinct claim about an outcome. In a table, a blank or `unresolved` claims nothing."""
    if not (settled := [name for name in SETTLED if name in described.columns]):
        return empty(RESOLUTIONS)
    frame = described.select("question", "file", "line", *settled)
    frame = filled_out(frame.cast({"question": pl.String}), RESOLUTIONS).with_columns(
        pl.col("outcome").fill_null("pending")
    )
    claims = frame.filter((pl.col("outcome") != "pending") | pl.col("resolved_at").is_not_null())
    return claims.unique(["question", *SETTLED], keep="first") if cells.has_repeats(claims["question"]) else claims


def settle_winners(named: pl.DataFrame, keys: Parsing) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """From whole files' questions with their `side`, `event` and `winner`: claims, rejects and unknown words."""
    # An event's winner may be typed on only one of its rows.
    typed = pl.when(pl.col(WINNER).is_null().all().over("file", "question")).then(
        pl.col(WINNER).min().over("file", "event")
    )
    named = named.with_columns(pl.col(WINNER).fill_null(pl.when(pl.col("event").is_not_null()).then(typed)))
    word = cells.folded(named[WINNER])
    own = dict(zip(cells.folded(pl.Series(list(keys.outcomes), dtype=pl.String)), keys.outcomes.values(), strict=True))
    meant = cells.folded(word.replace(own))
    won = pl.lit(meant) == pl.lit(cells.folded(named["side"]))
    as_word = pl.lit(meant.replace_strict(cells.OUTCOME_WORDS, default=None, return_dtype=pl.String))
    rows = named.with_columns(meant=meant, won=won.fill_null(False))
    sides = rows.select("file", "event", meant=cells.folded(rows["side"]), is_side=True).unique()
    rows = rows.join(sides, on=["file", "event", "meant"], how="left", maintain_order="left")
    outcome = (
        pl.when("is_side").then(pl.when("won").then(pl.lit("yes")).otherwise(pl.lit("no")))
        .when(as_word.is_in(["void", "pending"]) | ((as_word == "no") & pl.lit(word.is_in(list(own))))).then(as_word)
    )  # fmt: skip
    rows = rows.with_columns(outcome=outcome.cast(OUTCOME))
    rows = rows.with_columns(
        payout=pl.col("outcome").replace_strict({"yes": CERTAIN, "no": 0}, default=None, return_dtype=pl.Int32)
    )
    unread = rows.filter(MATTERS, pl.col("outcome").is_null(), pl.col("meant").is_not_null())
    unread = unread.filter(~cells.is_marker(unread[WINNER], keys.missing))
    unknown = unread.select("file", "line", word=WINNER, about="event").unique(maintain_order=True)
    reason = because(unknown["word"].alias("winner"), NOT_A_SIDE)(pl.int_range(len(unknown), eager=True))
    return resolutions(rows), unknown.select("file", "line").with_columns(reason=reason), unknown


def refuse_unknown_words(unknown: pl.DataFrame, with_a_no: set[int], is_winner: bool, names: Sequence[str]) -> None:
    """One odd cell is a slip. A word that recurs is the file's own, as is a code where nothing else says NO."""
    unknown = unknown.with_columns(folded=cells.folded(unknown["word"])).sort("file", "line", "word")
    is_code = pl.col("folded").str.contains(r"^-?\d$") & ~pl.col("file").is_in(list(with_a_no)) & (not is_winner)
    own = unknown.filter((pl.col("about").n_unique().over("file", "folded") > 1) | is_code)
    for file, line in own.select("file", "line").head(1).rows():
        words = cells.shown(own.filter(file=file).unique("folded", keep="first", maintain_order=True)["word"])[:5]
        listed = ", ".join(f"'{word}'" for word in words)
        key = json.dumps(words[0], ensure_ascii=False)
        if is_winner:
            cause = f"the winner is no side's name where it is {listed}"
            mend = (
                f'outcomes = {{ {key} = "pending" }}, with a side\'s name, no if every listed side lost, void if bets '
                "were returned, or pending. A column of yes and no is an `outcome` instead"
            )
        else:
            cause = f"the outcome is not a known word or a payout from 0 to 1 where it is {listed}"
            meaning = '"yes", "1" = "no"' if words[0] == "2" and file not in with_a_no else '"pending"'
            mend = f"outcomes = {{ {key} = {meaning} }}, with yes, no, void or pending"
        place = names[file] + (f", line {line}" if line else "")
        raise AuditError(f"{place}: {cause}. Say what each of the file's words or codes means, as in {mend}.")
