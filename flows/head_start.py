"""Parsing a table's large files while the rest are still being archived, which mostly waits for the disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.sources.bundles import bundles_of
from oddsaudit.sources.grouping import LARGE_FILE
from oddsaudit.warehouse.ingest import ingest_bundle
from oddsaudit.warehouse.workers import Workers, thread_pool
from oddsaudit.warehouse.workspace import Workspace

MOST_BYTES = 256 << 20  # the run waits for what has begun, and shows no progress meanwhile


@contextmanager
def head_start(
    study: Study, source: Source, workspace: Workspace, workers: Workers
) -> Iterator[Callable[[Input], None]]:
    """Gives a function to call with each file once it is archived.

    What has not begun by the end, or has failed, is left to the ingest, which also says what is wrong.
    """

    def begin(member: Input) -> None:
        # Such a file is a bundle by itself, whatever the others turn out to be.
        if workers.are_local and source.kind == "table" and LARGE_FILE <= member.receipt.size <= MOST_BYTES:
            pool.submit(ingest_bundle, workspace, *bundles_of(study, [member]))

    with thread_pool() as pool:
        yield begin
