"""The pipeline, from fetching the sources to telling of what changed.

In order: fetch, ingest, check health, select horizons, apply rules, compute tables, write the report, publish, deliver
and notify. `steps.py` says what each does. With a Prefect server, `tasks.py` makes each a task.
"""

from contextlib import suppress

import pyarrow as pa

from oddsaudit.flows.notifying import notifier_of
from oddsaudit.flows.request import Request
from oddsaudit.flows.results import Results, dry_run_results
from oddsaudit.flows.steps import Steps
from oddsaudit.schemas.fetch_errors import FetchError
from oddsaudit.schemas.records import Provenance
from oddsaudit.sources.fetching import Fetchers
from oddsaudit.transforms.caveats import refuse_without_pairs
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.catalog import Lake
from oddsaudit.warehouse.ingest import BadFileError
from oddsaudit.warehouse.lake import again_after_damage


def audit(request: Request, steps: Steps) -> Results:
    notifier = notifier_of(request, steps.emit)
    with notifier.telling_of_failure(), request.workspace.writing(), request.fetchers(steps.workers) as fetchers:
        fetch_sources(fetchers, steps)
        analysis = analyse(fetchers, steps)
        if request.dry_run:
            return dry_run_results(analysis, fetchers.failures)
        results = publish_version(request, analysis, fetchers, steps)
        fetchers.record_night(analysis.version)
        results = steps.deliver(request.file, results)
        steps.notify(notifier, analysis, results)
        return results


def fetch_sources(fetchers: Fetchers, steps: Steps) -> None:
    """A source that cannot be fetched stands as the archive last had it, and holds up no other."""
    for fetcher in fetchers:
        with suppress(FetchError):
            steps.fetch(fetcher)


def ingest_archived(fetchers: Fetchers, steps: Steps, earlier: Lake | None = None) -> Lake:
    """Nor does a source with a file that cannot be read."""
    while True:
        try:
            provenance = fetchers.provenance()
            return earlier if earlier and provenance == earlier.provenance else steps.ingest(provenance, earlier)
        except BadFileError as error:
            fetchers.hold_back(error)


def ingest_sources(fetchers: Fetchers, steps: Steps) -> Lake:
    lake = ingest_archived(fetchers, steps)
    # Which prices to ask a venue for depends on the cutoffs, and so on what every source says of the questions.
    for fetcher in fetchers.read_questions(lake):
        with suppress(FetchError):
            steps.fetch_prices(fetcher, lake)
    return ingest_archived(fetchers, steps, lake)


@again_after_damage
def analyse(fetchers: Fetchers, steps: Steps) -> Analysis:
    lake = ingest_sources(fetchers, steps)
    lake = steps.check_health(fetchers, lake).without("facts", "resolutions")
    pa.default_memory_pool().release_unused()  # Arrow would keep what those took
    selection = steps.select_horizons(lake)
    lake = lake.without("index")
    return steps.apply_rules(lake, selection)


def publish_version(request: Request, analysis: Analysis, fetchers: Fetchers, steps: Steps) -> Results:
    refuse_without_pairs(analysis.ledger, request.file.study)
    if steps.published.holds(analysis.version):  # nothing is new
        return steps.publish(analysis, None, fetchers.failures)
    with request.workspace.draft() as folder:
        draft = steps.compute_tables(analysis, request.file.text, folder)
        steps.write_report(analysis, draft)
        return steps.publish(analysis, draft, fetchers.failures)


@again_after_damage
def analyse_again(provenance: Provenance, steps: Steps) -> Analysis:
    """The same from inputs that are already archived, as `verify` needs."""
    lake = steps.ingest(provenance)
    return steps.apply_rules(lake, steps.select_horizons(lake))
