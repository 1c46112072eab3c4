"""Finding and reading a study file."""

import os
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.study import Study, parse_study

CONFIGS = Path(str(files("oddsaudit.configs")))
LARGEST_STUDY = 4 << 20


@dataclass(frozen=True)
class StudyFile:
    study: Study
    text: str  # without credentials
    folder: Path  # what its paths are relative to


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIGS.glob("studies/*.toml"))}


def load_study(name: str | os.PathLike[str]) -> StudyFile:
    """A study by its path, or a shipped one by its name."""
    path = Path(name).expanduser()
    if not path.is_file():
        if str(name) not in (shipped := shipped_studies()):
            raise AuditError(
                f"'{name}' is neither a study file nor a shipped study. `oddsaudit init` writes one. "
                + nearest(str(name), [*shipped, *(file.name for file in Path().glob("*.toml"))])
            )
        path = shipped[str(name)]
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet") or path.stat().st_size > LARGEST_STUDY:
        raise AuditError(f"{path} is not a study: that is a TOML file of up to 4 MiB. Try `oddsaudit init {path}`.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise AuditError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    return StudyFile(parse_study(text, str(path)), without_credentials(text), path.absolute().parent)


def without_credentials(text: str) -> str:
    """Text whose URLs have lost their user, password and query: any of these can be a secret."""
    text = re.sub(r"""(https?://)[^/\s"']*@""", r"\1", text, flags=re.IGNORECASE)
    return re.sub(r"""(https?://[^\s"'?]+)\?[^\s"']*""", r"\1", text, flags=re.IGNORECASE)
