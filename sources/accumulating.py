"""`accumulate`: the snapshots that a source once read stay among its inputs when their files have gone."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from oddsaudit.schemas.environment import VARIABLE
from oddsaudit.schemas.errors import NoFilesError
from oddsaudit.schemas.records import Input, Receipt, Record
from oddsaudit.schemas.sources import Table
from oddsaudit.sources.archiver import FileArchiver
from oddsaudit.sources.unfinished import begins_with
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.workspace import Workspace, log

Content = tuple[int | None, str]  # which of the source's tables, and the hash of a file's bytes


class Kept(Record):
    """One run's change to what a source keeps. It goes into raw/, as the files are of no use without it."""

    added: list[Input]
    replaced: list[Content]


def content_of(member: Input) -> Content:
    return member.questions, member.receipt.sha256


class Accumulation:
    def __init__(
        self, workspace: Workspace, study: str, source: str, receipts: Sequence[Receipt], earlier: Iterable[Input]
    ) -> None:
        """`earlier` are files from before the source accumulated."""
        self.workspace, self.source, self.request = workspace, source, f"(files kept for study {study})"
        self.kept: dict[Content, Input] = {}
        self.replaced: set[Content] = set()
        for receipt in receipts:
            if (receipt.source, receipt.request) == (source, self.request):
                self._apply(Kept.model_validate_json(raw.checked_blob(workspace, receipt).read_bytes()))
        self.earlier = {content_of(member): member for member in earlier}

    def present(self, table: Table, questions: int | None, files: FileArchiver) -> list[Input]:
        """What a table's `path` matches now. A pattern that matches nothing is no mistake if it once did."""
        try:
            return files.table(table, self.source, questions)
        except NoFilesError as error:
            names = [member.name for member in (self.earlier | self.kept).values() if member.questions == questions]
            emptied = [pattern for pattern in table.path if pattern == error.pattern]
            if not any(is_matched(name, emptied) for name in names):
                raise
        others = [pattern for pattern in table.path if pattern not in emptied]
        return self.present(table.model_copy(update={"path": others}), questions, files)

    def gone(self, patterns: Sequence[str], questions: int | None, present: Sequence[Input]) -> list[Input]:
        """What a table once had, besides the files that it has now."""
        contents, named = {content_of(member) for member in present}, {member.name: member for member in present}
        gone, strangers = list[Input](), list[Input]()
        for content, member in (self.earlier | self.kept).items():
            if member.questions != questions or content in contents:
                continue
            if (successor := named.get(member.name)) is None:
                (gone if is_matched(member.name, patterns) else strangers).append(member)
            # A table of questions is corrected in place. Quotes are overwritten by the next snapshot, or added to.
            elif questions is not None or begins_with(self.workspace, successor, member):
                self.replaced.add(content)
            else:
                gone.append(member)
        if strangers := [member for member in strangers if content_of(member) in self.kept and questions is None]:
            log.warning(
                "Source '%s': its `path` no longer matches %s files that it kept, such as %s, so they are left out. "
                "To keep them, list their pattern too.",
                *(self.source, f"{len(strangers):,}", strangers[0].name),
            )
        return gone

    def keep(self, readable: Iterable[Input], is_all: bool) -> None:
        """Only where these are all of the source's files may they replace others."""
        added = {content_of(member): member for member in readable if content_of(member) not in self.kept}
        replaced = [content for content in self.kept if content in self.replaced and is_all]
        if added or replaced:
            change = Kept(added=list(added.values()), replaced=replaced)
            receipt = raw.store(self.workspace, [change.model_dump_json().encode()], self.source, self.request)
            raw.file_receipts(self.workspace, [receipt])
            self._apply(change)

    def _apply(self, change: Kept) -> None:
        for content in change.replaced:
            self.kept.pop(content, None)
        self.kept |= {content_of(member): member for member in change.added}


def is_matched(name: str, patterns: Sequence[str]) -> bool:
    """Whether a table's `path` could have matched a file of that name."""
    spellings = {spelled for pattern in patterns for spelled in (pattern, Path(pattern).expanduser().as_posix())}
    return name in spellings or any(fnmatchcase(name, re.sub(rf"\*\*/|{VARIABLE}", "*", one)) for one in spellings)
