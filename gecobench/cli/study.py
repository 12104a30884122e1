"""The commands that prepare a study's data, run it, and work on its results."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def panel(title: str) -> Callable[..., Any]:
    """Return a maker of options that the help shows under `title`."""

    def option(text: str, *names: str, **more: Any) -> Any:
        return typer.Option(*names, help=text, rich_help_panel=title, **more)

    return option


_what, _summary, _where = panel("What to run"), panel("How to summarise"), panel("Where to run")
_showing, _adding = panel("What to show"), panel("Adding the file to a run")

Encoding = Annotated[
    str | None, typer.Option(help="Of your data files, if not UTF-8: cp1252, for example.")
]
RunFolder = Annotated[Path, typer.Argument(help="A folder that `gecobench run` wrote.")]
Metrics = Annotated[
    list[str] | None,
    _summary("A further metric: NAME or FILE.py:FUNCTION. May be repeated.", "--metric"),
]
RankBy = Annotated[str | None, _summary("The ranking's metric; rank_score by default.")]


def run_command(
    context: typer.Context,
    study: Annotated[
        Path | None, typer.Argument(help="A TOML study file. Options override its settings.")
    ] = None,
    preset: Annotated[
        str | None, _what("quick (the default), cpu, paper, suite, suite-base or suite-decoders.")
    ] = None,
    data: Annotated[str | None, _what("starter, geco, suite, blimp, a folder or a file.")] = None,
    encoding: Annotated[
        str | None, _what("Of data files that are not Unicode, such as cp1251.")
    ] = None,
    redraw: Annotated[
        int | None, _what("Draw the suite's planted words again, with this seed.")
    ] = None,
    datasets: Annotated[
        list[str] | None, _what("Only this dataset. May be repeated.", "--dataset")
    ] = None,
    model: Annotated[
        list[str] | None, _what("A Hugging Face id or folder. May be repeated.")
    ] = None,
    regimes: Annotated[
        list[str] | None, _what("Only this regime. May be repeated.", "--regime")
    ] = None,
    methods: Annotated[
        list[str] | None,
        _what(
            "NAME, NAME@BUDGET, FILE.py:FUNCTION, paper, suite or all. May be repeated."
            " If none is built in, the preset's run too.",
            "--method",
        ),
    ] = None,
    seeds: Annotated[int | None, _what("How many seeds to train.")] = None,
    limit: Annotated[str | None, _what("Test groups to explain in each dataset, or all.")] = None,
    sweep: Annotated[
        bool | None, _what("Repeat sampling methods at other budgets.", "--sweep")
    ] = None,
    faithfulness: Annotated[
        bool | None, _what("Add comprehensiveness and sufficiency.", "--faithfulness")
    ] = None,
    rows: Annotated[
        str | None, _summary("Count the correct (the default) or all predictions.")
    ] = None,
    against: Annotated[
        str | None, _summary("The method that the leaderboard compares with.")
    ] = None,
    metrics: Metrics = None,
    rank_by: RankBy = None,
    out: Annotated[Path | None, _where("The run folder; runs/PRESET by default.")] = None,
    cache: Annotated[Path | None, _where("The folder for the store and GECO.")] = None,
    reuse: Annotated[
        bool | None,
        _where("Take your methods' stored scores, after checking a few.", "--reuse"),
    ] = None,
    device: Annotated[str | None, _where("auto (the default), cpu, cuda or mps.")] = None,
    precision: Annotated[
        str | None, _where("Of attributions: float32 (the default) or bfloat16.")
    ] = None,
    workers: Annotated[int | None, _where("Do this many jobs side by side.")] = None,
    scheduler: Annotated[str | None, _where("A Dask scheduler's address.")] = None,
    dry_run: Annotated[
        bool, _where("Print the work that remains and a time estimate.", "--dry-run")
    ] = False,
) -> None:
    """Train, explain and score. The same command resumes a stopped run."""
    from gecobench.guard import ended_by_ctrl_c
    from gecobench.progress import say
    from gecobench.report.terminal import print_outcome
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
    print_outcome(results, folder)


def listing_command() -> None:
    """Show the presets, data, regimes and methods."""
    from gecobench.study.presets import listing

    print(listing())


def export_command(
    run_folder: RunFolder,
    out: Annotated[Path, typer.Option(help="Where to write DATASET/REGIME/seed-N.")],
    dataset: Annotated[
        list[str] | None, typer.Option(help="Only this dataset. May be repeated.")
    ] = None,
    regime: Annotated[
        list[str] | None, typer.Option(help="Only this regime. May be repeated.")
    ] = None,
    cache: Annotated[Path | None, typer.Option(help="The folder of the run's store.")] = None,
) -> None:
    """Save a run's classifiers as Hugging Face folders."""
    from gecobench.api.classifier import export

    for folder in export(
        run_folder, out, datasets=dataset or (), regimes=regime or (), cache=cache
    ):
        print(folder)


def _only(axis: str) -> Any:
    text = f"Only this {axis}. May be repeated, in the order wanted."
    return _showing(text, f"--{axis}", metavar="NAME")


def report_command(
    run_folder: RunFolder,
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
    captions: Annotated[
        bool, _showing("Draw the text below each figure, or else write it to figures/NAME.tex.")
    ] = True,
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
        captions=captions,
    )
    print_results(results)
    print(f"Wrote {run_folder / 'report.html'}, figures/ and tables/.", file=sys.stderr)


