"""Which files an accumulating source keeps: those that it could read."""

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Input
from oddsaudit.sources.accumulating import content_of
from oddsaudit.sources.bundles import bundles_of
from oddsaudit.sources.fetching import Fetcher
from oddsaudit.warehouse.ingest import ingest_bundle


def keep_snapshots(fetcher: Fetcher) -> None:
    """Call it once the source's inputs are in the lake."""
    if not (accumulation := fetcher.accumulation):
        return
    accumulation.keep(fetcher.inputs, is_all=not fetcher.is_held_back)
    # Sound files that came beside a bad one may be rotated out before that one is mended.
    new = [member for member in fetcher.archived_files if content_of(member) not in accumulation.kept]
    accumulation.keep([member for member in new if _is_sound(fetcher, member)], is_all=False)


def _is_sound(fetcher: Fetcher, member: Input) -> bool:
    try:
        fetcher.refuse_unfinished([member])
        for bundle in bundles_of(fetcher.study, [member]):
            ingest_bundle(fetcher.fetching.workspace, bundle)
    except AuditError:
        return False
    return True
