"""`Results.classifier`: one of a run's classifiers, with what it needs to explain as in the run."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from gecobench.data.dataset import Row, Splits
from gecobench.data.sources import SUITE, load_datasets
from gecobench.data.suite import FINGERPRINTS, STARTER_FOLDER
from gecobench.errors import InputError
from gecobench.models.agreement import SENTENCES
from gecobench.models.classifier import Classifier
from gecobench.models.devices import place
from gecobench.models.origin import Origin
from gecobench.results.results import Results
from gecobench.results.run import CELL, CLASSIFIER, CellRecord, Run
from gecobench.results.wording import listed
from gecobench.scoring.metrics import ROW
from gecobench.store import Store
from gecobench.study.presets import PRESETS
from gecobench.study.restoring import as_file_name, restored

_OTHER_HARDWARE = 1e-2
"""How far a probability may be from the run's, which a GPU may have computed."""


def load_classifier(
    results: Results, wanted: Mapping[str, object], data: object, cache: str | Path | None
) -> Classifier:
    """`wanted` has the dataset, model, regime and seed, each None if it was left out."""
    run = results.description
    cell = _chosen(run, wanted)
    described, preset = run.datasets[cell.dataset], run.settings.get("preset")
    splits = _splits(results, cell.dataset, data, cache)
    model, pretrained = restored(run, cell, Store.open(cache))
    model.origin = Origin(
        title=_title(run, cell),
        pretrained=pretrained,
        seed=cell.seed,
        labels=tuple(cell.labels or described.classes),
        other_task=bool(cell.labels),
        logits=fixed_logits(place(model, torch.device("cpu"))),
        dataset=cell.dataset,
        classes=tuple(described.classes),
        mask=described.mask,
        splits=splits,
        preset=preset if isinstance(preset, str) and preset in PRESETS else None,
        methods={name: (method.code, method.settings) for name, method in run.methods.items()},
    )
    if splits:
        _check_prediction(results, cell, model, splits["test"][0])
    return model


def fixed_logits(model: Classifier) -> torch.Tensor:
    """Through every module, so that no hook or patch is passed by."""
    batch = model.encode(SENTENCES)
    with torch.no_grad(), model.counter.charging(0):
        return model(model.embed(batch.input_ids), batch.attention_mask).cpu()


def _chosen(run: Run, wanted: Mapping[str, object]) -> CellRecord:
    given = {
        axis: run.named(axis, str(value)) if axis in CLASSIFIER else value
        for axis, value in wanted.items()
        if value is not None
    }
    cells = [cell for cell in run.cells if all(getattr(cell, a) == given[a] for a in given)]
    if not cells:
        raise InputError(_absence(run, given))
    choices = {axis: dict.fromkeys(getattr(cell, axis) for cell in cells) for axis in wanted}
    unsaid = [f"{a}= ({', '.join(map(repr, own))})" for a, own in choices.items() if len(own) > 1]
    if unsaid:
        raise InputError(f"{len(cells)} classifiers fit; choose by {listed(unsaid)}")
    return cells[0]


def _absence(run: Run, given: dict[str, object]) -> str:
    seeds = sorted({cell.seed for cell in run.cells})
    if given.get("seed", seeds[0]) not in seeds:
        return f"unknown seed {given['seed']!r}. Choices: {', '.join(map(str, seeds))}."
    reasons = (
        f", as it was skipped: {skip.reason}"
        for skip in run.skipped
        if skip.method is None and all(getattr(skip, a, given[a]) == given[a] for a in given)
    )
    named = listed(f"{axis} {value}" for axis, value in given.items())
    return f"the run has no classifier with {named}{next(reasons, '')}"


def _title(run: Run, cell: CellRecord) -> str:
    titles = (run.title(axis, getattr(cell, axis)) for axis in CLASSIFIER)
    return f"{', '.join(titles)}, seed {cell.seed}"


def _splits(results: Results, name: str, data: object, cache: str | Path | None) -> Splits:
    """A run does not say where its data is, so a dataset is known by its content."""
    fingerprint = results.description.datasets[name].fingerprint
    source = _built_in(name, fingerprint) if data is None else data
    for dataset in [] if source is None else load_datasets(source, cache=cache):
        if dataset.fingerprint == fingerprint:
            return {"train": dataset.train, "test": dataset.test}
    if data is not None:
        raise InputError(f"data: holds no dataset with the content that {name} had in the run")
    if results.words is None:
        return {}
    kept = results.words.merge(results.masks, on=["dataset", *ROW])
    rows = kept.loc[kept["dataset"] == name, ["words", "mask", "target", "sentence_idx"]]
    return {
        "test": [
            Row(tuple(words), tuple(map(bool, mask)), target, sentence_idx)
            for words, mask, target, sentence_idx in rows.itertuples(index=False)
        ]
    }


def _built_in(name: str, fingerprint: str) -> str | Path | None:
    """Where a dataset may be among those that need no download."""
    if (starter := STARTER_FOLDER / as_file_name(name)).is_dir():
        return starter
    return SUITE if fingerprint in FINGERPRINTS.values() else None


def _check_prediction(results: Results, cell: CellRecord, model: Classifier, row: Row) -> None:
    stored = results.predictions.astype({"sentence_idx": str})
    keys = (*cell.classifier, cell.seed, str(row.sentence_idx), row.target)
    expected = stored.set_index([*CELL, *ROW])["probabilities"][keys]
    if not np.allclose(model.predict([row.words])[0], expected, rtol=0, atol=_OTHER_HARDWARE):
        raise InputError(
            f"{_title(results.description, cell)}: predicts otherwise here than in the run;"
            " restart Python if torch or transformers is patched, or else run the study again"
        )
