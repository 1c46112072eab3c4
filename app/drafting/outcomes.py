"""Which column, or which other file, says what happened."""

from contextlib import suppress
from pathlib import Path

import polars as pl

from oddsaudit.drafting.draft import Draft, Keys, role, toml
from oddsaudit.drafting.sample import MANY, Column, Sample, knowledge, read_sample, share, usual_words
from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources.tables.mapping import TOKEN_IDS, is_called
from oddsaudit.transforms import cells
from oddsaudit.transforms.names import plain
from oddsaudit.warehouse.connections import literal, quoted

YES_OR_NO = {"yes", "no"}
LARGEST_NEIGHBOUR = 16 << 20
ELSEWHERE: Keys = {"questions": {"path": "RESULTS.csv"}}


def own_words(column: Column) -> dict[str, str]:
    """The `outcomes` key for the usual words that it holds."""
    usual = knowledge("names")["outcomes"]
    return {
        word: usual[word.lower()] for word in column.filled.drop_nulls().unique().sort()[:50] if word.lower() in usual
    }


def results(column: Column) -> pl.Series:
    """yes, no, void and so on; null where a run could not read the cell."""
    return cells.outcomes(column.filled.replace(own_words(column)))["outcome"].cast(pl.String)


def holds_results(column: Column) -> bool:
    if not 0 < len(column.values) < 50:
        return False
    read = results(column)
    return read.count() == column.filled.count() and share(read == "partial") < 0.2


def token_names(sample: Sample) -> Column | None:
    """Beside a token's or a trade's id, `outcome` can say which answer was bought."""
    for column in sample:
        if plain(column.name) == "outcome" and not column.is_numeric:
            is_bet_on = sample.named("trade_id") and sample.varies(sample.named("id", "title"), column) > MANY
            if is_bet_on or any(is_called(TOKEN_IDS, name) for name in sample.header):
                return column
    return None


def result_columns(sample: Sample) -> list[Column]:
    return [column for column in sample.named("outcome", but=[token_names(sample)]) if holds_results(column)]


def _keys(column: Column) -> Keys:
    return role("outcome", column.name) | ({"outcomes": words} if (words := own_words(column)) else {})


def find_outcome(sample: Sample, draft: Draft, prices: list[Column]) -> Column | None:
    """Also maps `winner`, where a column names the side that won."""
    found, sides = result_columns(sample), sample.named("side") + [c for c in [token_names(sample)] if c]
    sides += [c for c in sample if plain(c.name) == "outcome" and c not in found + sides and not c.is_numeric]
    for winner in sample.named("outcome", "maybe_outcome", but=[token_names(sample)]):
        for side in sides:
            is_a_side = share(winner.filled.str.to_lowercase().is_in(list(side.values))) > 0.8
            if is_a_side and winner not in found and not winner.is_numeric and (winner.text != side.text).any():
                draft.columns.update(winner=winner.name, side=side.name)
                return winner
    if found and all(results(found[0]).equals(results(other)) for other in found):
        draft.columns["outcome"] = found[0].name
        draft.source |= {key: value for key, value in _keys(found[0]).items() if key != "columns"}
        if found[0].blanks:
            draft.source["missing"] = sorted({*draft.source.get("missing", []), *found[0].blanks})
        _doubt_unresolved(sample, draft, found[0])
        return found[0]
    named = sample.named("outcome", "maybe_outcome", but=[token_names(sample), *prices])
    named = [column for column in named if column.instants is None]
    offered = found or [column for column in [*named, *sample] if column not in prices and holds_results(column)]
    candidates = [_keys(column) for column in dict.fromkeys(offered)]
    for column in [] if found else named:
        if (
            len(words := column.filled.drop_nulls().unique().sort().to_list()) == 2
            and column not in offered
            and column.is_label
        ):
            candidates += [
                role("outcome", column.name) | {"outcomes": {yes: "yes", no: "no"}} for yes, no in (words, words[::-1])
            ]
        elif column not in offered and column.is_label and len(words) <= 10:
            candidates.append(role("outcome", column.name) | {"outcomes": dict.fromkeys(words, "yes, no or void")})
    if candidates or named or token_names(sample):
        tokens = " Here `outcome` seems only to name the answer that was bought." * (token_names(sample) is not None)
        draft.ask(
            "outcome", f"Which column, or which other table, says what happened?{tokens}", [*candidates, ELSEWHERE]
        )
    return None


def _doubt_unresolved(sample: Sample, draft: Draft, outcome: Column) -> None:
    for flag in sample.named("is_resolved"):
        if holds_results(flag) and ((results(flag) == "no") & results(outcome).is_in(["yes", "no", "partial"])).any():
            name = quoted(outcome.name)
            draft.ask(
                "unresolved",
                f"{toml(outcome.name)} is filled where {toml(flag.name)} is false. Are those questions still open?",
                [{"sql": draft.query(f"* REPLACE (if({quoted(flag.name)}::BOOLEAN, {name}, NULL) AS {name})")}],
            )


