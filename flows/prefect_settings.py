"""Reading the places where Prefect looks for a server's address, without the second that importing it takes."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oddsaudit.warehouse.workspace import log


def names_a_server() -> bool:
    """The order is Prefect's: the environment, .env, prefect.toml, pyproject.toml and the active profile."""
    variables = _capitalised(_dotenv(Path(".env"))) | _capitalised(os.environ)
    tables = [_toml(Path("prefect.toml")), _at(_toml(Path("pyproject.toml")), "tool", "prefect")]

    def setting(*keys: str) -> Any:
        values = [variables.get("_".join(("prefect", *keys)).upper()), *(_at(table, *keys) for table in tables)]
        return next((value for value in values if value is not None), None)

    if (url := setting("api", "url")) is not None:
        return bool(url)
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    profiles = _toml(Path(str(setting("profiles_path") or home / "profiles.toml")).expanduser())
    active = str(os.environ.get("PREFECT_PROFILE") or profiles.get("active"))
    if (profile := _at(profiles, "profiles", active)) is None:
        return active == "local"  # of Prefect's own profiles, the one that has a server
    return bool(_at(profile, "PREFECT_API_URL"))


def _capitalised(variables: Mapping[str, str | None]) -> dict[str, str | None]:
    return {name.upper(): value for name, value in variables.items()}


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _dotenv(path: Path) -> Mapping[str, str | None]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    try:
        return dotenv_values(path)
    except (OSError, ValueError) as error:
        return _unread(path, error)


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
    except (OSError, ValueError) as error:
        return _unread(path, error)


def _unread(path: Path, error: Exception) -> dict[str, Any]:
    """The file may well be another project's, so it does not stop the run."""
    log.warning("%s cannot be read (%s), so no Prefect server that it names is used.", path.absolute(), error)
    return {}
