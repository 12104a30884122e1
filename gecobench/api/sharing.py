"""Publishing a run, and verifying one that someone has published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gecobench.api.results import Results
from gecobench.errors import InputError
from gecobench.progress import say
from gecobench.report.citation import citation
from gecobench.report.terminal import bullet
from gecobench.results.folder import check_publishable, load_results, source_files, write_run
from gecobench.results.privacy import published
from gecobench.study.verifying import Check, checks


def publish(run_folder: str | Path, out: str | Path, *, source: bool = True) -> Results:
    """Save a run for reviewers, without its sentences and without any path.

    Args:
        run_folder: The run, which stays as it is.
        out: A new or empty folder, or one with a published run.
        source: Whether to include the source files of your methods. Each is listed.
    """
    results = published(load_results(run_folder), with_source=source)
    check_publishable(Path(run_folder), Path(out))
    _check_unedited(Path(out), cited := citation(results))
    results = write_run(results, out, cited)
    for name in source_files(results):
        say(f"Included {Path(out, name)}.")
    for name, method in results.description.methods.items():
        if source and not (method.built_in or method.entry or method.sweep):
            say(f"The run has no source of {name}, so a reviewer cannot run it again.")
    return Results.of(results)


def _check_unedited(folder: Path, cited: Mapping[str, str]) -> None:
    """Refuse to replace a paragraph or references that someone has changed since publishing."""
    for name, text in cited.items():
        if (path := folder / name).is_file():
            there = path.read_text("utf-8", "replace")
            if there != text and there != citation(load_results(folder))[name]:
                raise InputError(f"{path}: was edited, and would be overwritten; move it")


@dataclass(frozen=True, repr=False)
class Verification:
    """What `verify` found. It is true only if no check failed."""

    checks: Sequence[Check]

    def __bool__(self) -> bool:
        return all(check.outcome != "failed" for check in self.checks)

    def __repr__(self) -> str:
        blocks = [
            "\n".join([outcome.capitalize(), *own])
            for outcome in ("checked", "not checked", "failed")
            if (own := [bullet(check.text) for check in self.checks if check.outcome == outcome])
        ]
        return "\n\n".join([*blocks, "All that was checked holds." if self else "Not verified."])


def verify(
    folder: str | Path,
    *,
    rerun: int | None = None,
    data: object = None,
    encoding: str | None = None,
    models: Sequence[str] = (),
    cache: str | Path | None = None,
) -> Verification:
    """Recompute a run's scores, controls and ranks from its attributions.

    Args:
        folder: A run, published or not.
        rerun: Also run the folder's code, on so many rows of each classifier. Read it first.
        data, encoding: The run's data, unless it is built in.
        models: For `rerun`, the folders of the models that are not on the Hub.
        cache: The folder for the store and for downloads.
    """
    if rerun is not None and not (type(rerun) is int and rerun >= 1):
        raise InputError(f"rerun is a number of rows from 1, not {rerun!r}")
    results = load_results(folder)
    found = list(checks(results, Path(folder), data, encoding, cache))
    if rerun and Verification(found):
        from gecobench.study.rerun import rerun as run_again

        folders = [models] if isinstance(models, str | Path) else models
        given = {"data": data, "encoding": encoding, "cache": cache}
        found += run_again(results, Path(folder), rerun, list(map(str, folders)), **given)
    return Verification(found)
