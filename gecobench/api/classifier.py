"""A run's classifiers, back from the store: to use, or as Hugging Face folders."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from gecobench import suite
from gecobench.api.explaining import Home, fixed_logits
from gecobench.data.dataset import ANSWER_AND_FOIL, Row, Splits, without_originals
from gecobench.data.sources import BUILT_IN_DATA, load_datasets
from gecobench.data.writing import text_columns
from gecobench.errors import InputError
from gecobench.migrations.corrections import as_it_was_read
from gecobench.migrations.runs import cached_commits
from gecobench.models.classifier import Classifier
from gecobench.models.devices import place
from gecobench.models.loading import create_classifier, quiet_transformers
from gecobench.models.pretrained import Pretrained, find_pretrained, locate
from gecobench.models.regimes import KINDS
from gecobench.models.transformer import TransformerClassifier
from gecobench.models.zero_shot import ZeroShotClassifier
from gecobench.results.bias import sentences
from gecobench.results.folder import as_file_name, load_results
from gecobench.results.record import CELL, CLASSIFIER, CellRecord, DatasetRecord, Run
from gecobench.results.results import Outcome
from gecobench.results.rows import row_of
from gecobench.scoring.metrics import ROW
from gecobench.store import Store
from gecobench.study.entries import Record
from gecobench.study.fitting import restore_fit
from gecobench.study.frozen import find_classifier
from gecobench.study.presets import PRESETS
from gecobench.tasks.gender import STARTER_FOLDER
from gecobench.text import listed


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
    data = run.datasets[cell.dataset]
    regime = as_it_was_read(regime, pretrained) if run.gecobench is None else regime
    classes = ANSWER_AND_FOIL if cell.reads_answers else data.classes
    model = create_classifier(pretrained, regime, classes, cell.seed, data.form)
    model.is_centred = run.is_centred
    if restore_fit(model, entry) is None:
        raise lacking
    return model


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
    results: Outcome,
    wanted: Mapping[str, object],
    data: object,
    encoding: str | None,
    cache: str | Path | None,
) -> Classifier:
    """Load a classifier. `wanted` has the dataset, model, regime and seed, or None for each."""
    run = results.description
    cell = _chosen(run, wanted)
    described, preset = run.datasets[cell.dataset], run.settings.get("preset")
    splits = _splits(results, cell, data, encoding, cache)
    model = restored(run, cell, Store.open(cache))
    model.origin = Home(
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
        tuned=run.models[cell.model].tuned,
        budgets_grow=not (str(preset) in PRESETS and PRESETS[str(preset)].keeps_budgets),
    )
    if splits:
        _check_prediction(results, cell, model, without_originals(splits["test"])[0])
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
    if run.is_centred and "seed" not in given:  # In the suite, the first draw is the default.
        cells = [cell for cell in cells if cell.seed == cells[0].seed]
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


def _splits(
    results: Outcome, cell: CellRecord, data: object, encoding: str | None, cache: str | Path | None
) -> Splits:
    """Return a dataset's rows. A run does not say where its data is, so it is known by content."""
    run, name = results.description, cell.dataset
    source = _built_in(run.datasets[name], name) if data is None else data
    redraw = run.data_seed(cell.seed)
    found = [] if source is None else load_datasets(source, (), cache, redraw, encoding=encoding)
    for dataset in found:
        if dataset.fingerprint == run.datasets[name].fingerprint_of(cell.seed):
            return {"train": dataset.train, "test": dataset.test}
    if data is not None:
        raise InputError(f"data: holds no dataset with the content that {name} had in the run")
    return {} if results.words is None else {"test": _explained(results, cell)}


def _built_in(dataset: DatasetRecord, name: str) -> str | Path | None:
    """Where a dataset may be among those that need no download."""
    if (starter := STARTER_FOLDER / as_file_name(name)).is_dir():
        return starter
    return BUILT_IN_DATA + suite.KEYWORDS[-1] if dataset.suite or dataset.draws else None


def _explained(results: Outcome, cell: CellRecord) -> list[Row]:
    """Return the rows that the run explains with a classifier. Each draw has its own."""
    lines, scores = sentences(results), results.scores
    own = scores.loc[(scores["dataset"] == cell.dataset) & (scores["seed"] == cell.seed)]
    return list(
        map(row_of, lines.merge(own[["dataset", *ROW]].drop_duplicates()).to_dict("records"))
    )