def paper_command(
    out: Annotated[Path, typer.Option(help="A new run folder.")] = Path("runs/paper-figures"),
    width: Annotated[str | None, typer.Option(help="Of the figures: column or page.")] = None,
) -> None:
    """Draw the paper's figures from the stored BERT-base study. No model is needed."""
    from gecobench.api.paper import paper_figures

    paper_figures(out, width=width)
    print(f"Wrote {out / 'figures'}. For the page and all tables: gecobench report {out}")


def score_command(
    attributions: Annotated[
        Path, typer.Argument(help="A file with sentence_idx, target and attribution in each row.")
    ],
    data: Annotated[
        str | None, typer.Option(help="A folder or file, or geco. A run knows its built-in data.")
    ] = None,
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


def check_command(
    data: Annotated[
        str,
        typer.Argument(
            help="A dataset's folder or file, a folder of datasets, starter, suite, geco or blimp."
        ),
    ],
    dataset: Annotated[
        list[str] | None, typer.Option(help="Check only this dataset. May be repeated.")
    ] = None,
    cache: Annotated[Path | None, typer.Option(help="The folder for downloads.")] = None,
    encoding: Encoding = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with every flawed row.")
    ] = False,
) -> None:
    """Report a dataset's flaws, class balance, leakage and bias."""
    from gecobench.data.check import check_dataset, check_text, checks_to_json
    from gecobench.data.sources import load_datasets

    found = load_datasets(data, dataset or (), cache, encoding=encoding)
    checks = [check_dataset(one) for one in found]
    print(json.dumps(checks_to_json(checks)) if as_json else "\n\n".join(map(check_text, checks)))


def build_command(
    out: Annotated[Path, typer.Option(help="The folder for the datasets.")],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            help="Files of text, or tables with a column of it. For shortcut: tables with labels. "
            "For pairs: tables of variants. To add gender's neutral variant: folders of two-class "
            "datasets, or geco. For lookup and trusted-source: none.",
            metavar="[INPUT]...",
        ),
    ] = None,
    task: Annotated[
        str,
        typer.Option(
            help="gender, shortcut for your labelled texts, pairs for your minimal pairs, "
            "planted-word, planted-order, planted-context, lookup or trusted-source."
        ),
    ] = "gender",
    column: Annotated[
        list[str] | None,
        typer.Option(
            help="The column of text, unless it is text, sentence, content or body. Give it twice "
            "for two texts in shortcut, or for two variants in pairs."
        ),
    ] = None,
    label_column: Annotated[
        str | None,
        typer.Option(help="For shortcut and pairs, the column of labels, unless it is label."),
    ] = None,
    rule: Annotated[
        str | None,
        typer.Option(help="For shortcut, what decides: word (the default), order or context."),
    ] = None,
    share: Annotated[
        float | None,
        typer.Option(help="For shortcut, the planted share of the training rows."),
    ] = None,
    word: Annotated[
        list[str] | None,
        typer.Option(help="For shortcut, a word to plant: one for each class, then any marker."),
    ] = None,
    encoding: Encoding = None,
    lexicon: Annotated[
        Path | None,
        typer.Option(help="For gender, a table of further words: male, female, neutral."),
    ] = None,
    passages: Annotated[
        int | None,
        typer.Option(
            help="For lookup and trusted-source, how many a prompt has: by default 4 to 12."
        ),
    ] = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(
            min=1, help="Skip longer texts: by default 30, 300 in shortcut, 500 in pairs."
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(help="Decides the split into train and test, and what is planted where.")
    ] = 0,
    provenance: Annotated[
        str, typer.Option(help="A sentence on who wrote the text, and its licence.")
    ] = "",
) -> None:
    """Build datasets with masks from your own texts, labelled rows or minimal pairs."""
    from gecobench.tasks.building import build, summary

    result = build(
        inputs or (),
        out=out,
        task=task,
        column=column or None,
        label_column=label_column,
        rule=rule,
        share=share,
        words=word or None,
        encoding=encoding,
        lexicon=lexicon,
        passages=passages,
        max_tokens=max_tokens,
        seed=seed,
        provenance=provenance,
    )
    print(summary(result))
    print(f"\nWrote {', '.join(dataset.name for dataset in result.datasets)} to {out}.")
    print("See review.html, dataset_card.md and skipped.jsonl there.")


def rewrite_command(
    to: Annotated[str, typer.Option(help="male, female or neutral.")],
    scope: Annotated[
        str,
        typer.Option(
            help="all: every gendered word. subject: the main clause's subject and its other "
            "mentions. pronouns: pronouns and their verbs."
        ),
    ] = "all",
    lexicon: Annotated[
        Path | None, typer.Option(help="A table of further words: male, female, neutral.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Of the lexicon, if not UTF-8.")] = None,
) -> None:
    """Rewrite standard input in its male, female or neutral form, line for line."""
    from gecobench.tasks.gender.rewriter import rewrite_stream

    rewrite_stream(
        sys.stdin.buffer, sys.stdout.buffer, to=to, scope=scope, lexicon=lexicon, encoding=encoding
    )
