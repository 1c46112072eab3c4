"""A draft for one of the usual exports, which exports.toml describes."""

import re
from pathlib import Path
from typing import Any

from oddsaudit.drafting.draft import Draft, Keys
from oddsaudit.drafting.outcomes import ask_outcome
from oddsaudit.drafting.sample import Sample, knowledge
from oddsaudit.drafting.timing import ask_scheduled
from oddsaudit.transforms.names import plain


def find_export(file: Path, sample: Sample) -> Keys | None:
    header = {*map(plain, sample.header)}
    for export in knowledge("exports")["exports"]:
        fits = header >= {*map(plain, export["has"])} and file.name.lower().endswith(export.get("suffix", ""))
        if fits and ("sides" not in export or _sides(export, sample)):
            return dict(export)
    return None


def follow_export(export: Keys, file: Path, sample: Sample, draft: Draft) -> None:
    draft.notes.append(f"It is laid out as {export['name']}. {export.get('note', '')}")
    draft.study |= export.get("study", {})
    draft.source |= _filled(export["source"], "{stem}", file.name.partition(".")[0])
    if "sides" in export:
        draft.source["sides"] = _sides(export, sample)
    if "scheduled" in draft.source.get("columns", {}) and "time" not in draft.columns:
        draft.set_aside([column.name for column in sample if plain(column.name) == "time"])  # a kick-off's
    asks = export.get("asks", [])
    if "scheduled" in asks:
        ask_scheduled(draft, [])
    if "outcome" in asks:
        ask_outcome(draft, [])
    if "winner" in asks:
        draft.ask("winner", "Which side won?", [{"set": {"winner": side}} for side in draft.source["sides"]])
    for choice in export.get("choices", []):
        beside: list[Path | str] = [*sorted(file.parent.glob(choice["beside"]))] if "beside" in choice else []
        candidates = [
            _filled(keys, "{beside}", path) for keys in choice.get("candidates", []) for path in beside or ["FILE"]
        ]
        draft.ask(choice["name"], choice["question"], candidates)


def _filled(value: Any, blank: str, filling: object) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, blank, filling) for key, item in value.items()}
    return filling if value == blank else value


def _sides(export: Keys, sample: Sample) -> Keys:
    priced = [column.name for column in sample if column.is_numeric]
    if export["sides"] == "rest":
        return {name: name for name in priced if plain(name) not in map(plain, export["has"])}
    stems = [name.removesuffix(export["sides"][0]) for name in priced if name.endswith(export["sides"][0])]
    return {
        stem: {side: stem + side for side in export["sides"]}
        for stem in stems
        if stem and all(stem + side in priced for side in export["sides"]) and not re.fullmatch(export["but"], stem)
    }
