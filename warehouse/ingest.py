"""From raw/ to the lake."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oddsaudit.schemas.errors import AuditError, CheckError
from oddsaudit.schemas.records import Input
from oddsaudit.schemas.stages import Facts
from oddsaudit.warehouse.lake import Part, write_part
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace


class BadFileError(AuditError):
    """One of a source's inputs cannot be read."""

    def __init__(self, cause: str, source: str) -> None:
        super().__init__(cause, source)
        self.cause, self.source = cause, source

    def __str__(self) -> str:
        return self.cause


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Say whose inputs are being read, so that a bad one need not stop the other sources."""
    try:
        yield
    except CheckError:
        raise
    except AuditError as error:
        raise BadFileError(str(error), source) from None


@dataclass(frozen=True)
class Bundle:
    """The inputs behind one part of the lake, and how to parse them."""

    key: str  # a hash of all that decides what the part holds
    source: int  # a place in the study's sources
    precedence: int  # whose word on a question counts first
    inputs: Sequence[Input]
    first_input: int  # the place of inputs[0] among all of the run's
    parse: Callable[[Workspace, Path], Iterator[Facts]]  # given a scratch folder; it is pickled for a Dask worker


def ingest_bundle(workspace: Workspace, bundle: Bundle) -> None:
    """Parse, check, sort and store a bundle, unless the lake has it."""
    if Part.find(workspace, bundle.key) is None:
        with workspace.draft() as scratch, blaming(bundle.inputs[0].source):
            write_part(workspace, bundle.key, bundle.parse(workspace, scratch))


def fill_lake(workspace: Workspace, bundles: Sequence[Bundle], workers: Workers) -> int:
    """Returns how many parts it lacked."""
    missing = {bundle.key: bundle for bundle in bundles if Part.find(workspace, bundle.key) is None}
    # Large ones first, so that none is left running alone at the end. The others keep the study's order.
    jobs = sorted(missing.values(), key=lambda bundle: -(sum(one.receipt.size for one in bundle.inputs) >> 23))
    workers.spread("ingest: parse", ingest_bundle, workspace, jobs)
    return len(missing)
