"""What a venue's answers can show to be wrong with it, although every request succeeded."""

from collections.abc import Iterable

EMPTY_WINDOWS = "its newly due windows all came back empty"
UNKNOWN_FIELDS = "its answers hold rows but no field that we know"


def unknown_fields(missed: Iterable[str]) -> list[str]:
    names = ", ".join(sorted(set(missed)))
    return [f"{UNKNOWN_FIELDS} (missing: {names})"] if names else []
