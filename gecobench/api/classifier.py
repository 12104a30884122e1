"""`Results.classifier`: one of a run's classifiers, back from the store. Nothing is fitted here."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np
import torch

from gecobench.api.explaining import RunOrigin, fixed_logits
from gecobench.data.dataset import Row, Splits
from gecobench.data.sources import SUITE, load_datasets
from gecobench.errors import InputError
from gecobench.migrations.runs import cached_commits
from gecobench.models.classifier import Classifier
from gecobench.models.devices import place
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import Pretrained, find_pretrained, locate
from gecobench.models.regimes import KINDS
from gecobench.results.record import CELL, CLASSIFIER, CellRecord, Run
from gecobench.results.results import Results
from gecobench.results.wording import listed
from gecobench.scoring.metrics import ROW
from gecobench.store import Store
from gecobench.study.fitting import restore_fit
from gecobench.study.frozen import find_classifier
from gecobench.study.presets import PRESETS
from gecobench.suite.datasets import FINGERPRINTS
from gecobench.tasks.gender import STARTER_FOLDER


def restored(run: Run, cell: CellRecord, store: Store) -> Classifier:
    """Return the cell's classifier, frozen and on the CPU."""
    if not run.models[cell.model].source:
        raise InputError(
            f"model {cell.model} was a TorchModel, of which a run keeps no copy, or a folder, whose"
            " place a published run does not give"
        )
    lacking = InputError(
        f"the store at {store.folder} lacks the weights of {cell.dataset}, {cell.regime},"
        f" seed {cell.seed}: give the run's cache, or run the study again"
    )
    # Asked first, since finding the model may mean downloading it.
    if (entry := find_classifier(store, as_file_name(cell.key), cell.weights)) is None:
        raise lacking
    pretrained, described = (
        _pretrained(run, cell.model),
        run.models[cell.model].regimes[cell.regime],
    )
    regime = KINDS[run.regimes[cell.regime].kind].model_validate(described.settings)
    model = create_classifier(pretrained, regime, run.datasets[cell.dataset].classes, cell.seed)
    if restore_fit(model, entry) is None:
        raise lacking
    return model.requires_grad_(False)


def as_file_name(name: str) -> str:
    """A name from a run's description, such that it leads out of no folder."""
    return quote(name, safe=" +").replace("..", "%2E%2E")


def _pretrained(run: Run, model: str) -> Pretrained:
    """The model's files as the run had them, whatever was pushed to the Hub since."""
    record = run.models[model]
    if Path(record.source).is_absolute() and not Path(record.source).is_dir():
        raise InputError(f"model {model} is no longer at {record.source}, where the run found it")
    places = [place := locate(record.source, record.revision or None)]
    if place.revision and not record.revision:
        places += [replace(place, folder=f, revision=f.name) for f in cached_commits(place.folder)]
    for place in places:
        with suppress(InputError):
            if (pretrained := find_pretrained(place)).fingerprint == record.fingerprint:
                return pretrained
    raise InputError(f"model {record.source} has changed since the run")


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
    model = restored(run, cell, Store.open(cache))
    model.origin = RunOrigin(
        title=_title(run, cell),
        seed=cell.seed,
        labels=tuple(cell.labels or described.classes),
        other_task=bool(cell.labels),
        logits=fixed_logits(place(model, torch.device("cpu"))),
        dataset=cell.dataset,
        classes=tuple(described.classes),
        mask=described.mask,
        splits=splits,
        preset=preset if isinstance(preset, str) and preset in PRESETS else None,
        methods=run.methods,
    )
    if splits:
        _check_prediction(results, cell, model, splits["test"][0])
    return model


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
