"""A run's trained classifiers as ordinary Hugging Face folders."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from safetensors.torch import save_file

from gecobench.api.classifier import as_file_name, restored
from gecobench.errors import InputError
from gecobench.models.classifier import Classifier
from gecobench.models.loading import quiet_transformers
from gecobench.models.regimes import KINDS, Trained
from gecobench.models.transformer import TransformerClassifier
from gecobench.results.folder import load_results
from gecobench.results.record import Run
from gecobench.store import Store
from gecobench.study.cache import Record


def export(
    run_folder: str | Path,
    out: str | Path,
    *,
    datasets: Iterable[str] = (),
    regimes: Iterable[str] = (),
    cache: str | Path | None = None,
) -> list[Path]:
    """Write the trained classifiers to `out`/dataset/regime/seed-N, and return those folders.

    With several models, each has a folder of its own in `out`.
    """
    results, store = load_results(run_folder), Store.open(cache)
    run = results.description
    wanted = {"dataset": _named(run, "dataset", datasets), "regime": _named(run, "regime", regimes)}
    cells = [
        cell
        for cell in run.cells
        if all(getattr(cell, axis) in names for axis, names in wanted.items())
        and issubclass(KINDS[run.regimes[cell.regime].kind], Trained)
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
        words = results.words
        rows = None if words is None else words[words["dataset"] == cell.dataset]
        _write(restored(run, cell, store), rows, folder)
    return folders


def _named(run: Run, axis: str, names: Iterable[str]) -> list[str]:
    chosen = [run.named(axis, name) for name in ([names] if isinstance(names, str) else names)]
    return chosen or list(run.entries(axis))


def _write(model: Classifier, rows: pd.DataFrame | None, folder: Path) -> None:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch:
            _save(model, rows, staged := Path(scratch, folder.name))
            staged.rename(folder)
    except Exception as error:
        # safetensors and tokenizers report the system's errors only in their own errors' text.
        if not (isinstance(error, OSError) or "os error" in str(error)):
            raise
        raise OSError(
            f"cannot write {folder}: {error}; make room there, or choose another folder"
        ) from error


def _save(model: Classifier, rows: pd.DataFrame | None, folder: Path) -> None:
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
        lines = (json.dumps(_tokenised(model, row)) + "\n" for row in rows.to_dict("records"))
        (folder / "rows.jsonl").write_text("".join(lines), encoding="utf-8")


def _tokenised(model: Classifier, row: Record) -> Record:
    batch = model.encode([list(row["words"])])
    return {
        "sentence_idx": row["sentence_idx"],
        "target": row["target"],
        "sentence": list(row["words"]),
        "input_ids": batch.input_ids[0].tolist(),
        "word_ids": batch.word_ids[0].tolist(),
    }
