"""Running a study: compute what the store lacks, then gather, save and report the results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from typing import Any

import pandas as pd

from gecobench.errors import InputError
from gecobench.migrations.store import relink_added
from gecobench.models.pretrained import Pretrained
from gecobench.progress import say, showing_progress
from gecobench.report.write import write_files
from gecobench.results.folder import check_writable, write_run
from gecobench.results.record import CLASSIFIER
from gecobench.results.results import Outcome
from gecobench.scoring.metrics import Metric
from gecobench.study import entries, plan, reuse
from gecobench.study.cells import Cell, Skip
from gecobench.study.choices import choose_metrics
from gecobench.study.collect import collect, data_notes
from gecobench.study.crews import Crew, do_jobs
from gecobench.study.frozen import on_frozen
from gecobench.study.grid import Study
from gecobench.study.plan import Check, Job, Pace, Trial, outline, pending_jobs
from gecobench.study.settings import Settings

# Work can uncover more: a classifier whose weights were damaged comes back with others.
_MAX_ROUNDS = 4


def run_settings(settings: Settings) -> Outcome:
    study, metrics, rank_by = _resolved(settings)
    for line in data_notes(study.datasets):
        say(line)
    with reuse.with_own_store(study) as study:
        results = collect(complete(study)).using(metrics=metrics, rank_by=rank_by)
        if settings.out is not None:
            relink_added(settings.out, _fitted(study))
            results = write_run(results, settings.out)
            write_files(results, settings.out)
        reuse.finish(study)
    return results


def _resolved(settings: Settings) -> tuple[Study, list[Metric], Metric | None]:
    if settings.out is not None:
        check_writable(settings.out)
    metrics, rank_by = choose_metrics(settings)
    if any(metric and metric.reads_model for metric in (*metrics, rank_by)):
        settings = settings.model_copy(update={"faithfulness": True})
    return on_frozen(Study.of(settings)), metrics, rank_by


def _fitted(study: Study) -> Iterator[tuple[Mapping[str, Any], Pretrained, str, str]]:
    for cell in study.cells:
        if cell.step is None and (fit := entries.fit_of(study, cell)) and fit.weights:
            yield cell.inputs, cell.pretrained, fit.weights, fit.id


def complete(study: Study) -> Study:
    """Leave every result in the store, and return the study.

    If all are there already, no process imports torch.
    """
    with closing(Crew(study)) as crew:
        reuse.start_from_stored(study, crew)
        jobs = pending_jobs(study)
        say(outline(study, jobs))
        _check(study, crew, [job for job in jobs if job.only_fits or job.owner])
        for _ in range(_MAX_ROUNDS):
            if not jobs:
                return study
            _execute(study, jobs, crew)
            jobs = pending_jobs(study)
    raise OSError(f"results keep vanishing from the store at {study.store.folder}")


def _check(study: Study, crew: Crew, jobs: Sequence[Job], *, dry: bool = False) -> dict[Skip, str]:
    """Find in seconds what would stop the jobs after hours, and return what they would skip."""
    skips: dict[Skip, str] = {}
    # In reverse, so that the processes of the first jobs can stay.
    for cells in reversed(study.by_process(dict.fromkeys(job.cell for job in jobs))):
        own = [job for job in jobs if job.cell in cells]
        if built := cells if dry else [job.cell for job in own if job.only_fits]:
            skips |= crew.ask(Check(built))
        usable = [index for index in cells if study.cells[index].skip() not in skips]
        if not dry:
            usable = [index for index in usable if not study.cells[index].is_control]
        for owner in dict.fromkeys(job.owner for job in own if job.explain and usable):
            if owner:
                say(f"Trying {owner} on a few sentences.")
            names = {name: None for job in own if job.owner == owner for name in job.explain}
            skips |= crew.ask(Trial(usable, owner, tuple(names)))
    return skips


def _execute(study: Study, jobs: list[Job], crew: Crew) -> None:
    work = [plan.seconds_of(study, job) for job in jobs]
    with showing_progress(sum(work)) as advance:
        if study.settings.scheduler:
            from gecobench.study.cluster import run_on_cluster

            crew.close()
            for index, skips in run_on_cluster(study, jobs):
                study.skips.update(skips)
                advance(work[index], str(study.cells[jobs[index].cell]))
        else:
            do_jobs(study, jobs, crew, advance)


def dry_run_text(settings: Settings) -> str:
    """Say what work remains, what of it cannot run, and how long the rest may take."""
    study, *_ = _resolved(settings)
    if settings.scheduler:
        from gecobench.study.cluster import connect

        connect(study).close()
    with reuse.with_own_store(study) as study, closing(Crew(study)) as crew:
        reuse.start_from_stored(study, crew)
        study.skips.update(_check(study, crew, pending_jobs(study), dry=True))
        skipped, jobs = _skipped(study), pending_jobs(study)
        table = estimate(study, jobs, crew)
    hidden = ["seconds"] if len(study.models) > 1 else ["seconds", "model"]
    shown = table.drop(columns=hidden).assign(time=table["seconds"].map(_clock))
    total = f"{table['passes'].sum():,} model passes, about {_clock(table['seconds'].sum())}"
    ending = "\n".join([*skipped, f"{total} in one process here, without early stopping."])
    return f"{outline(study, jobs)}\n\n{shown.to_string(index=False)}\n\n{ending}"


def _skipped(study: Study) -> list[str]:
    """Return a line for each skip, or refuse, as the real run would, if nothing is left."""
    lines: dict[str, None] = {}
    can_run = False
    for cell in (cell for cell in study.cells if not cell.is_control):
        if reason := study.skips.get(cell.skip()):
            lines[f"Skipped ({cell.place}): {reason}"] = None
            continue
        for method in filter(cell.runs, study.methods.values()):
            if reason := study.skips.get(cell.skip(method)):
                lines[f"Skipped ({cell.place}, {method.name}): {reason}"] = None
            else:
                can_run = True
    if not can_run:
        raise InputError(f"nothing can run. {next(iter(lines))}")
    return list(lines)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def estimate(study: Study, jobs: Sequence[Job], crew: Crew) -> pd.DataFrame:
    """Return a row for each dataset, model and regime. Nothing is trained or stored."""
    kinds = {study.cells[job.cell].kind: job.cell for job in reversed(jobs)}
    rates = {kind: crew.ask(Pace([cell])) for kind, cell in kinds.items()}
    records = [_record(cell) for cell in study.cells]
    for job in jobs:
        cell, work = study.cells[job.cell], plan.job_workload(study, job)
        seconds = work.tokens * rates[cell.kind]
        rows = sum(map(len, job.explain.values()))
        records.append(_record(cell, int(job.trains), rows, round(work.passes), seconds))
    return pd.DataFrame(records).groupby(CLASSIFIER, sort=False).sum().reset_index()


def _record(
    cell: Cell, fits: int = 0, attributions: int = 0, passes: int = 0, seconds: float = 0
) -> dict[str, object]:
    return {
        "dataset": cell.dataset.name,
        "model": cell.pretrained.name,
        "regime": cell.regime_name,
        "fits": fits,
        "attributions": attributions,
        "passes": passes,
        "seconds": seconds,
    }
