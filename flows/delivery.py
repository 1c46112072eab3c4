"""What follows publishing: copying the latest version to each `publish_to`, and pruning by `keep`."""

from contextlib import suppress
from pathlib import Path

from pydantic import Field, ValidationError

from oddsaudit.flows.destinations import Destination, destination
from oddsaudit.flows.overwrites import pattern_that_reads
from oddsaudit.flows.studies import StudyFile
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Record
from oddsaudit.warehouse.pruning import find_surplus, remove
from oddsaudit.warehouse.raw import sha256_of
from oddsaudit.warehouse.versions import DATABASE, LATEST, Versions
from oddsaudit.warehouse.workspace import log

POINTER = "latest.json"


class Pointer(Record):
    """The last file of a copy. It names the folder that holds a report together with its own database."""

    study: str
    version: str = Field(pattern=r"^[0-9a-f]+$")
    files: dict[str, str]  # the SHA-256 of each file in that folder


def deliver(published: Versions, file: StudyFile, in_use: str | None = None) -> list[str]:
    """Call it after every publish, news or not, with the lock still held. Returns the problems.

    `in_use` is a version that the caller is about to read, and that is therefore not pruned.
    """
    problems, reached, latest = [], [], published.latest()
    for spelled in file.study.publish_to if latest else ():
        try:
            place = destination(spelled, file.folder)
            with place.failures():
                _copy_latest(published, file, place)
            reached.append(place)
        except AuditError as error:
            problems.append(f"publish_to: {error} Version {latest} is not copied there; the next run tries again.")
    if file.study.keep:
        try:
            remove(published.workspace, find_surplus(published, file.study.keep, in_use))
            for place in reached:
                with place.failures():
                    _prune_copies(published, place)
        except (AuditError, OSError) as error:
            problems.append(f"keep: old versions could not be pruned. {error}")
    return problems


def _copy_latest(published: Versions, file: StudyFile, place: Destination) -> None:
    version = published.find()
    folder, files = published.folder / version, published.manifest(version).files
    pointer = Pointer(study=published.study, version=version, files=files)
    _refuse_to_overwrite(published, file, place, [POINTER, *LATEST, *(f"{version}/{name}" for name in files)])
    earlier = _pointer_at(place, published.study)
    if earlier == pointer and _is_complete(place, folder):
        return
    for name, digest in files.items():
        if sha256_of(folder / name) != digest:
            raise AuditError(f"{folder / name} was edited or damaged. Delete it, and the next run builds it again.")
    for name in files:
        place.put(folder / name, f"{version}/{name}")
    try:
        place.copy(_originals(version))
    except BaseException:
        with suppress(OSError):
            _restore(place, earlier)
        raise
    with published.workspace.draft_file() as draft:
        draft.write_text(pointer.model_dump_json(indent=1), "utf-8")
        place.put(draft, POINTER)
    log.info("Copied version %s to %s.", version, place.spelled)


def _originals(version: str) -> dict[str, str]:
    """The report goes last: whoever sees it finds its database already there."""
    return {name: f"{version}/{LATEST[name]}" for name in ("latest.duckdb", "latest.html")}


def _restore(place: Destination, earlier: Pointer | None) -> None:
    """Take back the database of a copy whose report did not follow."""
    if earlier and place.find(original := f"{earlier.version}/{DATABASE}"):
        place.copy({"latest.duckdb": original})
    elif place.find("latest.duckdb"):
        place.delete("latest.duckdb")


def _is_complete(place: Destination, folder: Path) -> bool:
    """A file that is newer than the pointer is of a later copy, which was cut off."""
    pointer = place.find(POINTER)
    return all(
        pointer and (found := place.find(name)) and found.size == size and found.modified_ns <= pointer.modified_ns
        for latest, original in LATEST.items()
        for size in [(folder / original).stat().st_size]
        for name in (latest, f"{folder.name}/{original}")
    )


def _pointer_at(place: Destination, study: str) -> Pointer | None:
    if not (found := place.find(POINTER)) or not found.size:
        return None
    try:
        pointer = Pointer.model_validate_json(place.read(POINTER))
    except ValidationError:
        raise AuditError(f"{place.spelled} has a {POINTER} that is not ours. Move it, or give another place.") from None
    if pointer.study != study:
        raise AuditError(
            f"{place.spelled} holds the report of study '{pointer.study}'. Give each study a place of its own or, "
            f"if it was renamed, delete {POINTER} there."
        )
    return pointer


def _refuse_to_overwrite(published: Versions, file: StudyFile, place: Destination, names: list[str]) -> None:
    workspace, study = published.workspace, file.study
    patterns = [path for source in study.sources for table in (source, *source.questions) for path in table.path]
    for name in names:
        target = place.address(name)
        if isinstance(target, Path) and workspace.owns(target):
            raise AuditError(f"{place.spelled} is one of the workspace's own folders. Give another place.")
        if pattern := pattern_that_reads(target, [*patterns, *filter(None, [study.matches])], [file.folder]):
            raise AuditError(f"{name} in {place.spelled} would match '{pattern}', an input. Give another place.")


def _prune_copies(published: Versions, place: Destination) -> None:
    """A copy is pruned with its version."""
    pruned = {entry.version for entry in published.log()} - published.held()
    for version in sorted(pruned & place.folders()):
        if place.find(f"{version}/{DATABASE}"):
            place.delete(f"{version}/{DATABASE}")
