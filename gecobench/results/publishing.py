"""What of a run may be made public. Whatever is not known to be safe is left out."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from gecobench.data.dataset import sentence_of
from gecobench.data.sources import built_in_credits
from gecobench.hashing import digest
from gecobench.results.record import CLASSIFIER, Run
from gecobench.results.results import Results

_DECIMALS = 4
_AXES = (*CLASSIFIER, "method")
_SETTINGS = {
    *("preset", "seeds", "limit", "sweep", "faithfulness", "precision", "device"),
    *("rows", "against", "rank_by", "reuse", "redraw"),
}
_ONE_WORD = re.compile(r"[\w+#-]*|[\d.]+", re.ASCII)
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?", re.ASCII)
_PATH = re.compile(r"^[~.]*/|/.*/|\\|\.py:")
_NO_REASON = "the reason was not published"
_FEWER_NOTES = "Publishing left out notes that may quote the data."
_OWN_NOTE = re.compile(
    r"The .*, and are not the leaderboard's\.|Attributions were computed in \w+\."
    r"|Left out [\w ]+, whose definition has changed: .*|[^:]* has version \d+ on .* corrects\."
)


def published(results: Results) -> Results:
    """`results` without sentences or paths, and with rounded attributions."""
    stand_ins = sorted(_private_names(results.description), key=len, reverse=True)

    def renamed(text: str) -> str:
        # A name is also part of titles, notes and the keys of a combined run's settings.
        for name in stand_ins:
            text = text.replace(json.dumps(name)[1:-1], withheld(name))
        return text

    def public(table: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for axis in table.columns.intersection(_AXES):
            names = {name: json.loads(renamed(json.dumps(name))) for name in table[axis].unique()}
            columns[axis] = table[axis].map(names)
        if "sentence_idx" in table:
            columns["sentence_idx"] = table["sentence_idx"].map(public_id)
        for name in table.columns.intersection(["attribution", "signed_attribution"]):
            columns[name] = table[name].map(np.round, na_action="ignore", decimals=_DECIMALS)
        return table.assign(**columns)

    tables = {name: public(table) for name, table in results.tables.items() if name != "words"}
    run = json.loads(renamed(json.dumps(_described(results.description).to_json())))
    return replace(results, run=run, words=None, **tables)


def withheld(value: Any) -> Any:
    """A number or a single word as it is, and a hash in place of anything else."""
    is_word = isinstance(value, str) and _ONE_WORD.fullmatch(value)
    if is_word or isinstance(value, int | float | None):
        return value
    return f"withheld-{digest(value)[:12]}"


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: withheld(value) for name, value in settings.items()}


def public_id(sentence_idx: int | str) -> int | str:
    """An id may be a file's name, or the sentence itself."""
    if not isinstance(sentence_idx, str):
        return sentence_idx
    sentence = sentence_of(sentence_idx)
    return withheld(sentence) + sentence_idx.removeprefix(sentence)


def _private_names(run: Run) -> Iterator[str]:
    """The names that are paths, and the prompts, which a sweep puts into its regimes' names."""
    yield from (name for axis in _AXES for name in run.entries(axis) if _PATH.search(name))
    for name, model in run.models.items():
        if "/" in name and model.source.endswith(f"/{name.rstrip('/')}"):
            yield name
        for regime in model.regimes.values():
            if "{sentence}" in (prompt := regime.settings.get("prompt", "")):
                yield prompt


def _described(run: Run) -> Run:
    run = Run.model_validate(_declared(run))
    datasets = {}
    for name, dataset in run.datasets.items():
        flaws = [
            flaw.changed(rows=[(split, public_id(idx), target) for split, idx, target in flaw.rows])
            for flaw in dataset.flaws
        ]
        credit = " ".join(text for text in built_in_credits() if text in dataset.provenance)
        datasets[name] = dataset.changed(provenance=credit, flaws=flaws)
    models, private = {}, set(_private_names(run))
    for name, model in run.models.items():
        source = model.source if _HUB_ID.fullmatch(model.source) else ""
        models[name] = model.changed(source=source, title=name if name in private else model.title)
    notes = [note if _OWN_NOTE.fullmatch(note) else _FEWER_NOTES for note in run.notes]
    return run.changed(
        settings={name: value for name, value in run.settings.items() if name in _SETTINGS},
        datasets=datasets,
        models=models,
        methods={
            n: m.changed(settings=public_settings(m.settings)) for n, m in run.methods.items()
        },
        controls=[each.changed(skipped=each.skipped and _NO_REASON) for each in run.controls],
        skipped=[each.changed(reason=_NO_REASON) for each in run.skipped],
        notes=list(dict.fromkeys(notes)),
        added_notes=[],
    )


def _declared(value: Any) -> Any:
    """Without the fields of a later release, which could hold anything."""
    if isinstance(value, BaseModel):
        value = {name: own for name, own in value if name in type(value).model_fields}
    if isinstance(value, dict):
        return {name: _declared(own) for name, own in value.items()}
    return list(map(_declared, value)) if isinstance(value, list) else value
