"""`${NAME}` in a study's URLs and paths. A study keeps them as spelled: the value is read only to open something."""

import os
import re
from urllib.parse import quote

from oddsaudit.schemas.errors import AuditError

VARIABLE = r"\$\{[A-Za-z_][A-Za-z0-9_]*\}"


def has_variable(text: str) -> bool:
    return bool(re.search(VARIABLE, text))


def expand(text: str) -> str:
    """The text with each `${NAME}` read from the environment. Never store or show the result."""
    return re.sub(VARIABLE, lambda variable: _value(variable[0]), text)


def _value(variable: str) -> str:
    # An empty one would turn ${DATA}/*.csv into /*.csv. A secret that is read from a file often ends in a line break.
    if not (value := os.environ.get(name := variable[2:-1], "").strip()):
        raise AuditError(
            f"The study uses {variable}, but the environment variable {name} is "
            f"{'empty' if name in os.environ else 'not set'}. Set it where oddsaudit runs."
        )
    return value


def concealed(message: str, spelled: str) -> str:
    """A library's message, with the variables of `spelled` back in the place of their values."""
    values = {os.environ.get(variable[2:-1], "").strip(): variable for variable in re.findall(VARIABLE, spelled)}
    forms = {form: variable for value, variable in values.items() for form in (value, quote(value)) if form}
    longest_first = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.sub(longest_first, lambda value: forms[value[0]], message) if forms else message
