"""The steps of the pipeline. Each may be run twice without harm, and says what it counted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from oddsaudit.flows.delivery import deliver
from oddsaudit.flows.events import Event
from oddsaudit.flows.head_start import head_start
from oddsaudit.flows.notifying import Notifier
from oddsaudit.flows.results import Results, published_results
from oddsaudit.flows.studies import StudyFile
from oddsaudit.report.findings import findings_table
from oddsaudit.report.page import render_report
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts, Note, Provenance
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS
from oddsaudit.sources.bundles import bundles_of
from oddsaudit.sources.fetching import Fetcher, Fetchers
from oddsaudit.sources.health import described, with_health
from oddsaudit.sources.keeping import keep_snapshots
from oddsaudit.sources.tables.match_sheet import read_matches
from oddsaudit.transforms.caveats import rule_notes, status_totals, unchecked
from oddsaudit.transforms.cycles import in_scope, with_cycles
from oddsaudit.transforms.groups import group_questions
from oddsaudit.transforms.halts import halt_notes, halt_waits
from oddsaudit.transforms.hindsight import mark_prices_that_are_results, refuse_close_as_schedule
from oddsaudit.transforms.ledger import build_ledger
from oddsaudit.transforms.matching import with_items
from oddsaudit.transforms.overrides import with_numbers
from oddsaudit.transforms.picks import Picks
from oddsaudit.transforms.plan import Plan, make_plan, unused_labels
from oddsaudit.transforms.prices import QUOTE_TYPE_OF_RULE
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.catalog import Lake, open_lake
from oddsaudit.warehouse.connections import beside
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.drafts import Draft, changes_since_latest, draft_version
from oddsaudit.warehouse.ingest import fill_lake
from oddsaudit.warehouse.lake_views import add_lake_views
from oddsaudit.warehouse.lookups import look_before_halts, look_up_quotes
from oddsaudit.warehouse.pruning import note_parts_in_use
from oddsaudit.warehouse.versions import DATABASE, REPORT, Versions
from oddsaudit.warehouse.workers import Workers, one_ahead, thread_pool
from oddsaudit.warehouse.workspace import Workspace, log


@dataclass(frozen=True)
class Selection:
    """Each question's cutoffs, and the quotes that stood at them."""

    plan: Plan
    picks: Picks
    notes: list[Note]


