"""What of a run is published: only what is known to be safe, in a form that takes little room."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from gecobench.data.dataset import sentence_of
from gecobench.data.sources import built_in_credits
from gecobench.hashing import digest
from gecobench.results.record import CLASSIFIER, Run
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import Metric, add_metrics, model_free_metrics

_BITS = 13
"""Those kept of an attribution, which are about four significant digits."""
_AXES = (*CLASSIFIER, "method")
_SETTINGS = {
    *("preset", "seeds", "limit", "sweep", "faithfulness", "precision", "device"),
    *("rows", "against", "rank_by", "reuse", "redraw", "centred"),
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


def published(results: Outcome, *, with_source: bool = True) -> Outcome:
    """Return `results` with rounded attributions, and only what is known to be safe in public."""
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
        return table.assign(**columns)

    tables = {name: table for name, table in results.tables.items() if name != "words"}
    tables |= {
        name: _shortened(results, tables[name]) for name in {"scores", "snapshots"} & {*tables}
    }
    run = _described(results.description)
    if not with_source:
        run = run.changed(
            methods={n: m.changed(entry="", files={}) for n, m in run.methods.items()}
        )
    return replace(
        results,
        run=json.loads(renamed(json.dumps(run.to_json()))),
        words=None,
        sources=results.sources if with_source else {},
        **{name: public(table) for name, table in tables.items()},
    )


def _shortened(results: Outcome, scores: pd.DataFrame) -> pd.DataFrame:
    """Round the attributions, except where that would change a score, as a new tie can."""

    def rounded(values: Any) -> np.ndarray:
        fraction, exponent = np.frexp(np.asarray(values, float))
        return np.ldexp(np.round(np.ldexp(fraction, _BITS)), exponent - _BITS)

    columns = scores.columns.intersection(["attribution", "signed_attribution"])
    short = scores.assign(
        **{name: scores[name].map(rounded, na_action="ignore") for name in columns}
    )
    metrics = [own for own in model_free_metrics(results.masks) if own.name in scores]
    anew = add_metrics(short, results.masks, results.description.mask_kinds, metrics)
    is_safe = faithful(scores, anew, metrics)
    return short.assign(attribution=short["attribution"].where(is_safe, scores["attribution"]))


def faithful(stored: pd.DataFrame, anew: pd.DataFrame, metrics: Sequence[Metric]) -> np.ndarray:
    """Tell which lines have the same scores in both tables, as far as rounding allows."""
    ours, theirs = (own[[m.name for m in metrics]].to_numpy(float) for own in (stored, anew))
    return np.isclose(ours, theirs, rtol=2.0 ** (3 - _BITS), atol=1e-12, equal_nan=True).all(axis=1)


def withheld(value: Any) -> Any:
    """A number or a single word as it is, and a hash in place of anything else."""
    is_word = isinstance(value, str) and _ONE_WORD.fullmatch(value)
    if is_word or isinstance(value, int | float | None):
        return value
    return f"withheld-{digest(value)[:12]}"


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: withheld(value) for name, value in settings.items()}


def public_id(sentence_idx: int | str) -> int | str:
    """Return an id as it is published: it may be a file's name, or the sentence itself."""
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
    """Return a record without the fields of a later release, which could hold anything."""
    if isinstance(value, BaseModel):
        value = {name: own for name, own in value if name in type(value).model_fields}
    if isinstance(value, dict):
        return {name: _declared(own) for name, own in value.items()}
    return list(map(_declared, value)) if isinstance(value, list) else value
