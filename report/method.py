"""The closing sections: the method, the study's rules and notes, and the sources."""

from collections import defaultdict
from collections.abc import Iterator

from oddsaudit.report import words
from oddsaudit.report.audit import Audit
from oddsaudit.report.blocks import Block, Finding, Fold, Heading, Items, Table, left_out, tabulate
from oddsaudit.schemas.records import Input, Manifest
from oddsaudit.schemas.sources import DEFAULT_KIND
from oddsaudit.schemas.units import SIGN_CONVENTION
from oddsaudit.schemas.verdicts import DOUBTS, FEWEST_EVENTS

MOST_NOTES, MOST_FILES, MOST_REJECTS = 40, 8, 20
ALERTS = {"out_of_date": "Some of the data is out of date.", "scope": "This version covers only part of the study."}
REASONS = {"exclusion": "Exclusions", "override": "Overrides", "unmatched": "Rules that matched nothing"}
TOPICS = REASONS | {
    "unchecked": "What could not be checked",
    "disagreement": "Where the inputs disagree",
    "days": "Questions with no event",
    "matches": "Matched questions",
    "venue": "About the venues",
}
PRICES = {
    "last": "the last trade or stated probability",
    "mid": "halfway from bid to ask",
    "bid": "the best bid",
    "ask": "the best ask",
}


def _notes(audit: Audit, topic: str) -> list[str]:
    notes = audit.notes[topic]
    if topic in REASONS or len(notes) <= MOST_NOTES:
        return notes
    return [*notes[:MOST_NOTES], left_out(MOST_NOTES, len(notes), "notes")]


def alerts(audit: Audit) -> list[Finding]:
    """What a reader must know before any figure."""
    return [
        Finding(lead, _notes(audit, topic), is_caution=True) for topic, lead in ALERTS.items() if topic in audit.notes
    ]


def method_blocks(audit: Audit) -> Iterator[Block]:
    unit = audit.unit
    yield Items(
        [
            f"{SIGN_CONVENTION} Brier is mean((p − y)²).",
            "Only what was knowable at the cutoff chooses a price: it is the last quote at or before the cutoff. "
            "A horizon counts from the scheduled time or the opening, never from when the question really closed.",
            f"Intervals are 95%. They take each {unit}, not each pair, as independent: a score interval, on a "
            f"jackknife that leaves out one {unit} at a time. One {unit} gives no interval, except in a bin.",
            f"A verdict needs {FEWEST_EVENTS} effective {unit}s; uneven ones count for fewer. “Too high” and “too low” "
            "hold even if every pending question goes against them; otherwise the verdict is “awaiting outcomes”. "
            "“Not detected” does not mean fair: the interval shows how large a bias could have been missed.",
            "A finding is “in doubt” if " + "; or if ".join(DOUBTS.values()) + ".",
            "A finding in bold is a claim about the forecaster, and has passed a stricter test. The others are facts "
            "of this sample.",
            "The report leads with the horizon and price rule at which most forecasters and cycles have pairs; among "
            "equals, the study's first price rule and its latest look. The figures have no say in that choice.",
        ]
    )
    yield Heading("This study's rules")
    yield Table(["Rule", "Setting"], list(_rules(audit)), 2)
    for topic in dict.fromkeys([*TOPICS, *audit.notes]):
        if topic in audit.notes and topic not in ALERTS:
            yield Heading(TOPICS.get(topic) or topic.replace("_", " ").capitalize())
            yield Items(_notes(audit, topic))


def _rules(audit: Audit) -> Iterator[tuple[str, str]]:
    study = audit.study
    yield "Horizons", "; ".join(f"{label} ({words.when(label)})" for label in audit.horizons)
    if any(label.startswith("open+") for label in audit.horizons):
        yield "Follow-up", f"{study.follow_up} until a question is due, at horizons after opening"
    yield "Price", "; ".join(f"{rule} ({PRICES[rule]})" for rule in study.price)
    own = "".join(f"; {source.max_age} for {source.name}" for source in study.sources if source.max_age)
    yield "Oldest quote", (study.max_age or "24 hours, or a tenth of the horizon if that is longer") + own
    if study.price != ["last"]:
        own = "".join(f"; {s.max_spread:g} for {s.name}" for s in study.sources if s.max_spread is not None)
        yield "Widest spread", f"{study.max_spread:g}{own}"
    adjustments = ["a missing side is filled in as 1 − p"] * study.fill_missing_side
    adjustments += ["an event's sides are rescaled to sum to 1"] * study.rescale_sides
    yield "Adjustments", "; ".join(adjustments) or "none: prices are scored as quoted"
    yield "Independent unit", study.cluster
    yield "Bins", f"{len(study.bin_edges()) - 1}, each closed on the left; the last also holds 100%"
    if study.controls:
        described = (
            f"{name} (the column {value})" if isinstance(value, str) else f"{name} (always {100 * value:g}%)"
            for name, value in study.controls.items()
        )
        yield "Controls", "; ".join(described)


def _public(name: str) -> str:
    """A URL as it is. A path loses its folders, which are no business of the report's readers."""
    return words.shortened(name if "://" in name else name.replace("\\", "/").rpartition("/")[2], 200)


def source_blocks(audit: Audit, manifest: Manifest) -> Iterator[Block]:
    inputs: dict[str, list[Input]] = defaultdict(list)
    for one in manifest.inputs:
        inputs[one.source].append(one)
    lines = []
    for source in audit.study.sources:
        credits = dict.fromkeys(filter(None, (table.credit for table in (source, *source.questions))))
        kind = "" if source.kind == DEFAULT_KIND else f" ({source.kind})"
        lines.append(f"{source.name}{kind}: {' '.join(credits) or 'the study gives no credit.'}")
    yield Items(lines)

    yield Heading("Input rows")
    figures = {
        "Read": "read",
        "Added by reshaping": "added",
        "Dropped by sql": "dropped",
        "Duplicates": "duplicates",
        "Rejected": "rejected",
        "Stored": "stored",
    }
    counts = [{"source": name, "files": len(inputs[name]), **dict(one)} for name, one in manifest.counts.items()]
    yield tabulate(counts, {"Source": "source"}, {"Files": "files", **figures}, "manifest")
    if rejects := audit.query(f"FROM rejects LIMIT {MOST_REJECTS}"):
        total = audit.query("SELECT count(*) AS n FROM rejects")[0]["n"]
        yield f"The figures leave out {words.counted(total, 'input row')} that could not be read."
        labels = {
            "File": lambda row: _public(row["file"] or ""),
            "Line": lambda row: str(row["line"] or words.NOTHING),
            "Reason": lambda row: words.shortened(row["reason"] or "", 300),
        }
        yield tabulate(rejects, labels, {}, "rejects", total)

    files = [
        [source or "the study", _public(one.name), f"{one.receipt.time:%Y-%m-%d}", one.receipt.sha256[:12]]
        for source, own in inputs.items()
        for one in own[:MOST_FILES]
    ]
    total = len(manifest.inputs)
    note = f"Showing {len(files):,} of {total:,}. manifest.json lists them all." if total > len(files) else ""
    yield Fold("The input files", [Table(["Source", "File", "Read on", "SHA-256"], files, 2, note)])
