"""A source's keys as `score`'s options, both ways: reading an option's table, and spelling a message's advice."""

import json
import re
import shlex
import tomllib
from typing import Any

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing

ROLE_OPTIONS = ("probability", "outcome", "winner", "question", "event", "side", "forecaster")
KEYS = [key for key in Parsing.model_fields if key != "columns"]
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
QUOTED = r'"(?:[^"\\]|\\.)*"'
ADVICE = re.compile(
    rf"\b(columns|{'|'.join(KEYS)}) = ({QUOTED}|true|false|\d+(?:\.\d+)?|\[[^\]]*\]|\{{(?:{QUOTED}|[^}}])*\}})"
    rf"|`({'|'.join([*KEYS, *ROLE_OPTIONS])})`"
)


def table_from(option: str, given: list[str]) -> dict[str, Any]:
    """Pairs such as `H=home,A=away`, in one option or several; or a table as a study would have it."""
    table: dict[str, Any] = {}
    for text in given:
        try:
            if text.lstrip().startswith("{"):
                table |= tomllib.loads(f"table = {text}")["table"]
            else:
                pairs = text.split(",") if text.count("=") > 1 else [text]
                table |= {name.strip(): value.strip() for name, value in (pair.split("=") for pair in pairs)}
        except ValueError:
            raise AuditError(
                f"{option} takes NAME=VALUE, or a table such as '{{ NAME = \"VALUE\" }}'. It was given '{text}'."
            ) from None
    return table


def controls_from(given: list[str]) -> dict[str, Any]:
    """Each is a probability, or else a column's name."""
    return {
        name: float(value) if isinstance(value, str) and re.fullmatch(NUMBER, value) else value
        for name, value in table_from("--controls", given).items()
    }


def bands_from(given: list[str]) -> dict[str, Any]:
    """A count, as in `volume=3`, or edges, as in `p=0,0.5,1`."""
    bands = table_from("--bands", given)
    for name, value in bands.items():
        if isinstance(value, str):
            edges = [edge.strip() for edge in value.strip("[]").split(",")]
            if not all(re.fullmatch(NUMBER, edge) for edge in edges):
                raise AuditError(f"--bands takes a count, as in volume=3, or edges, as in p=0,0.5,1; not '{value}'.")
            bands[name] = int(value) if value.isdecimal() else [*map(float, edges)]
    return bands


def with_options(message: str) -> str:
    """The message, with `score`'s spelling after each key that it advises."""
    return ADVICE.sub(lambda found: found[0] + _spelled(*found.groups()), message)


def _spelled(key: str | None, text: str | None, mention: str | None) -> str:
    if key is None:
        return f" (--{mention})".replace("_", "-")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return ""
    options = value.items() if key == "columns" else [(key, value)]
    return f" (`score`: {' '.join(_option(name, setting) for name, setting in options)})"


def _option(key: str, value: Any) -> str:
    name = "probability" if key == "last" else key.replace("_", "-")
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    if isinstance(value, dict):
        if re.search("[,=]", "".join(map(str, [*value, *value.values()]))):
            value = "{ " + ", ".join(f"{json.dumps(k)} = {json.dumps(v)}" for k, v in value.items()) + " }"
        else:
            value = ",".join(f"{word}={meaning}" for word, meaning in value.items())
    elif key == "lines":
        value = ",".join(map(str, value))
    return " ".join(f"--{name} {shlex.quote(str(one))}" for one in (value if isinstance(value, list) else [value]))