def _check_prediction(results: Outcome, cell: CellRecord, model: Classifier, row: Row) -> None:
    stored = results.predictions.astype({"sentence_idx": str})
    keys = (*cell.classifier, cell.seed, str(row.sentence_idx), row.target)
    expected = stored.set_index([*CELL, *ROW])["probabilities"][keys]
    if not np.allclose(model.predict_rows([row])[0], expected, rtol=0, atol=_OTHER_HARDWARE):
        raise InputError(
            f"{_title(results.description, cell)}: predicts otherwise here than in the run;"
            " restart Python if torch or transformers is patched, or else run the study again"
        )


def export(
    run_folder: str | Path,
    out: str | Path,
    *,
    datasets: Iterable[str] = (),
    regimes: Iterable[str] = (),
    cache: str | Path | None = None,
) -> list[Path]:
    """Write the classifiers to `out`/dataset/regime/seed-N, and return those folders.

    With several models, each has a folder of its own in `out`. A zero-shot classifier is a language
    model, and is written for the suite, for rows with answers, or if `regimes` names it.

    Args:
        run_folder, out: The run, and where to write.
        datasets, regimes: Only these. By default, all.
        cache: The store's folder, as it was given to the run.
    """
    results, store = load_results(run_folder), Store.open(cache)
    run = results.description
    wanted = {"dataset": _named(run, "dataset", datasets), "regime": _named(run, "regime", regimes)}
    with_zero_shot = run.is_centred or bool(regimes)
    cells = [
        cell
        for cell in run.cells
        if all(getattr(cell, axis) in names for axis, names in wanted.items())
        and run.regimes[cell.regime].kind != "as-is"
        and (run.regimes[cell.regime].kind != "zero-shot" or with_zero_shot or cell.reads_answers)
    ]
    if not cells:
        raise InputError(f"{run_folder}: none of the chosen classifiers was trained")
    axes = ["model", "dataset", "regime"] if run.has_several_models else ["dataset", "regime"]
    folders = [
        Path(out, *(as_file_name(getattr(cell, axis)) for axis in axes), f"seed-{cell.seed}")
        for cell in cells
    ]
    if taken := next((folder for folder in folders if os.path.lexists(folder)), None):
        raise InputError(f"{taken}: exists already; choose another folder")
    for cell, folder in zip(cells, folders, strict=True):
        rows = None if results.words is None else _explained(results, cell)
        _write(restored(run, cell, store), cell, rows, folder)
    return folders


def _named(run: Run, axis: str, names: Iterable[str]) -> list[str]:
    chosen = [run.named(axis, name) for name in ([names] if isinstance(names, str) else names)]
    return chosen or list(run.entries(axis))


def _write(model: Classifier, cell: CellRecord, rows: list[Row] | None, folder: Path) -> None:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch:
            _save(model, cell, rows, staged := Path(scratch, folder.name))
            staged.rename(folder)
    except Exception as error:
        # safetensors and tokenizers report the system's errors only in their own errors' text.
        if not (isinstance(error, OSError) or "os error" in str(error)):
            raise
        raise OSError(
            f"cannot write {folder}: {error}; make room there, or choose another folder"
        ) from error


def _save(model: Classifier, cell: CellRecord, rows: list[Row] | None, folder: Path) -> None:
    tokenizer = model.encoding.standalone_tokenizer()
    with quiet_transformers():
        tokenizer.save_pretrained(folder)
        if isinstance(model, TransformerClassifier):
            model.network.save_pretrained(folder)
        else:
            save_file(model.state_dict(), folder / "model.safetensors")
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(folder / "tokenizer_config.json", weights)  # They ignore the umask.
    if rows is not None:
        place = {axis: getattr(cell, axis) for axis in CELL}
        lines = (json.dumps(place | _tokenised(model, row)) + "\n" for row in rows)
        (folder / "rows.jsonl").write_text("".join(lines), encoding="utf-8")


def _tokenised(model: Classifier, row: Row) -> Record:
    ((view, _),) = model.views([row])
    batch = view.encode([row.words])
    tensors = {"input_ids": batch.input_ids, "word_ids": batch.word_ids}
    if view.encoding.separator:
        tensors |= view.encoding.token_types(batch.attention_mask, batch.input_ids)
    line = {"sentence_idx": row.sentence_idx, "target": row.target, **text_columns(row)}
    line |= {name: own[0].tolist() for name, own in tensors.items()}
    return line | (
        view.reading(batch.attention_mask) if isinstance(view, ZeroShotClassifier) else {}
    )
