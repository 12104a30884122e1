"""Make what the suite ships for one reference model. It takes hours on two cores.

    python -m tools.suite gpt2 train tune explain freeze

    train    fit the classifiers that are not frozen yet
    tune     choose each method's output and baseline on validation rows
    explain  run the preset's methods on the test rows
    freeze   pack the classifiers, and the results so far, into the package

Each step goes on from what is frozen or in the store, so the work can be stopped and committed in
parts. Training gives slightly other weights on another processor, so a frozen classifier is never
fitted again within a version of the suite.
"""

import argparse
import json
import shutil
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from math import nan
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from joblib import Parallel, cpu_count, delayed
from safetensors.torch import load_file, save_file

from gecobench import suite
from gecobench.models.regimes import Trained
from gecobench.models.shortcuts import fuse_activations
from gecobench.store import FORMAT_VERSION, Store, checksum_of, layer_folder
from gecobench.study import entries, plan, preflight
from gecobench.study.fitting import fit_and_store
from gecobench.study.frozen import MANIFEST
from gecobench.study.grid import Study
from gecobench.study.presets import PRESETS
from gecobench.study.run import complete
from gecobench.study.settings import read_settings
from gecobench.study.worker import Worker
from tools import tuning

REFERENCES = {
    "bert-base": ("suite-base", suite.BERT_BASE),
    "gpt2": ("suite-decoders", suite.GPT2),
    "smollm2": ("suite-decoders", suite.SMOLLM2),
}
TRIALS = Path(__file__).parents[1] / "evaluation" / "leaderboard" / "tuning"


def study_of(name: str, cache: str | None, workers: int, limit: int | None) -> Study:
    preset, reference = REFERENCES[name]
    options = {"preset": preset, "model": {reference.model: reference.source}}
    study = Study.of(
        read_settings(None, options | {"cache": cache, "workers": workers, "limit": limit})
    )
    return replace(study, store=replace(study.store, layers=tuple(PRESETS[preset].layers)))


_study_here = cache(study_of)


@cache
def _worker_here(*arguments: object) -> Worker:
    """A worker keeps its model, and swaps only the adapters."""
    return Worker(_study_here(*arguments))


def train(arguments: tuple, index: int) -> None:
    """Fit a classifier. It is kept in half precision, and predicts and is explained as kept."""
    study = _study_here(*arguments)
    cell, worker = study.cells[index], _worker_here(*arguments)
    entry = entries.classifier_entry(study.store, cell)
    with entry.locked():
        if isinstance(cell.regime, Trained) and not entries.read_fit(entry):
            model = worker.create(cell)
            fuse_activations(model)
            fit_and_store(model, cell, entry, None, lambda epoch: None)
            half = {name: own.half() for name, own in load_file(entry.get(entries.WEIGHTS)).items()}
            weights = checksum_of(entry.put(entries.WEIGHTS, partial(save_file, half)))
            entries.write_fit(entry, replace(entries.read_fit(entry), weights=weights))
    print(f"{cell}: validation accuracy {worker.load(cell).fit.validation_accuracy}", flush=True)


def tune(arguments: tuple, stages: int, side_by_side: Parallel) -> None:
    name, study = arguments[0], _study_here(*arguments)
    path = TRIALS / f"{name}.parquet"
    TRIALS.mkdir(parents=True, exist_ok=True)
    scores = pd.read_parquet(path) if path.exists() else None
    for stage in range(stages):
        left = tuning.still_racing(scores[scores["stage"] < stage]) if stage else None
        done = [] if scores is None else scores.query("stage == @stage")[["dataset", "seed"]].values
        wanted = (
            delayed(_trials)(arguments, index, stage, left)
            for index, cell in enumerate(study.cells)
            if left != [] and [cell.dataset.name, cell.seed] not in map(list, done)
        )
        for found in filter(None, side_by_side(wanted)):
            scores = pd.concat([scores, *found], ignore_index=True)
            scores.astype({"sentence_idx": str}).to_parquet(path, compression="zstd")
    best = tuning.chosen(scores)
    print(best.round(3).to_string(index=False))
    methods = {
        line.method: {"output": line.output}
        | ({"baseline": line.baseline} if line.baseline else {})
        for line in best.itertuples()
    }
    ((model, pretrained),) = study.models.items()
    tuned = json.loads(suite.TUNED_FILE.read_bytes())
    tuned[model] = {"fingerprint": pretrained.fingerprint, "methods": methods}
    suite.TUNED_FILE.write_text(json.dumps(tuned, indent=2) + "\n", encoding="utf-8")


