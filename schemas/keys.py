"""The base of every section of a study file, and the value types that they share."""

import re
from datetime import date
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from oddsaudit.schemas.errors import nearest
from oddsaudit.schemas.horizons import span


class Section(BaseModel):
    """A TOML table whose unknown keys are errors. A field with `exclude` is no key: the code fills it in."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, keys: Any) -> Any:
        if isinstance(keys, dict):
            known = [name for name, field in cls.model_fields.items() if not field.exclude]
            for key in keys:
                if key not in known:
                    raise ValueError(f"unknown key '{key}'. {nearest(key, known)}")
        return keys


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def as_text(value: Any) -> Any:
    """TOML's dates, numbers and booleans, as the text that a table's cell would hold."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, int | float) else value


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone: write a name such as America/New_York") from None
    return name


def _span(text: str) -> str:
    span(text)
    return text


def _age(text: str) -> str:
    return text if re.fullmatch(r"none|[1-9]\d{0,2}%", text) else _span(text)


Text = Annotated[str, BeforeValidator(as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Name = Annotated[str, Field(pattern=r"\S", max_length=200)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Span = Annotated[Text, AfterValidator(_span)]
Age = Annotated[Text, AfterValidator(_age)]
Probability = Annotated[float, Field(ge=0, le=1)]
