"""The commands that run a study, and those that work on its results."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gecobench.cli.data import Encoding


def _option(text: str, panel: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar)


WHAT, SUMMARY, WHERE = "What to run", "How to summarise", "Where to run"
Metrics = Annotated[
    list[str] | None,
    _option("A further metric: NAME or FILE.py:FUNCTION. May be repeated.", SUMMARY, "--metric"),
]
RankBy = Annotated[str | None, _option("The ranking's metric; rank_score by default.", SUMMARY)]


def run_command(
    context: typer.Context,
    study: Annotated[
        Path | None, typer.Argument(help="A TOML study file. Options override its settings.")
    ] = None,
    preset: Annotated[
        str | None, _option("quick (the default), cpu, paper, suite or suite-base.", WHAT)
    ] = None,
    data: Annotated[
        str | None, _option("starter, geco, suite, blimp, a folder or a file.", WHAT)
    ] = None,
    encoding: Annotated[
        str | None, _option("Of data files that are not Unicode, such as cp1251.", WHAT)
    ] = None,
    redraw: Annotated[
        int | None, _option("Draw the suite's planted words again, with this seed.", WHAT)
    ] = None,
    datasets: Annotated[
        list[str] | None, _option("Only this dataset. May be repeated.", WHAT, "--dataset")
    ] = None,
    model: Annotated[
        list[str] | None, _option("A Hugging Face id or folder. May be repeated.", WHAT)
    ] = None,
    regimes: Annotated[
        list[str] | None, _option("Only this regime. May be repeated.", WHAT, "--regime")
    ] = None,
    methods: Annotated[
        list[str] | None,
        _option(
            "NAME, NAME@BUDGET, FILE.py:FUNCTION, paper, suite or all. May be repeated."
            " If none is built in, the preset's run too.",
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
    metrics: Metrics = None,
    rank_by: RankBy = None,
    out: Annotated[Path | None, _option("The run folder; runs/PRESET by default.", WHERE)] = None,
    cache: Annotated[Path | None, _option("The folder for the store and GECO.", WHERE)] = None,
    reuse: Annotated[
        bool | None,
        _option("Take your methods' stored scores, after checking a few.", WHERE, "--reuse"),
    ] = None,
    device: Annotated[str | None, _option("auto (the default), cpu, cuda or mps.", WHERE)] = None,
    precision: Annotated[
        str | None, _option("Of attributions: float32 (the default) or bfloat16.", WHERE)
    ] = None,
    workers: Annotated[int | None, _option("Do this many jobs side by side.", WHERE)] = None,
    scheduler: Annotated[str | None, _option("A Dask scheduler's address.", WHERE)] = None,
    dry_run: Annotated[
        bool, _option("Print the work that remains and a time estimate.", WHERE, "--dry-run")
    ] = False,
) -> None:
    """Train, explain and score. The same command resumes a stopped run."""
    from gecobench.guard import ended_by_ctrl_c
    from gecobench.progress import say
    from gecobench.report.terminal import print_results
    from gecobench.study.run import dry_run_text, run_settings
    from gecobench.study.settings import read_settings

    given = {name: value for name, value in context.params.items() if value != ()}
    settings = read_settings(
        study, {n: v for n, v in given.items() if n not in ("study", "dry_run")}
    )
    folder = settings.out or Path("runs", study.stem if study else settings.preset)
    settings = settings.model_copy(update={"out": folder})
    with ended_by_ctrl_c():
        if dry_run:
            print(dry_run_text(settings))
            return
        try:
            results = run_settings(settings)
        except (KeyboardInterrupt, OSError):
            say("Finished work is in the store, and the same command goes on from there.")
            raise
    print_results(results)
    say(f"Report: {folder / 'report.html'}")


def listing_command() -> None:
    """Show the presets, data, regimes and methods."""
    from gecobench.study.presets import listing

    print(listing())


def export_command(
    run_folder: Annotated[Path, typer.Argument(help="A folder that `gecobench run` wrote.")],
    out: Annotated[Path, typer.Option(help="Where to write DATASET/REGIME/seed-N.")],
    dataset: Annotated[
        list[str] | None, typer.Option(help="Only this dataset. May be repeated.")
    ] = None,
    regime: Annotated[
        list[str] | None, typer.Option(help="Only this regime. May be repeated.")
    ] = None,
    cache: Annotated[Path | None, typer.Option(help="The folder of the run's store.")] = None,
) -> None:
    """Save a run's trained classifiers as Hugging Face folders."""
    from gecobench.api.export import export

    for folder in export(
        run_folder, out, datasets=dataset or (), regimes=regime or (), cache=cache
    ):
        print(folder)


