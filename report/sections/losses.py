"""What the figures leave out, each count beside its reason."""

from collections.abc import Iterator

import polars as pl

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, View, grouped, names
from oddsaudit.report.blocks import Block, Table, folded, left_out, tabulate
from oddsaudit.report.words import Row
from oddsaudit.schemas.records import Manifest

MUCH = 0.05  # of a forecaster's questions or a source's rows: this much is told on the first screen
MOST_TOLD, MOST_REASONS, LONGEST_REASON = 3, 20, 400
# Each status in a table's cell, and as a reason.
FATES = {
    "scored": ("scored", "Scored"),
    "pending": ("no result yet", "The result is not known yet"),
    "not_due": ("not due", "The question is not due yet"),
    "excluded": ("excluded", "The study excludes it"),
    "conflict": ("sources disagree", "The sources disagree on the result, the date or the price"),
    "no_schedule": ("no date", "The question has no date to count from"),
    "void": ("cancelled", "The question was cancelled"),
    "partial": ("part payout", "The result was neither yes nor no"),
    "already_known": ("already known", "The result was already known"),
    "no_quote": ("no price yet", "There was no price yet"),
    "no_price": ("no price", "There was no price of this kind"),
    "stale": ("too old", "The latest price was too old"),
    "wide_spread": ("wide spread", "Buyers’ and sellers’ prices were too far apart"),
}


def _exclusions(audit: Audit, view: View) -> list[Row]:
    def read() -> dict[View, list[Row]]:
        rows = audit.query(
            f"SELECT horizon, price_rule, forecaster, left(reason, {LONGEST_REASON}) AS reason, count(*) AS rows "
            f"FROM ledger WHERE status = 'excluded' AND {audit.is_own} AND {audit.at(audit.views)} "
            "GROUP BY ALL ORDER BY ALL"
        )
        return grouped(rows, "horizon", "price_rule")

    return audit.once("exclusions", read).get(view, [])


def _counts(audit: Audit, view: View) -> pl.DataFrame:
    return audit.statuses.filter(horizon=view.horizon, price_rule=view.price_rule)


def _reasons(audit: Audit, view: View) -> list[tuple[str, int, list[str]]]:
    """Each reason, with its number of forecasts and whose they are. The scored come first, then the largest."""
    totals = _counts(audit, view).sort("rows", descending=True, maintain_order=True)
    totals = totals.group_by("status", maintain_order=True).agg(pl.sum("rows"), "forecaster")
    found = [(FATES[status][1], count, who) for status, count, who in totals.rows() if status != "excluded"]
    if "excluded" in totals["status"]:
        for reason, rows in grouped(_exclusions(audit, view), "reason").items():
            found.append((f"Excluded: {reason}", sum(row["rows"] for row in rows), names(rows)))
    return sorted(found, key=lambda one: (one[0] != "Scored", -one[1]))


def _whose(audit: Audit, who: list[str]) -> str:
    return words.listed([words.shortened(name, 40) for name in who], 3)


def heavy_losses(audit: Audit, manifest: Manifest | None) -> list[str]:
    """What a reader must know was left out, a sentence each."""
    counts, told = _counts(audit, audit.lead), []
    listed = dict(counts.group_by("forecaster").agg(pl.sum("rows")).rows())
    for reason, count, who in _reasons(audit, audit.lead):
        theirs = sum(listed[name] for name in who)
        if reason != "Scored" and (count >= MUCH * theirs or not audit.has_pairs):
            share = f"{count:,} of {theirs:,}" if count < theirs else f"All {count:,}" if count > 1 else "The one"
            whose = f" by {_whose(audit, who)}" if len(who) < len(listed) else ""
            cause = reason.removeprefix("Excluded: ").rstrip(".")
            cause = cause if reason.startswith("Excluded") else cause[0].lower() + cause[1:]
            told.append(f"{share} forecast{'s' * (theirs > 1)}{whose}: {cause}.")
    if len(told) > MOST_TOLD + 1 and audit.has_pairs:
        told[MOST_TOLD:] = ["Others are listed under “Left out”."]
    for source, rows in manifest.counts.items() if manifest else ():
        if rows.rejected and rows.rejected >= MUCH * (rows.rejected + rows.stored):
            whole = rows.rejected + rows.stored
            told.append(f"{rows.rejected:,} of {whole:,} rows of the source {words.named(source)} could not be read.")
    return [*told, *(words.shortened(note, LONGEST_REASON) for note in audit.notes.get("unused", []))][:MOST_REASONS]


def loss_blocks(audit: Audit, view: View) -> Iterator[Block]:
    reasons = _reasons(audit, view)
    if not (lost := sum(count for reason, count, _ in reasons if reason != "Scored")):
        return
    listed = sum(count for _, count, _ in reasons)
    everyone = _counts(audit, view)["forecaster"].n_unique()
    rows = [
        [reason + f" ({_whose(audit, who)})" * (len(who) < everyone), f"{count:,}", words.percent(count / listed)]
        for reason, count, who in reasons[:MOST_REASONS]
    ]
    yield f"{audit.scope(view)}: {lost:,} of {words.counted(listed, 'forecast')} were not scored."
    yield Table(["What became of it", "Forecasts", "Share"], rows, note=left_out(len(rows), len(reasons), "ledger"))
    if waiting := [row for row in audit.rows("bias", view) if row["pending"]]:
        bounds = {
            "Awaited": lambda row: f"{row['pending']:,}",
            "Lean now": lambda row: words.points(row["bias_pp"]),
            "Could end at": lambda row: f"{words.points(row['bias_min_pp'])} to {words.points(row['bias_max_pp'])}",
            "Error now": lambda row: words.number(row["brier"]),
            "Error could end at": lambda row: f"{words.number(row['brier_min'])} to {words.number(row['brier_max'])}",
        }
        yield from folded(
            "How far the results still to come could move the figures", [tabulate(audit, waiting, bounds, "bias")]
        )