def _trials(arguments: tuple, index: int, stage: int, left: list | None) -> list[pd.DataFrame]:
    study = _study_here(*arguments)
    cell = study.cells[index]
    part = tuning.added_by(stage, cell, study.settings.seeds // len(study.draws[cell.dataset.name]))
    if part.start == part.stop:
        return []
    model = _worker_here(*arguments).load(cell).model
    rows = tuning.validation_rows(cell, model, part.stop)[part]
    if left is None:
        left = [own for m in study.methods.values() for own in tuning.candidates_of(m, model)]
    methods = {candidate: study.methods[candidate[0]] for candidate in left}
    return [own.assign(stage=stage) for own in tuning.trials(cell, model, rows, methods)]


def freeze(study: Study, model: str, folder: Path) -> None:
    """Make a new layer of one model's classifiers, predictions and attributions."""
    packed = replace(study, store=Store(folder))
    cells = [cell for cell in study.cells if cell.pretrained.name == model]
    for cell in cells:
        source, target = (entries.classifier_entry(s.store, cell) for s in (study, packed))
        if (fit := entries.read_fit(source)) is None:
            continue
        target.put(entries.WEIGHTS, partial(shutil.copyfile, source.get(entries.WEIGHTS)))
        history = [epoch | {"seconds": None} for epoch in fit.history]
        entries.write_fit(target, replace(fit, history=history))
        tested = cell.dataset.test
        _pack(*(entries.predictions_of(s, cell, fit) for s in (study, packed)), tested)
        for method in study.methods.values():
            both = (entries.attributions_of(s, cell, fit, method) for s in (study, packed))
            _pack(*both, cell.rows if method.uses_model else tested)
    refusals = preflight.try_out(Worker(study), list(study.methods.values()), cells)
    study.skips.update(refusals)
    about = {
        "format_version": FORMAT_VERSION,
        "suite": suite.VERSION,
        "model": study.models[model].fingerprint,
        "cannot_run": {method: reason for (_, method), reason in refusals.items()},
    }
    folder.mkdir(exist_ok=True)
    (folder / MANIFEST).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
    print(plan.outline(study, plan.pending_jobs(study)))


def _pack(source: entries.Rows, target: entries.Rows, rows: list) -> None:
    """Write one small shard. Times are left out, as they say nothing about another machine."""
    wanted = set(map(entries.row_id, rows))
    records = [
        {"sentence_idx": idx, "target": own_target, **record}
        | ({"seconds": nan} if "seconds" in record else {})
        for (idx, own_target), record in sorted(source.read().items())
        if (idx, own_target) in wanted
    ]
    if not records:
        return
    names = dict.fromkeys(name for record in records for name in record)
    table = pa.table({name: [record.get(name) for record in records] for name in names})
    for name in {"attribution", "signed_attribution"} & set(names):
        if pa.types.is_list(table[name].type):
            single = table[name].cast(pa.list_(pa.float32()))
            table = table.set_column(table.column_names.index(name), name, single)
    small = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    write = partial(pq.write_table, table, store_schema=False, **small)
    target.entry.put(entries.ROWS, write)
    source.copy_remarks_to(target.entry)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", choices=REFERENCES)
    parser.add_argument("steps", nargs="+", choices=["train", "tune", "explain", "freeze"])
    parser.add_argument("--cache")
    parser.add_argument("--limit", type=int, help="explain only the first so many groups for now")
    parser.add_argument(
        "--stages", type=int, default=len(tuning.STAGES), help="tune only so far for now"
    )
    parser.add_argument("--workers", type=int, default=cpu_count())
    options = parser.parse_args()
    arguments = options.model, options.cache, options.workers, options.limit
    side_by_side = Parallel(options.workers, return_as="generator_unordered", batch_size=1)

    if "train" in options.steps:
        cells = range(len(study_of(*arguments).cells))
        list(side_by_side(delayed(train)(arguments, index) for index in cells))
    if "tune" in options.steps:
        tune(arguments, options.stages, side_by_side)
    if "explain" in options.steps:
        complete(study_of(*arguments))
    if "freeze" in options.steps:
        _, reference = REFERENCES[options.model]
        shipped = layer_folder(reference.layer)
        with TemporaryDirectory(dir=shipped.parent) as scratch:
            freeze(study_of(*arguments), reference.model, new := Path(scratch, "new"))
            if shipped.exists():
                shipped.rename(Path(scratch, "old"))
            new.rename(shipped)


if __name__ == "__main__":
    # Under its own name, the module's functions can be sent to other processes.
    import_module("tools.suite").main()
