"""`gecobench.run`: compute what the store lacks, then gather, save and report the results."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec

from gecobench.errors import unknown_name
from gecobench.methods.registry import Function
from gecobench.progress import say, showing_progress
from gecobench.report.write import write_files
from gecobench.results.folder import check_writable, write_run
from gecobench.results.results import Results
from gecobench.study import cost
from gecobench.study.collect import collect, data_notes
from gecobench.study.grid import Study
from gecobench.study.plan import Job, outline, pending_jobs
from gecobench.study.settings import Settings, read_settings

P = ParamSpec("P")
Tables = Mapping[str, Mapping[str, Any]]

# Work can uncover more: a classifier whose weights were damaged comes back with others.
_MAX_ROUNDS = 4


def _suggesting(function: Callable[P, Results]) -> Callable[P, Results]:
    """Answer a misspelt keyword with the right one, as a study file does."""

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Results:
        for name in kwargs.keys() - Settings.model_fields:
            raise unknown_name("setting", name, Settings.model_fields)
        return function(*args, **kwargs)

    return checked


@_suggesting
def run(
    study: str | Path | None = None,
    /,
    *,
    preset: str | None = None,
    data: object = None,
    datasets: str | Iterable[str] | None = None,
    model: str | Path | None = None,
    regimes: str | Iterable[str] | None = None,
    methods: str | Function | Iterable[str | Function] | None = None,
    seeds: int | None = None,
    limit: int | Literal["all"] | None = None,
    regime: Tables | None = None,
    method: Tables | None = None,
    sweep: bool | None = None,
    faithfulness: bool | None = None,
    rows: Literal["correct", "all"] | None = None,
    against: str | None = None,
    out: str | Path | None = None,
    cache: str | Path | None = None,
    device: str | None = None,
    precision: Literal["float32", "bfloat16"] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run a study, or what remains of it, and return its results.

    `study` is a TOML file. The keywords are the same settings as the file's, and override them;
    one that is None follows the file or the preset. `regime` and `method` change the settings of
    those that they name. Without `out`, no run folder is written. docs/studies.md has the rest.
    """
    given = dict(locals())
    return run_settings(read_settings(given.pop("study"), given))


def run_settings(settings: Settings) -> Results:
    if settings.out is not None:
        check_writable(settings.out)
    study = Study.of(settings)
    for line in data_notes(study.datasets):
        say(line)
    complete(study)
    results = collect(study)
    if settings.out is not None:
        results = write_run(results, settings.out)
        write_files(results, settings.out)
    return results


def complete(study: Study) -> None:
    """Leave every result of `study` in the store. If all are there, torch is never imported."""
    for attempt in range(_MAX_ROUNDS):
        jobs = pending_jobs(study)
        if attempt == 0:
            say(outline(study, jobs))
        if not jobs:
            return
        _execute(study, jobs, check_first=attempt == 0)
    raise OSError(f"results keep vanishing from the store at {study.store.folder}")


def _execute(study: Study, jobs: list[Job], *, check_first: bool) -> None:
    from gecobench.study.preflight import check
    from gecobench.study.worker import Worker

    if check_first:
        check(study, jobs)
    work = [cost.nominal_seconds(study.cells[t.cell], cost.of_job(study, t)) for t in jobs]
    with showing_progress(sum(work)) as advance:
        if study.settings.workers or study.settings.scheduler:
            from gecobench.study.cluster import run_on_cluster

            for index in run_on_cluster(study, jobs):
                advance(work[index], str(study.cells[jobs[index].cell]))
        else:
            worker = Worker(study, advance)
            for job in jobs:
                worker.do(job)
