"""A cell's classifier: from the store if it is there, else fitted and stored."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from gecobench.errors import InputError
from gecobench.models.classifier import Classifier
from gecobench.models.devices import single_thread, within_memory
from gecobench.models.regimes import OneLayer, Trained
from gecobench.models.training import Epoch, TrainingState, train
from gecobench.models.weights import copy_of, finish, restore
from gecobench.models.zero_shot import ZeroShotClassifier
from gecobench.store import Entry, checksum_of
from gecobench.study.cells import Cell
from gecobench.study.entries import (
    CHECKPOINT,
    WEIGHTS,
    Fit,
    read_fit,
    versions_here,
    weights_name,
    write_fit,
)

_PARTS = ("best", "latest", "optimiser")
_CHECKPOINT_EVERY_SECONDS = 1


def stored_fit(entry: Entry, step: int | None = None) -> tuple[Fit, dict[str, torch.Tensor]] | None:
    """Return the entry's final weights, or those of a step, if they are there and whole."""
    whole, path = read_fit(entry), entry.get(weights_name(step))
    fit = whole.at(step) if whole else None
    return (fit, load_file(path)) if fit and path and checksum_of(path) == fit.weights else None


def restore_fit(model: Classifier, entry: Entry, step: int | None = None) -> Fit | None:
    """Give `model` the weights of `stored_fit`, and finish it."""
    if (stored := stored_fit(entry, step)) is None:
        return None
    restore(model, stored[1])
    finish(model)
    return stored[0]


def fit_and_store(
    model: Classifier, cell: Cell, entry: Entry, goal: float | None, on_epoch: Callable[[int], None]
) -> None:
    """Fit `model`, going on from the last finished epoch if an earlier try was stopped."""
    entry.sweep()
    if isinstance(cell.regime, Trained):
        state = _train(model, cell, cell.regime, entry, goal, on_epoch)
        weights, history, best = state.best, list(map(asdict, state.history)), state.best_epoch
    else:
        if isinstance(model, ZeroShotClassifier) and model.offset.requires_grad:
            if not cell.dataset.train:
                raise InputError(f"{cell}: calibrating the prompt needs training sentences")
            sentences = [row.words for row in cell.dataset.train]
            within_memory(model, partial(model.calibrate, sentences))
        weights, history, best = copy_of(model), [], None
    final = checksum_of(entry.put(WEIGHTS, partial(_save, weights, None)))
    paths = {str(step): entry.get(weights_name(step)) for step in cell.snapshots}
    kept = {step: checksum_of(path) for step, path in paths.items() if path}
    fit = Fit(cell.training_key, final, history, best, versions_here(), kept)
    write_fit(entry, fit)
    entry.remove(CHECKPOINT)


def _train(
    model: Classifier,
    cell: Cell,
    regime: Trained,
    entry: Entry,
    goal: float | None,
    on_epoch: Callable[[int], None],
) -> TrainingState:
    saved = time.monotonic()

    def after_epoch(state: TrainingState) -> None:
        nonlocal saved
        if not state.is_finished(regime) and time.monotonic() - saved >= _CHECKPOINT_EVERY_SECONDS:
            _save_checkpoint(entry, state)
            saved = time.monotonic()
        on_epoch(len(state.history))

    def keep(step: int, weights: Mapping[str, torch.Tensor]) -> None:
        entry.put(weights_name(step), partial(_save, weights, None))

    rows, resume = cell.dataset.train, _read_checkpoint(entry)
    try:
        with single_thread(cell.pretrained.is_small or isinstance(regime, OneLayer)):
            return train(
                model,
                regime,
                rows,
                cell.seed,
                goal=goal,
                resume=resume,
                after_epoch=after_epoch,
                snapshots=cell.snapshots,
                keep=keep,
            )
    except InputError as error:
        raise InputError(f"{cell}: {error}") from error


def _save_checkpoint(entry: Entry, state: TrainingState) -> None:
    tensors = {f"{p}/{name}": x for p in _PARTS for name, x in getattr(state, p).items()}
    history = {"history": json.dumps(list(map(asdict, state.history)))}
    entry.put(CHECKPOINT, partial(_save, tensors, history))


def _read_checkpoint(entry: Entry) -> TrainingState | None:
    path = entry.get(CHECKPOINT)
    if path is None:
        return None
    with safe_open(path, "pt") as file:
        state = TrainingState([Epoch(**epoch) for epoch in json.loads(file.metadata()["history"])])
    for key, tensor in load_file(path).items():
        part, _, name = key.partition("/")
        getattr(state, part)[name] = tensor
    return state


def _save(tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None, path: Path) -> None:
    try:
        save_file({name: x.cpu().contiguous() for name, x in tensors.items()}, path, metadata)
    except SafetensorError as error:
        raise OSError(f"cannot write in {path.parent}: {error}") from error
