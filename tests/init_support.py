"""Drafting a study in a lab, and answering its choices as a user would."""

import re

import polars as pl
import pytest

from oddsaudit import AuditError
from oddsaudit.drafting.writing import write_study


def draft(lab, file, **reading):
    """The names of the choices left open, each of which a run must ask for."""
    names = [choice.name for choice in write_study(file, lab.study_path, **reading)]
    if names:
        with pytest.raises(AuditError, match="open choice") as stop:
            lab.run()
        assert all(f"choose.{name}: " in str(stop.value) for name in names)
    return names


def answer(lab, **answers):
    """Each answer is the place of the candidate to uncomment, or lines of the user's own."""
    text = lab.study_path.read_text(encoding="utf-8")
    for name, given in answers.items():
        [block] = re.finditer(rf"(?m)^choose\.{name} = .*\n((?:#.*\n)*)", text)
        lines = given if isinstance(given, str) else re.sub(r"(?m)^# ", "", block[1].split("#   or\n")[given])
        text = f"{text[: block.start()]}{lines}\n{text[block.end() :]}"
    lab.study_path.write_text(text, encoding="utf-8")


def scores(lab, **where):
    """The number of pairs and their Brier score."""
    pairs = lab.run().pairs.filter(pl.lit(True), **where)
    return len(pairs), pytest.approx(((pairs["p"] - pairs["y"]) ** 2).mean(), abs=1e-6)
