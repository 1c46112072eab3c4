"""Printing versions, differences, verifications and explanations."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import polars as pl

from oddsaudit.commands.terminal import Terminal, shown
from oddsaudit.schemas.units import SIGN_CONVENTION, STATUSES

if TYPE_CHECKING:
    from oddsaudit.flows.explaining import Explanation
    from oddsaudit.flows.history import Diff
    from oddsaudit.flows.reviewing import Recomputed

MOST_NAMED, MOST_SERIES = 30, 6
STATES = ("latest", "pinned", "pruned", "partial")


def show_versions(study: str, versions: pl.DataFrame, as_json: bool) -> None:
    terminal, listed, rows = Terminal(as_json), [], list[tuple[object, ...]]()
    for own in versions.partition_by("version"):
        entry = own.select("version", "published_at", "as_of", *STATES).row(0, named=True)
        headline = own.drop(*entry).drop_nulls("forecaster").to_dicts()
        listed.append(entry | {"headline": headline})
        lead: tuple[object, ...] = (entry["version"], entry["published_at"], ", ".join(filter(entry.get, STATES)))
        # The last horizon is the nearest, where a study lists them as usual.
        nearest = [row for row in headline if row["horizon"] == headline[-1]["horizon"]]
        for row in nearest[:MOST_SERIES]:
            labels = (row["forecaster"], row["horizon"], row["price_rule"])
            rows.append((*lead, *labels, f"{row['n']:,}", f"{row['bias_pp']:+z.2f}", f"{row['brier']:.6f}"))
            lead = ("", "", "")
        if len(nearest) > MOST_SERIES or not nearest:
            rows.append((*lead, f"({len(nearest) - MOST_SERIES} more)" if nearest else "(no pairs)", *[""] * 5))
    if not as_json:
        terminal.table(
            ["version", "published (UTC)", "", "forecaster", "horizon", "price", "pairs", "bias", "Brier"], rows, None
        )
        terminal.say(f"{SIGN_CONVENTION} --json has every horizon.")
    latest = next((entry["version"] for entry in listed if entry["latest"]), None)
    terminal.finish({"study": study, "latest": latest, "versions": listed})


def show_difference(difference: "Diff", as_json: bool) -> None:
    terminal, changes = Terminal(as_json), difference.changes
    terminal.say(f"From {changes.before} to {changes.after}\n", "bold")

    def moved(ends: tuple[float | None, float | None], form: str) -> str:
        return " to ".join("none" if end is None else format(end, form) for end in ends)

    def share(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    rows: list[tuple[str, ...]] = []
    for series in changes.series:
        label = f"{series.forecaster}, {series.horizon}, {series.price_rule}"
        rows.append((label, moved(series.n, ","), moved(series.bias_pp, "+z.4f"), moved(series.brier, ".6f")))
        rows += [
            (f"  {cause.cause}", f"{cause.questions:,}", share(cause.bias_pp, "+z.4f"), share(cause.brier, "+z.6f"))
            for cause in series.causes
        ]
    if rows:
        terminal.table(["", "pairs", "bias", "Brier"], rows, most=200)
    terminal.say(f"{SIGN_CONVENTION} The causes' shares add up to each change." if rows else "No pair changed.")
    weights = difference.questions.group_by("cause", "namespace", "question", "name").agg(pl.col("brier").abs().sum())
    for (cause,), questions in weights.sort("cause", -pl.col("brier"), "name").group_by("cause", maintain_order=True):
        terminal.say(f"\n{cause.capitalize()} ({len(questions):,}):", "bold")
        terminal.say("\n".join(f"  {name}" for name in questions["name"].head(MOST_NAMED).sort()))
        if len(questions) > MOST_NAMED:
            terminal.say(f"  ... and {len(questions) - MOST_NAMED:,} that weigh less; --json has them all.")
    for sentence in changes.other:
        terminal.say(f"\n{sentence}")
    terminal.finish(changes.model_dump() | {"questions": difference.questions})


def show_verification(
    version: str, release: str, problems: list[str], recomputed: "Recomputed | None", as_json: bool
) -> None:
    """`recomputed` comes with a sound version of another release."""
    terminal = Terminal(as_json)
    document = {"version": version, "identical": not problems, "problems": problems}
    if recomputed is None:
        verdict = "differs:" if problems else "is identical to its rebuild from the archive, and its files are intact."
        terminal.say("\n  ".join([f"Version {version} {verdict}", *problems]))
    else:
        terminal.say(f"Version {version} is sound: its files and inputs match their hashes.")
        terminal.say(f"It was built by oddsaudit {release}, which is the release that rebuilds it exactly.")
        if recomputed.refusal:
            terminal.say(f"This release would compute none of its tables, as it stops:\n  {recomputed.refusal}")
        elif tables := [f"{name}: {how}" for name, how in recomputed.tables.items()]:
            terminal.say("\n  ".join(["This release would compute these tables otherwise:", *tables]))
        else:
            terminal.say("This release computes every table the same.")
        document["identical"] = not (recomputed.tables or recomputed.refusal)
        document |= {"release": release, "computed_otherwise": recomputed.tables, "refusal": recomputed.refusal}
    terminal.finish(document)


def show_explanations(explanations: list["Explanation"], as_json: bool) -> None:
    from oddsaudit.flows.explaining import FACTS

    terminal = Terminal(as_json)
    for explanation in [] if as_json else explanations:
        first = explanation.picks[0].row
        terminal.say(f"{explanation.question} (in {explanation.namespace})", "bold")
        for name in FACTS:
            if first[name] is not None:
                terminal.say(f"  {name}: {shown(first[name])}")
        for reason in {pick.row["reason"] for pick in explanation.picks if pick.row["status"] != "excluded"} - {None}:
            terminal.say(f"  overridden by the study: {reason}")
        terminal.say("\nWhat the inputs say of the outcome:" + " nothing to show.\n" * explanation.claims.is_empty())
        _without_blank_columns(terminal, explanation.claims)
        terminal.say("The outcome as published:")
        _without_blank_columns(terminal, explanation.outcomes)
        for pick in explanation.picks:
            terminal.say(_verdict(pick.row), "bold" if pick.row["source"] else "")
            _without_blank_columns(terminal, pick.quotes)
        terminal.say("\nTimes are UTC.\n")
    terminal.finish({"questions": [asdict(explanation) for explanation in explanations]})


def _verdict(row: dict[str, Any]) -> str:
    facts = "".join(
        f", {name} {shown(row[name])}" for name in ("cutoff", "p", "y", "adjustment") if row[name] is not None
    )
    why = row["reason"] if row["status"] == "excluded" else f"{STATUSES[row['status']]}."
    return f"{row['forecaster']} at {row['horizon']} ({row['price_rule']}){facts}. {row['status']}: {why}"


def _without_blank_columns(terminal: Terminal, frame: pl.DataFrame) -> None:
    from oddsaudit.flows.explaining import without_blanks

    if len(frame):
        terminal.frame(without_blanks(frame))
