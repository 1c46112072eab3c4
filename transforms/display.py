"""Text as it is shown to people."""

import polars as pl

FORMULA = r"^(\s*[=+@-]|[\t\r\n])"  # text that a spreadsheet would run


def not_a_formula(text: pl.Expr) -> pl.Expr:
    """Text for a sheet that a person will open: an apostrophe keeps it from being run."""
    return text.str.replace(FORMULA, "'${1}")


def question_name() -> pl.Expr:
    """What to call a question: its title or id, and its side unless that already says it."""
    name, side = pl.coalesce("title", "question"), pl.col("side")
    return pl.when(~name.str.contains(side, literal=True)).then(name + ": " + side).otherwise(name)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