class Steps:
    emit: Callable[[Event], None] | None = None  # where events go, besides `notify`

    def __init__(self, workspace: Workspace, study: Study, workers: Workers) -> None:
        self.workspace, self.study, self.workers = workspace, study, workers
        self.published = Versions(workspace, study.name)

    def say(self, text: str) -> None:
        log.info("%s", text)

    def fetch(self, fetcher: Fetcher) -> None:
        """Archive a source's files, or its venue's list of markets."""
        with head_start(self.study, fetcher.source, self.workspace, self.workers) as parse:
            fetcher.fetch(parse)
        self.say(f"Source '{fetcher.name}' has {len(fetcher.inputs):,} files and responses in the archive.")

    def fetch_prices(self, fetcher: Fetcher, lake: Lake) -> None:
        """Archive a venue's prices around each cutoff."""
        fetcher.fetch_prices(replace(lake, questions=self._matched(lake)[0]))
        self.say(f"With its prices, source '{fetcher.name}' has {len(fetcher.inputs):,} files and responses.")

    def ingest(self, provenance: Provenance, earlier: Lake | None = None) -> Lake:
        """Parse what is new into Parquet, and merge what the inputs say of each question."""
        bundles = bundles_of(self.study, provenance.inputs)
        new = fill_lake(self.workspace, bundles, self.workers)
        lake = open_lake(self.workspace, self.study, provenance, bundles, earlier)
        rows = sum(lake.catalog.counts.values(), Counts())
        self.say(
            f"Parsed {new:,} of {len(bundles):,} parts. They hold {len(lake.questions):,} questions and "
            f"{rows.stored:,} rows, less {rows.duplicates:,} duplicates and {rows.rejected:,} rejects."
        )
        return lake

    def check_health(self, fetchers: Fetchers, lake: Lake) -> Lake:
        """Say what each source has brought, and note those whose data has stopped arriving."""
        for fetcher in fetchers:
            keep_snapshots(fetcher)
        provenance = with_health(fetchers, lake)
        for health in provenance.health:
            self.say(described(health))
        return replace(lake, provenance=provenance)

    def select_horizons(self, lake: Lake) -> Selection:
        """Work out each cutoff, and find the quote that stood at it."""
        study, as_of = self.study, lake.provenance.now
        if lake.questions.is_empty():
            raise AuditError(
                f"Study '{study.name}' has no questions: its sources have no rows, or `sql` dropped them all."
            )
        questions, matched = self._matched(lake)
        plan = make_plan(study, with_cycles(questions, study), lake.catalog.index)
        refuse_close_as_schedule(questions, plan.horizons, study)
        waits = halt_waits(study, plan, as_of)
        plan = look_before_halts(lake.catalog, plan, waits)
        quote_types = sorted({QUOTE_TYPE_OF_RULE[rule] for rule in study.price})
        hidden_after = as_of if lake.provenance.as_of_given else ALWAYS
        picks = look_up_quotes(self.workspace, study.name, lake.catalog, plan, quote_types, hidden_after, self.workers)
        self.say(
            f"At {len(plan.horizons)} horizons, {picks.has_quote.sum():,} of {plan.pick_count:,} cutoffs have a quote."
        )
        notes = [*matched, *lake.doubts, *halt_notes(study, plan, waits), *unused_labels(plan)]
        return Selection(replace(plan, index=plan.index.clear()), picks, notes)

    def _matched(self, lake: Lake) -> tuple[pl.DataFrame, list[Note]]:
        return with_items(lake.questions, read_matches(self.workspace, lake.provenance.inputs))

    def apply_rules(self, lake: Lake, selection: Selection) -> Analysis:
        """Read each price, set voids aside and keep the complete pairs."""
        study, questions = self.study, selection.plan.questions
        wanted, narrowed = in_scope(questions, lake.provenance.scope)
        groups = group_questions(questions, study)
        ledger = build_ledger(study, selection.plan, selection.picks, lake.provenance.now, one_ahead)
        ledger, too_good = mark_prices_that_are_results(ledger.of_questions(wanted), study)
        ledger = replace(ledger, questions=with_numbers(questions, study))
        notes = [
            *dict.fromkeys([*lake.provenance.notes, *narrowed]),
            *rule_notes(ledger, study, lake.overridden),
            *selection.notes,
            *too_good,
            *groups.notes(study),
            *unchecked(ledger),
        ]
        self.say("Ledger rows: " + ", ".join(f"{rows:,} {status}" for status, rows in status_totals(ledger).items()))
        return Analysis.of(study, lake, ledger, groups, notes)

    def compute_tables(self, analysis: Analysis, study_text: str, folder: Path) -> Draft:
        """Compute bias and calibration in DuckDB, and store them with the ledger."""
        draft = draft_version(self.published, analysis, study_text, folder, findings_table)
        sizes = [*map(len, [analysis.ledger.rows, *draft.tables.values()])]
        self.say(f"Stored {len(sizes)} tables with {sum(sizes):,} rows.")
        return draft

    def write_report(self, analysis: Analysis, draft: Draft) -> None:
        def add_quotes(questions: list[str]) -> None:
            bundles = bundles_of(analysis.study, analysis.provenance.inputs)
            add_lake_views(connection, self.workspace, analysis.study, bundles, questions)

        database, changes, copied = draft.folder / DATABASE, None, None
        with reading(database) as connection, beside(connection) as other, thread_pool(3) as pool:
            pool.submit(lambda: draft.database_sha256)  # for `publish`
            if analysis.moves_latest:
                changes = pool.submit(changes_since_latest, self.published, other).result
                copied = pool.submit(self.published.copy_ahead, analysis.version, database)
            page = render_report(connection, analysis.study, draft.manifest, changes, add_quotes)
            if copied:
                copied.result()
        size = (draft.folder / REPORT).write_bytes(page.encode())
        self.say(f"Wrote a report of {size:,} bytes.")

    def publish(self, analysis: Analysis, draft: Draft | None, failed_sources: Mapping[str, str]) -> Results:
        """Log the version, and make `latest` follow. With no draft, the version is one that was built before."""
        note_parts_in_use(self.workspace, self.study.name, analysis.parts)
        if draft:
            self.published.store(draft.sealed(), analysis.version)
        headline = draft.headline if draft else None
        is_news = self.published.publish(analysis.version, analysis.provenance.as_of, analysis.moves_latest, headline)
        outcome = "Published" if is_news else "Nothing new since"
        self.say(f"{outcome} version {analysis.version}, one of {len(self.published.held()):,}.")
        return published_results(self.published, analysis, is_news, draft, failed_sources)

    def deliver(self, file: StudyFile, results: Results) -> Results:
        """Copy the latest version to `publish_to`, and prune by `keep`."""
        problems = deliver(self.published, file, in_use=results.version)
        self.say(" ".join(problems) or f"Places that have the latest version: {len(file.study.publish_to)}.")
        return replace(results, failed_copies=problems)

    def notify(self, notifier: Notifier, analysis: Analysis, results: Results) -> None:
        """Tell of what has gone bad, recovered, been reversed or set off the alarm since the last night."""
        events = notifier.tell_of_night(results, analysis.ledger.questions)
        self.say("\n".join(event.text for event in events) or "There is nothing to tell.")
