"""The method and the audit trail, which come last and folded; and the notes that must come first."""

from collections import defaultdict
from collections.abc import Iterator

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, among
from oddsaudit.report.blocks import Block, Columns, Fold, Heading, Items, Table, folded, left_out, ranged, tabulate
from oddsaudit.report.drawing import safe
from oddsaudit.report.words import Row
from oddsaudit.schemas.records import Input, Manifest
from oddsaudit.schemas.verdicts import FEWEST_EVENTS

MOST_LINES, MOST_FILES, MOST_REJECTS, LONGEST_NOTE, NOTES_ROOM = 60, 8, 20, 1500, 16_000
ALERTS = {
    "out_of_date": "Some of the data is out of date.",
    "scope": "This version covers only part of the study.",
    "cut": "This is only part of a study.",
    "results_as_prices": "Some prices are not forecasts.",
    "clustering": "The intervals are too narrow.",
}
TOPICS = {
    "exclusion": "Exclusions",
    "override": "Corrections to the data",
    "unmatched": "Rules that matched nothing",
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


def _fitted(lines: list[str], table: str) -> list[str]:
    kept, room = [], NOTES_ROOM
    for line in (words.shortened(line, LONGEST_NOTE) for line in lines[:MOST_LINES]):
        if (room := room - len(safe(line).encode())) >= 0:
            kept.append(line)
    return kept + [left_out(len(kept), len(lines), table)] * (len(kept) < len(lines))


def alerts(audit: Audit) -> list[tuple[str, list[str]]]:
    """What a reader must know before any figure: a headline, and its notes."""
    return [(lead, _fitted(audit.notes[topic], "notes")) for topic, lead in ALERTS.items() if topic in audit.notes]


def _terms(audit: Audit) -> Items:
    noun, cluster = audit.study.event_noun, audit.study.cluster
    unit = noun if cluster == "event" else cluster
    return Items(
        [
            "A forecast is one forecaster’s price on one yes-or-no question, read as a chance. It is the last price at "
            "or before a cutoff, which the horizon sets: nothing known later can choose it.",
            "Error is the Brier score, the mean of (chance − outcome)², where yes is 1 and no is 0. The lean, or bias, "
            "is the mean of chance − outcome in percentage points: positive means that yes was priced too high.",
            f"The questions of one {noun} are settled by one result. So a 95% interval takes each {unit}, not each "
            f"forecast, as one piece of evidence, and a verdict needs the worth of {FEWEST_EVENTS} of them.",
            "“Could be chance” means that the interval holds zero. It does not mean fair: it shows how large a gap "
            "could have been missed. Two different verdicts do not show that two forecasters differ.",
            "“Could be one shared swing” means that the gap does not hold once questions decided at about one time "
            "count as one, as when all the polls of an election miss the same way.",
            "“Could be a fluke among many” means that it fails Holm’s correction, which asks for stronger evidence the "
            "more figures are looked at. Verdicts are not corrected across horizons, and intervals not at all.",
            "A finding in bold is a claim about the forecaster beyond these questions, and passes a stricter test. The "
            "others say only what happened here. A gap is a diagnosis: not a cause, and not a profitable trade.",
            "The findings use the horizon and price at which most forecasters and cycles have forecasts; among equals, "
            "the study’s first price and its latest look. The results have no say in that choice.",
        ]
    )


def _rules(audit: Audit) -> Iterator[tuple[str, str]]:
    study, horizons = audit.study, audit.horizons
    yield (
        "Horizons",
        "; ".join(map(words.when, horizons))
        if len(horizons) < 13
        else f"{len(horizons):,}, from {horizons[0]} to {horizons[-1]}",
    )
    if any(label.startswith("open+") for label in horizons):
        yield "Follow-up", f"{study.follow_up} until a question is due, at horizons after opening"
    yield "Price", "; ".join(f"{rule} ({PRICES[rule]})" for rule in study.price)
    own = "".join(f"; {source.max_age} for {source.name}" for source in study.sources if source.max_age)
    yield "Oldest quote", (study.max_age or "24 hours, or a tenth of the horizon if that is longer") + own
    if study.price != ["last"]:
        own = "".join(f"; {s.max_spread:g} for {s.name}" for s in study.sources if s.max_spread is not None)
        yield "Widest spread", f"{study.max_spread:g}{own}"
    adjustments = ["a missing side is filled in as 1 − p"] * study.fill_missing_side
    way = f" ({study.rescale_sides})" * isinstance(study.rescale_sides, str)
    adjustments += [f"the sides of each {study.event_noun} are rescaled to sum to 1{way}"] * bool(study.rescale_sides)
    yield "Adjustments", "; ".join(adjustments) or "none: prices are scored as quoted"
    yield "Independent unit", study.cluster
    if study.controls:
        described = (
            f"{name} (the column {value})" if isinstance(value, str) else f"{name} (always {100 * value:g}%)"
            for name, value in study.controls.items()
        )
        yield "Baselines", "; ".join(described)


def _study_blocks(audit: Audit) -> Iterator[Block]:
    yield Table(["Rule", "Setting"], [(rule, words.shortened(text, LONGEST_NOTE)) for rule, text in _rules(audit)], 2)
    for topic in dict.fromkeys([*TOPICS, *audit.notes]):
        if topic in audit.notes and topic not in ALERTS:
            yield Heading(TOPICS.get(topic) or topic.replace("_", " ").capitalize())
            yield Items(_fitted(audit.notes[topic], "notes"))


def _robustness(audit: Audit) -> Iterator[Block]:
    where = (among("forecaster", audit.forecasters), among("horizon", [audit.lead.horizon]))
    rows = audit.table("bias", *where, f"(weighting = 'equal' OR {audit.at([audit.lead])})")
    yield (
        f"Prices {words.when(audit.lead.horizon)}. Elsewhere each forecast counts once (equal). Here each "
        f"{audit.study.event_noun} also counts once (event), or each forecast by what was traded (volume)."
    )
    columns: Columns = {
        "Price": "price_rule",
        "Weights": "weighting",
        "Verdict on the lean": audit.reading,
        "Lean (95% interval)": ranged("bias_pp"),
        "Error (95% interval)": ranged("brier"),
    }
    yield tabulate(audit, rows, columns, "bias", 4)


def _quote_quality(audit: Audit) -> Iterator[Block]:
    def three(row: Row, keys: str, factor: int) -> str:
        values = [row[key] for key in keys.split()]
        return words.NOTHING if None in values else " / ".join(words.number(factor * value, 1) for value in values)

    yield f"{audit.scope(audit.lead)}: the median / the 90th percentile / the most."
    columns: Columns = {
        "Age at the cutoff, hours": lambda row: three(row, "age_median_hours age_p90_hours age_max_hours", 1),
        "From bid to ask, points": lambda row: three(row, "spread_median spread_p90 spread_max", 100),
    }
    rows = audit.rows("quote_quality", audit.lead, "coalesce(age_max_hours, spread_max) IS NOT NULL")
    yield tabulate(audit, rows, columns, "quote_quality")


def _public(name: str) -> str:
    """A URL as it is. A path loses its folders, which are no business of the report's readers."""
    return words.shortened(name if "://" in name else name.replace("\\", "/").rpartition("/")[2], 200)


def _rejects(audit: Audit) -> Iterator[Block]:
    if rejects := audit.table("rejects", tail=f"LIMIT {MOST_REJECTS}"):
        total = audit.query("SELECT count(*) AS n FROM rejects")[0]["n"]
        rows = [
            [_public(row["file"] or ""), str(row["line"] or words.NOTHING), words.shortened(row["reason"] or "", 300)]
            for row in rejects
        ]
        table = Table(["File", "Line", "Reason"], rows, 3, note=left_out(len(rows), total, "rejects"))
        yield Fold(f"{words.counted(total, 'input row')} that could not be read", [table])


def _inputs(manifest: Manifest) -> Iterator[Block]:
    inputs: dict[str, list[Input]] = defaultdict(list)
    for one in manifest.inputs:
        inputs[one.source].append(one)
    header = [
        "Source",
        "Files",
        "Rows read",
        "Added by reshaping",
        "Dropped by its query",
        "Duplicates",
        "Unreadable",
        "Kept",
    ]
    counts = [
        [
            words.shortened(name, 80),
            *(
                f"{n:,}"
                for n in (len(inputs[name]), one.read, one.added, one.dropped, one.duplicates, one.rejected, one.stored)
            ),
        ]
        for name, one in [*manifest.counts.items()][:MOST_LINES]
    ]
    yield Table(header, counts, note=left_out(len(counts), len(manifest.counts), "manifest"))
    files = [
        [
            words.shortened(source, 80) or "the study",
            _public(one.name),
            f"{one.receipt.time:%Y-%m-%d}",
            one.receipt.sha256[:12],
        ]
        for source, own in inputs.items()
        for one in own[:MOST_FILES]
    ][:MOST_LINES]
    yield Table(
        ["Source", "File", "Read on", "SHA-256"], files, 2, note=left_out(len(files), len(manifest.inputs), "manifest")
    )
    yield f"Made with {', '.join(f'{name} {version}' for name, version in manifest.software.items())}."


def credits(audit: Audit) -> list[str]:
    tables = (table for source in audit.study.sources for table in (source, *source.questions))
    return _fitted([*dict.fromkeys(table.credit for table in tables if table.credit)], "manifest")


def method_blocks(audit: Audit, manifest: Manifest | None) -> Iterator[Block]:
    yield Fold("What the words mean, and how a verdict is reached", [_terms(audit)])
    yield Fold("This study’s rules, and what could not be checked", [*_study_blocks(audit)])
    yield from folded("The figures under other prices and weights", [*_robustness(audit)])
    yield from folded("How fresh the prices were", [*_quote_quality(audit)])
    yield from _rejects(audit)
    if manifest:
        yield Fold("The input files, and where their rows went", [*_inputs(manifest)])
