"""The short summary of a run or a score."""

from typing import Any

import polars as pl
import typer

from oddsaudit.api import Results
from oddsaudit.commands.terminal import Terminal
from oddsaudit.report import words
from oddsaudit.schemas.records import Health
from oddsaudit.schemas.units import SIGN_CONVENTION, STATUSES
from oddsaudit.sources.health import described

SOME_SOURCES_FAILED = 3  # the exit status of a run that published without fresh data from every source, or every copy
MOST_FINDINGS, MOST_FORECASTERS, MOST_SOURCES = 6, 8, 6  # so that the summary fits a screen
SAMPLE_COLUMNS = ("forecaster", "question", "horizon", "price_rule", "cutoff", "quoted_at", "p", "y", "status")


def show_results(results: Results, as_json: bool) -> None:
    terminal, study = Terminal(as_json), results.study
    terminal.say(study.title or study.name, "bold")
    terminal.say(f"{study.note}\n" if study.note else "")
    document: dict[str, Any] = {"study": study.name}
    document |= {name: getattr(results, name) for name in ("version", "database", "report", "published")}
    if results.version is None:
        terminal.say("Sample picks (times are UTC):")
        sample = results.sample.filter(pl.int_range(pl.len()).over("horizon", "status") < 3)
        terminal.frame(sample.select(SAMPLE_COLUMNS))
        terminal.frame(results.status_counts)
        document |= {"sample": results.sample, "status_counts": results.status_counts}
    else:
        show_headline(terminal, results)
        document |= {"findings": results.findings, "bias": results.bias.filter(weighting="equal")}
    show_cautions(terminal, results)
    _sources(terminal, results)
    if results.version is None:
        terminal.say("Dry run: nothing was published.")
    else:
        terminal.say(f"{'Published' if results.published else 'Nothing new since'} version {results.version}", "bold")
        terminal.say(f"Report:   {results.report}\nDatabase: {results.database}")
    document |= {"sources": results.sources, "rejects": len(results.rejects)}
    terminal.finish(document | {"failed_sources": results.failed_sources, "failed_copies": results.failed_copies})
    if results.failed_sources or results.failed_copies:
        raise typer.Exit(SOME_SOURCES_FAILED)


def _sources(terminal: Terminal, results: Results) -> None:
    """Every source that is out of date, and the first few others."""
    sound = results.sources.filter(pl.col("problem").is_null())
    for row in sound.head(MOST_SOURCES).to_dicts():
        terminal.say(described(Health(**row)))
    if len(sound) > MOST_SOURCES:
        terminal.say(f"... and {len(sound) - MOST_SOURCES} more sound sources, which --json lists.")
    for row in results.sources.drop_nulls("problem").to_dicts():
        is_noted = results.notes["text"].str.contains(row["problem"], literal=True).any()
        terminal.say(described(Health(**row | {"problem": None if is_noted else row["problem"]})), "yellow")
    for problem in results.failed_copies:
        terminal.say(problem, "yellow")


def show_bin_table(terminal: Terminal, bins: pl.DataFrame) -> None:
    terminal.table(
        ["forecaster", "bin", "pairs", "mean p", "YES rate", "bias (95% interval)"],
        [
            (
                row["forecaster"],
                f"{row['bin_lo']:.2f} to {row['bin_hi']:.2f}",
                f"{row['n']:,}",
                f"{row['mean_p']:.3f}",
                f"{row['yes_rate']:.3f}",
                _points(row),
            )
            for row in bins.to_dicts()
        ],
    )


def _points(row: dict[str, Any]) -> str:
    estimate, low, high = (row[f"bias{end}_pp"] for end in ("", "_lo", "_hi"))
    says_nothing = low is None or (low <= -100 and high >= 100)
    return f"{estimate:+z.1f}" + ("" if says_nothing else f" ({low:+z.1f} to {high:+z.1f})")


def show_bias_table(terminal: Terminal, bias: pl.DataFrame, labels: list[str], most: int) -> None:
    terminal.table(
        [*labels, "pairs", "bias (95% interval)", "Brier", "verdict"],
        [
            (
                *(row[name] for name in labels),
                f"{row['n']:,}",
                _points(row),
                f"{row['brier']:.4f}",
                words.verdict(row["verdict"], row["doubt"]),
            )
            for row in bias.to_dicts()
        ],
        most,
    )


def show_headline(terminal: Terminal, results: Results) -> None:
    """The findings, and each forecaster's figures at the horizon and price rule that they lead with."""
    sample, *found = results.findings.to_dicts()
    terminal.say(sample["text"])
    for finding in found[:MOST_FINDINGS]:
        terminal.say(f"- {finding['text']}", "bold" if finding["is_claim"] else "")
    if len(found) > MOST_FINDINGS:
        terminal.say(f"... and {len(found) - MOST_FINDINGS} more in the table `findings`.")
    bias = results.bias.filter(horizon=sample["horizon"], price_rule=sample["price_rule"], weighting="equal")
    if len(bias := bias.filter(~pl.col("forecaster").is_in(list(results.study.controls)))):
        terminal.say()
        show_bias_table(terminal, bias, ["forecaster"], MOST_FORECASTERS)
        terminal.say(SIGN_CONVENTION)
    if (bias["pending"] > 0).any():
        terminal.say("Some outcomes are pending: bias_min_pp and bias_max_pp say how far they could move the bias.")


def show_cautions(terminal: Terminal, results: Results) -> None:
    counts = dict(results.status_counts.group_by("status").agg(pl.sum("rows")).rows())
    fates = ", ".join(f"{counts[status]:,} {status}" for status in reversed(STATUSES) if status in counts)
    terminal.say(f"Ledger rows: {fates}.")
    if len(rejects := results.rejects):
        terminal.say(f"Rows that could not be read: {len(rejects):,}. The `rejects` table has them all.", "yellow")
        for _, file, line, reason in rejects.head(3).rows():
            terminal.say(f"  {file}{f', line {line}' if line else ''}: {reason}")
    for topic, text in results.notes.rows():
        if topic not in ("override", "exclusion", "unchecked", "venue"):
            terminal.say(f"Matched nothing: {text}" if topic == "unmatched" else text, "yellow")
