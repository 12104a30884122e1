"""The commands that publish, verify and combine runs."""

from pathlib import Path
from typing import Annotated

import typer

from gecobench.cli.study import Encoding, RunFolder


def publish_command(
    run_folder: RunFolder,
    out: Annotated[Path, typer.Option(help="A new folder for the published run.")],
    source: Annotated[bool, typer.Option(help="Include the source files of your methods.")] = True,
) -> None:
    """Save a run for reviewers, without its sentences, and print how to cite it."""
    from gecobench.api.sharing import publish
    from gecobench.report.citation import citation
    from gecobench.report.terminal import print_text

    results = publish(run_folder, out, source=source)
    for name, text in citation(results).items():
        print_text(f"% {out / name}\n{text}")


def verify_command(
    folder: Annotated[Path, typer.Argument(help="A run, published or not.")],
    rerun: Annotated[
        int | None,
        typer.Option(min=1, help="Also run the folder's code, on so many rows of each classifier."),
    ] = None,
    data: Annotated[str | None, typer.Option(help="The run's data, unless it is built in.")] = None,
    encoding: Encoding = None,
    model: Annotated[
        list[str] | None, typer.Option(help="For --rerun, the folder of a model not on the Hub.")
    ] = None,
    cache: Annotated[Path | None, typer.Option(help="The folder for the store and GECO.")] = None,
) -> None:
    """Recompute a run's scores, controls and ranks. The exit status is 0 only if all holds."""
    from gecobench.api.sharing import verify
    from gecobench.report.terminal import print_text

    found = verify(
        folder, rerun=rerun, data=data, encoding=encoding, models=model or (), cache=cache
    )
    print_text(str(found))
    raise typer.Exit(0 if found else 1)


def combine_command(
    run_folders: Annotated[list[Path], typer.Argument(help="The runs, published or not.")],
    out: Annotated[Path, typer.Option(help="The combined run's folder.")],
) -> None:
    """Make one run, with one ranking and page, from several."""
    from gecobench.report.terminal import print_outcome
    from gecobench.report.write import write_files
    from gecobench.results.combining import combine

    results = combine(*run_folders, out=out)
    write_files(results, out)
    print_outcome(results, out)
