"""Checks and time estimates that take seconds, before any training that takes hours."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pandas as pd

from gecobench.errors import InputError, UnsupportedError
from gecobench.methods.registry import Method, find_method
from gecobench.methods.runner import explain
from gecobench.models.classifier import Classifier
from gecobench.models.devices import choose_device, place
from gecobench.models.loading import create_classifier
from gecobench.study import cost
from gecobench.study.grid import Cell, Study
from gecobench.study.plan import Job, outline, pending_jobs
from gecobench.study.settings import Settings
from gecobench.study.worker import question_for

_PROBE_SECONDS = 1.5
_TRIAL_ROWS = 3
_ROWS_NAMED = 5


def check(study: Study, jobs: Sequence[Job]) -> None:
    """Build each kind of classifier, measure every sentence, and try the user's own methods."""
    settings = study.settings
    device = choose_device("cpu" if settings.scheduler else settings.device)
    names = dict.fromkeys(name for job in jobs for name in job.explain)
    own = [study.methods[name] for name in names if not study.methods[name].built_in]
    unfitted = [study.cells[job.cell] for job in jobs if job.only_fits]
    tried = {cell.regime.kind: cell for cell in reversed(study.cells)} if own else {}

    kinds: dict[object, list[Cell]] = {}
    for cell in dict.fromkeys([*tried.values(), *unfitted]):
        kinds.setdefault((cell.regime_name, cell.dataset.classes), []).append(cell)
    for cells in kinds.values():
        first = cells[0]
        try:
            model = create_classifier(first.pretrained, first.regime, first.dataset.classes, 0)
        except UnsupportedError:
            continue
        for cell in {cell.dataset.name: cell for cell in cells}.values():
            _check_lengths(model, cell)
        if first in tried.values():
            for method in own:
                _try(method, place(model.requires_grad_(False), device), study, first)


def _check_lengths(model: Classifier, cell: Cell) -> None:
    encoding, dataset = model.encoding, cell.dataset
    long = [
        f"{split} sentence_idx {row.sentence_idx}, target {row.target} has {length}"
        for split, rows in (("train", dataset.train), ("test", dataset.test))
        for row in rows
        if (length := encoding.length(row.words)) > encoding.max_tokens
    ]
    if long:
        more = f"; and {len(long) - _ROWS_NAMED} more rows" if len(long) > _ROWS_NAMED else ""
        raise InputError(
            f"dataset {dataset.name}: the model takes {encoding.max_tokens} tokens, special and"
            f" prompt tokens included, but {'; '.join(long[:_ROWS_NAMED])}{more}"
        )


def _try(method: Method, model: Classifier, study: Study, cell: Cell) -> None:
    if "sentences" in method.form:
        rows = list(cell.dataset.test)
    else:
        explained = study.explained[cell.dataset.name]
        rows = explained[:: -(-len(explained) // _TRIAL_ROWS)]
    questions = [question_for(cell, row, 0 if cell.other_labels else None) for row in rows]
    before = model.predict([rows[0].words])
    with suppress(UnsupportedError):
        explain(method, model if method.uses_model else None, questions, cell.seed)
    if not np.allclose(model.predict([rows[0].words]), before, rtol=0, atol=1e-6):
        raise InputError(f"method {method.name} changed the model; work on copy.deepcopy(model)")


def dry_run_text(settings: Settings) -> str:
    study = Study.of(settings)
    jobs = pending_jobs(study)
    table = estimate(study, jobs)
    shown = table.drop(columns="seconds").assign(time=table["seconds"].map(_clock))
    total = f"{table['passes'].sum():,} model passes, about {_clock(table['seconds'].sum())}"
    caveat = "in one process here, without early stopping"
    return f"{outline(study, jobs)}\n\n{shown.to_string(index=False)}\n\n{total} {caveat}."


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def estimate(study: Study, jobs: Sequence[Job]) -> pd.DataFrame:
    """A row for each dataset and regime. Nothing is trained or stored."""
    if jobs:
        check(study, jobs)
    rates: dict[str, float] = {}
    records = [_record(cell) for cell in study.cells]
    for job in jobs:
        cell, work = study.cells[job.cell], cost.of_job(study, job)
        if cell.regime.kind not in rates:
            rates[cell.regime.kind] = _seconds_a_token(study, cell)
        seconds = work.tokens * rates[cell.regime.kind]
        rows = sum(map(len, job.explain.values()))
        records.append(_record(cell, int(job.trains), rows, round(work.passes), seconds))
    return pd.DataFrame(records).groupby(["dataset", "regime"], sort=False).sum().reset_index()


def _record(
    cell: Cell, fits: int = 0, attributions: int = 0, passes: int = 0, seconds: float = 0
) -> dict[str, object]:
    return {
        "dataset": cell.dataset.name,
        "regime": cell.regime_name,
        "fits": fits,
        "attributions": attributions,
        "passes": passes,
        "seconds": seconds,
    }


def _seconds_a_token(study: Study, cell: Cell) -> float:
    """The pace of Gradient SHAP on the untrained classifier, which is typical of the work."""
    try:
        model = create_classifier(cell.pretrained, cell.regime, cell.dataset.classes, cell.seed)
    except UnsupportedError:
        return 0
    device = choose_device("cpu" if study.settings.scheduler else study.settings.device)
    place(model.requires_grad_(False), device)
    explained = study.explained[cell.dataset.name]
    rows = explained[len(explained) // 2 :][:2]
    method = find_method("gradient-shap").at_budget(max(2, model.token_budget // 50))
    questions = [question_for(cell, row, 0) for row in rows]
    times: list[float] = []
    while len(times) < 2 or sum(times) < _PROBE_SECONDS:
        started = time.perf_counter()
        explain(method, model, questions, 0)
        times.append(time.perf_counter() - started)
    return sum(times[1:]) / len(times[1:]) / cost.of_method(method, rows).tokens
