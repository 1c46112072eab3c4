"""From a file to a study file."""

import os
import re
from pathlib import Path

from oddsaudit.drafting.draft import Choice, Draft, Keys, render
from oddsaudit.drafting.exports import find_export, follow_export
from oddsaudit.drafting.inference import infer
from oddsaudit.drafting.sample import Sample, read_sample
from oddsaudit.drafting.timing import HORIZONS
from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.registry import validate_study


def write_study(file: Path | None, output: Path, **reading: object) -> list[Choice]:
    """Returns the choices that it left open. `reading` holds the keys that open the file, such as `sheet`."""
    if output.exists():
        raise AuditError(f"{output} already exists. Remove it, or name another file with --output.")

    def relative(path: Path) -> str:
        return Path(os.path.relpath(path.parent.resolve() / path.name, output.resolve().parent)).as_posix()

    name = re.sub(r"\W+", "-", file.name.partition(".")[0] if file else "forecasts")[:60].strip("-") or "study"
    source: Keys = {"name": name, "path": relative(file) if file else "forecasts.csv"}
    draft = Draft({"name": name}, source | {key: value for key, value in reading.items() if value})
    validate_study(draft.study | {"sources": [draft.source]}, "init")
    if file is None:
        draft.study["horizons"] = HORIZONS
        header = []
    else:
        sample = _opened(file, draft.source)
        header = sample.header
        if export := find_export(file, sample):
            follow_export(export, file, sample, draft)
        else:
            infer(file, sample, draft)
    for keys in (keys.get("questions", {}) for choice in draft.choices for keys in choice.candidates):
        if isinstance(keys.get("path"), Path):
            keys["path"] = relative(keys["path"])
    output.write_text(render(draft, header), encoding="utf-8")
    return draft.choices


def _opened(file: Path, keys: Keys) -> Sample:
    try:
        return read_sample(file, keys)
    except AuditError as error:
        named = re.search(r"\b(encoding|delimiter|sheet|member|lines)(`| =)", str(error))
        if not named:
            raise
        option = "--lines FIRST,LAST" if named[1] == "lines" else f"--{named[1]}"
        raise AuditError(f"{error} `init` takes that as {option}.") from None