def doubt_answers(sample: Sample, draft: Draft, outcome: Column, question: list[Column]) -> None:
    """Yes and No can name the two contracts of a market, and then say nothing, or the reverse, of what happened."""
    for side in sample.named("side", but=[outcome]) + [c for c in [token_names(sample)] if c]:
        if side.values <= YES_OR_NO and outcome.values & YES_OR_NO:
            draft.columns.pop("outcome", None)
            draft.columns.pop("side", None)
            draft.ask(
                "outcome",
                f"Is each price that of the answer in {toml(side.name)} (the first candidate), or always that of YES?",
                [{"columns": {"winner": outcome.name, "side": side.name}}, role("outcome", outcome.name)],
            )
    if plain(outcome.name) == "outcome" and outcome.values == YES_OR_NO and not sample.named("side"):
        for market in sample.named("id", "title"):
            if sample.count([market, outcome]) == 2 * sample.count([market]) >= sample.count(question):
                draft.columns.pop("outcome", None)
                draft.ask(
                    "outcome",
                    f"Every {toml(market.name)} has both a Yes and a No under `outcome`. Are those results, or the "
                    "names of its two contracts, with the results in another table?",
                    [role("outcome", outcome.name), role("side", outcome.name) | ELSEWHERE],
                )


def doubt_subject(draft: Draft, price: Column, outcome: Column) -> None:
    """The chance of one side must be scored against that side's result."""
    whose = [word for word in price.words if word in usual_words("side") and len(word) > 1]
    if whose and whose[0] not in outcome.words:
        draft.source.pop("outcomes", None)
        reverse = {
            word: "no" if read == "yes" else "yes" for word, read in _meanings(outcome).items() if read in YES_OR_NO
        }
        draft.ask(
            "outcome",
            f"{toml(price.name)} is one side's price. Does {toml(outcome.name)} say that this side won, or the other?",
            [_keys(outcome), role("outcome", outcome.name) | {"outcomes": own_words(outcome) | reverse}],
        )
        del draft.columns["outcome"]


def _meanings(column: Column) -> dict[str, str]:
    return dict(
        pl.DataFrame({"word": column.filled, "read": results(column)}).drop_nulls().unique().sort("word").rows()
    )


def find_winner(sample: Sample, draft: Draft, sides: list[str]) -> Column | None:
    """For a table with a price column for each side."""
    named, spelled = sample.named("outcome", "maybe_outcome"), {side.lower(): side for side in sides}
    initials = {side[0].lower(): side for side in sides}
    for column in named:
        for known in (spelled, initials) if len(initials) == len(sides) else (spelled,):
            if column.values <= known.keys():
                renamed = {known[word.lower()]: word for word in column.filled.drop_nulls().unique().sort()}
                _rename_sides(draft, renamed)
                draft.columns["winner"] = column.name
                return column

    def of_each(kinds: tuple[str, ...]) -> dict[str, str]:
        return {side: quoted(c.name) for side in sides for c in sample.named(*kinds)[::-1] if side in c.words}

    teams, scores, flags = of_each(("team",)), of_each(("score",)), of_each(("maybe_outcome",))
    level = next((side for side in sides if side not in (scores or teams or flags)), "void")
    cases = []
    for column in named if len(teams) == 2 else []:
        if not column.is_numeric and not holds_results(column):
            whens = [f"WHEN {quoted(column.name)} = {team} THEN {literal(side)}" for side, team in teams.items()]
            cases.append(f"{' '.join(whens)} ELSE {quoted(column.name)}")
    if len(scores) == 2:
        (first, a), (second, b) = ((literal(side), f"try_cast({name} AS DOUBLE)") for side, name in scores.items())
        cases.append(f"WHEN {a} > {b} THEN {first} WHEN {a} < {b} THEN {second} WHEN {a} = {b} THEN {literal(level)}")
    if flags:
        whens = [f"WHEN try_cast({flag} AS BOOLEAN) THEN {literal(side)}" for side, flag in flags.items()]
        if len(flags) == len(sides) - 1:
            whens.append(f"WHEN NOT try_cast({next(iter(flags.values()))} AS BOOLEAN) THEN {literal(level)}")
        cases.append(" ".join(whens))
    candidates = [
        role("winner", "side_that_won") | {"sql": draft.query(f"*, CASE {case} END AS side_that_won")} for case in cases
    ]
    question = f"Which side won? No column holds one of {toml(sides)}. Another table may, under `event` and `winner`."
    draft.ask("winner", question, [*candidates, ELSEWHERE])
    return None


def _rename_sides(draft: Draft, names: dict[str, str]) -> None:
    def renamed(sides: Keys) -> Keys:
        if any(isinstance(columns, dict) for columns in sides.values()):
            return {forecaster: renamed(columns) for forecaster, columns in sides.items()}
        return {names.get(side, side): column for side, column in sides.items()}

    draft.source["sides"] = renamed(draft.source["sides"])


def tables_beside(file: Path, question: Column) -> list[Keys]:
    """Tables in the file's folder that are named as results, and know most of its questions."""
    found: list[Keys] = []
    for other in sorted(file.parent.iterdir()):
        is_named = any(word in other.stem.lower() for word in usual_words("results_file"))
        if other == file or not is_named or not other.is_file() or other.stat().st_size > LARGEST_NEIGHBOUR:
            continue
        with suppress(AuditError, OSError):
            sample = read_sample(other, {})
            ids = [c for c in sample if share(question.text.unique().is_in(c.text.implode())) > 0.5]
            found += [
                {"questions": {"path": other, "columns": {"question": column.name, "outcome": outcome.name}}}
                for column in ids[:1]
                for outcome in sample
                if outcome is not column and holds_results(outcome)
            ]
    return found


def ask_outcome(draft: Draft, candidates: list[Keys]) -> None:
    draft.ask(
        "outcome",
        "The file has no outcomes. Which table has them, under `question` and `outcome`? With none, all stay pending.",
        candidates or [ELSEWHERE],
    )
