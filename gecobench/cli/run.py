"""`gecobench run`."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(text: str, panel: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar)


WHAT, SUMMARY, WHERE = "What to run", "How to summarise", "Where to run"


def command(
    context: typer.Context,
    study: Annotated[
        Path | None, typer.Argument(help="A TOML study file. Options override its settings.")
    ] = None,
    preset: Annotated[str | None, _option("quick (the default), cpu or paper.", WHAT)] = None,
    data: Annotated[
        str | None, _option("starter (the default), geco, a folder or a file.", WHAT)
    ] = None,
    datasets: Annotated[
        list[str] | None, _option("Only this dataset. May be repeated.", WHAT, "--dataset")
    ] = None,
    model: Annotated[str | None, _option("A Hugging Face id or folder.", WHAT)] = None,
    regimes: Annotated[
        list[str] | None, _option("Only this regime. May be repeated.", WHAT, "--regime")
    ] = None,
    methods: Annotated[
        list[str] | None,
        _option(
            "NAME, NAME@BUDGET, FILE.py:FUNCTION, paper or all. May be repeated."
            " If none is built in, the paper's ten run too.",
            WHAT,
            "--method",
        ),
    ] = None,
    seeds: Annotated[int | None, _option("How many seeds to train.", WHAT)] = None,
    limit: Annotated[
        str | None, _option("Test groups to explain in each dataset, or all.", WHAT)
    ] = None,
    sweep: Annotated[
        bool | None, _option("Repeat sampling methods at other budgets.", WHAT, "--sweep")
    ] = None,
    faithfulness: Annotated[
        bool | None, _option("Add comprehensiveness and sufficiency.", WHAT, "--faithfulness")
    ] = None,
    rows: Annotated[
        str | None, _option("Count the correct (the default) or all predictions.", SUMMARY)
    ] = None,
    against: Annotated[
        str | None, _option("The method that the leaderboard compares with.", SUMMARY)
    ] = None,
    out: Annotated[Path | None, _option("The run folder; runs/PRESET by default.", WHERE)] = None,
    cache: Annotated[Path | None, _option("The folder for the store and GECO.", WHERE)] = None,
    device: Annotated[str | None, _option("auto (the default), cpu, cuda or mps.", WHERE)] = None,
    precision: Annotated[
        str | None, _option("Of attributions: float32 (the default) or bfloat16.", WHERE)
    ] = None,
    workers: Annotated[int | None, _option("Start this many local Dask workers.", WHERE)] = None,
    scheduler: Annotated[str | None, _option("A Dask scheduler's address.", WHERE)] = None,
    dry_run: Annotated[
        bool, _option("Print the work that remains and a time estimate.", WHERE, "--dry-run")
    ] = False,
) -> None:
    """Train, explain and score. The same command resumes a stopped run."""
    from gecobench.study.settings import read_settings

    given = {name: value for name, value in context.params.items() if value != ()}
    settings = read_settings(
        study, {n: v for n, v in given.items() if n not in ("study", "dry_run")}
    )
    if dry_run:
        from gecobench.study.preflight import dry_run_text

        print(dry_run_text(settings))
        return

    from gecobench.progress import say
    from gecobench.report.terminal import print_results
    from gecobench.study.run import run_settings

    folder = settings.out or Path("runs", study.stem if study else settings.preset)
    try:
        results = run_settings(settings.model_copy(update={"out": folder}))
    except (KeyboardInterrupt, OSError):
        say("Finished work is in the store, and the same command goes on from there.")
        raise
    print_results(results)
    say(f"Report: {folder / 'report.html'}")
