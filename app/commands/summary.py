"""The short summary of a run or a score."""

from collections import Counter
from typing import Any

import polars as pl
import typer

from oddsaudit.api import Results
from oddsaudit.commands.terminal import Terminal
from oddsaudit.schemas.tables import SERIES
from oddsaudit.schemas.units import SIGN_CONVENTION, STATUSES

SOME_SOURCES_FAILED = 3  # the exit status of a run that published without fresh data from every source
SAMPLE_COLUMNS = ("forecaster", "question", "horizon", "price_rule", "cutoff", "quoted_at", "p", "y", "status")
SCORE_TABLES = ("bias", "bias_by_segment", "calibration", "decomposition", "calibration_slope", "status_counts")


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
        bias = results.bias.filter(~pl.col("forecaster").is_in(list(study.controls)), weighting="equal")
        _headline(terminal, results, bias.filter(price_rule=study.price[0]))
        document |= {"bias": results.bias.filter(weighting="equal")}
    _cautions(terminal, results)
    if results.version is None:
        terminal.say("Dry run: nothing was published.")
    else:
        terminal.say(f"{'Published' if results.published else 'Nothing new since'} version {results.version}", "bold")
        terminal.say(f"Report:   {results.report}\nDatabase: {results.database}")
    terminal.finish(document | {"rejects": len(results.rejects), "failed_sources": results.failed_sources})
    if results.failed_sources:
        raise typer.Exit(SOME_SOURCES_FAILED)


def show_scores(results: Results, as_json: bool) -> None:
    terminal, bias = Terminal(as_json), results.bias.filter(weighting="equal")
    _headline(terminal, results, bias)
    bins = results.calibration.filter(pl.col("n") > 0, weighting="equal")
    terminal.table(
        ["forecaster", "bin", "pairs", "mean p", "YES rate", "bias (95% interval)"],
        [
            (
                row["forecaster"],
                f"{row['bin_lo']:.2f} to {row['bin_hi']:.2f}",
                f"{row['n']:,}",
                f"{row['mean_p']:.3f}",
                f"{row['yes_rate']:.3f}",
                _points(row, "bias"),
            )
            for row in bins.to_dicts()
        ],
    )
    _cautions(terminal, results)
    tables = {name: results[name] for name in (*SCORE_TABLES, "rejects", "notes")}
    equal = {name: t.filter(weighting="equal") if "weighting" in t.columns else t for name, t in tables.items()}
    terminal.finish(equal | {"findings": _hidden_by_the_mean(bias), "sign_convention": SIGN_CONVENTION})


def _points(row: dict[str, Any], name: str) -> str:
    estimate, low, high = (row[f"{name}{end}_pp"] for end in ("", "_lo", "_hi"))
    return f"{estimate:+z.1f}" + (
        "" if low is None or (low < -100 and high > 100) else f" ({max(low, -100):+z.1f} to {min(high, 100):+z.1f})"
    )


def _bias_table(terminal: Terminal, bias: pl.DataFrame, labels: list[str]) -> None:
    labels = [name for name in labels if name != "horizon" or (bias[name] != "given").any()]
    terminal.table(
        [*labels, "pairs", "bias (95% interval)", "overconf.", "Brier", "verdict"],
        [
            (
                *(row[name] for name in labels),
                f"{row['n']:,}",
                _points(row, "bias"),
                f"{row['overconfidence_pp']:+z.1f}",
                f"{row['brier']:.4f}",
                row["verdict"].replace("_", " "),
            )
            for row in bias.to_dicts()
        ],
    )


def _headline(terminal: Terminal, results: Results, bias: pl.DataFrame) -> None:
    if bias.is_empty():
        terminal.say("No question has been scored yet.")
        return
    _bias_table(terminal, bias, ["forecaster", "horizon"])
    shown = bias.select("forecaster", "horizon", "price_rule", "weighting")
    segments = results.bias_by_segment.join(shown, on=shown.columns, how="semi", maintain_order="left")
    if results.version is None and len(segments):
        _bias_table(terminal, segments, ["forecaster", "split", "segment"])
    covered = results.overround.group_by("forecaster").agg(pl.min("covered_share"))
    if covering := sorted(covered.filter(pl.col("covered_share") >= 0.9)["forecaster"]):
        whose = "" if set(bias["forecaster"]) <= set(covering) else f" of {', '.join(covering[:10])}"
        terminal.say(f"The questions{whose} cover every answer, so overall bias is near zero by construction.")
    segments_at = Counter(segments["horizon"])
    nearest = segments.filter(horizon=max(reversed(bias["horizon"].to_list()), key=lambda label: segments_at[label]))
    by_cycle, by_side = nearest.filter(split="cycle | side"), nearest.filter(split="side")
    if results.version and len(sides := by_side if covering and by_cycle.is_empty() else by_cycle):
        _bias_table(terminal, sides, ["forecaster", "horizon", "segment"])
    if len(ranges := results.bias_across_cycles.join(nearest, on=SERIES, how="semi", maintain_order="left")):
        terminal.frame(ranges.drop("price_rule").with_columns(pl.col(pl.Float64).round(1)))
    terminal.say(SIGN_CONVENTION)
    for finding in _hidden_by_the_mean(bias)[:5]:
        terminal.say(finding)
    if bias["days"].is_between(1, 2).any() or by_cycle["days"].is_between(1, 2).any():
        terminal.say("Where the events were decided on a day or two, as in one election, one shared swing can explain")
        terminal.say("a bias. The verdict then describes that sample, not the forecaster.")
    if (bias["pending"] > 0).any():
        terminal.say("Some outcomes are pending: bias_min_pp and bias_max_pp say how far they could move the bias.")


def _hidden_by_the_mean(bias: pl.DataFrame) -> list[str]:
    """Forecasters whose errors are real but cancel out, each at its last such horizon."""
    misjudged = (pl.col("overconfidence_lo_pp") > 0) | (pl.col("overconfidence_hi_pp") < 0)
    hidden = bias.filter(misjudged, verdict="not_detected", pending=0).unique(
        "forecaster", keep="last", maintain_order=True
    )
    return [
        f"{row['forecaster']}: a bias {'of' if round(row['bias_pp'], 1) == 0 else 'near'} zero hides "
        f"{'overconfidence' if row['overconfidence_pp'] > 0 else 'underconfidence'}. Its prices are too "
        f"{'extreme' if row['overconfidence_pp'] > 0 else 'timid'}, and the errors cancel: overconfidence is "
        f"{_points(row, 'overconfidence')} points{'' if row['horizon'] == 'given' else ' at ' + row['horizon']}."
        for row in hidden.to_dicts()
    ]


def _cautions(terminal: Terminal, results: Results) -> None:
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