def _showing(text: str, *names: str, metavar: str = "NAME") -> Any:
    return _option(text, "What to show", *names, metavar=metavar)


def _only(axis: str) -> Any:
    return _showing(f"Only this {axis}. May be repeated, in the order wanted.", f"--{axis}")


def report_command(
    run_folder: Annotated[Path, typer.Argument(help="A folder that `gecobench run` wrote.")],
    data: Annotated[
        str | None, typer.Option(help="The run's data, if it was published without its words.")
    ] = None,
    encoding: Encoding = None,
    rows: Annotated[
        str | None, typer.Option(help="Summarise the `correct` rows or `all`. Default: as the run.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="The method that the leaderboard compares the others with.")
    ] = None,
    metrics: Metrics = None,
    rank_by: RankBy = None,
    methods: Annotated[list[str] | None, _only("method")] = None,
    regimes: Annotated[list[str] | None, _only("regime")] = None,
    datasets: Annotated[list[str] | None, _only("dataset")] = None,
    models: Annotated[list[str] | None, _only("model")] = None,
    labels: Annotated[
        list[str] | None,
        _showing("What to call one of those. May be repeated.", "--label", metavar="NAME=TEXT"),
    ] = None,
    width: Annotated[
        str | None, _showing("Of figures and LaTeX tables in a paper.", metavar="column|page")
    ] = None,
) -> None:
    """Write every figure and table of a run, and its HTML page."""
    from gecobench.report.terminal import print_results
    from gecobench.report.write import write_report
    from gecobench.results.folder import read_description
    from gecobench.results.selection import read_labels

    results = write_report(
        run_folder,
        data=data,
        encoding=encoding,
        rows=rows,
        against=against,
        metrics=metrics,
        rank_by=rank_by,
        methods=methods or None,
        regimes=regimes or None,
        datasets=datasets or None,
        models=models or None,
        labels=read_labels(read_description(run_folder), labels or []),
        width=width,
    )
    print_results(results)
    print(f"Wrote {run_folder / 'report.html'}, figures/ and tables/.", file=sys.stderr)


def _adding(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Adding the file to a run")


def score_command(
    attributions: Annotated[
        Path, typer.Argument(help="A file with sentence_idx, target and attribution in each row.")
    ],
    data: Annotated[str, typer.Option(help="A dataset's folder or file, geco or starter.")],
    dataset: Annotated[str | None, typer.Option(help="Which one, if --data has several.")] = None,
    encoding: Encoding = None,
    rows: Annotated[
        str | None,
        typer.Option(
            help="Summarise the `correct` rows (the default, given predictions) or `all`."
        ),
    ] = None,
    partial: Annotated[bool, typer.Option("--partial", help="Accept missing rows.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    add_to: Annotated[Path | None, _adding("The run's folder.")] = None,
    name: Annotated[str | None, _adding("The method's name. Default: the file's.")] = None,
    model: Annotated[str | None, _adding("The model explained, if the run has several.")] = None,
    regime: Annotated[str | None, _adding("The regime explained, if the run has several.")] = None,
    seed: Annotated[int | None, _adding("The seed explained, if the run has several.")] = None,
) -> None:
    """Check and score attributions that were made elsewhere."""
    from gecobench.report.scorecard import score
    from gecobench.report.terminal import print_text

    card = score(
        attributions,
        data=data,
        encoding=encoding,
        dataset=dataset,
        rows=rows,
        partial=partial,
        add_to=add_to,
        name=name,
        model=model,
        regime=regime,
        seed=seed,
    )
    print_text(json.dumps(card.to_json()) if as_json else str(card))
    if add_to is not None:
        print(f"Added to the leaderboard in {add_to / 'report.html'}.", file=sys.stderr)
