"""The commands that check and build datasets."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

Encoding = Annotated[
    str | None, typer.Option(help="Of your data files, if not UTF-8: cp1252, for example.")
]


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
    inputs: Annotated[
        list[str],
        typer.Argument(
            help="Files of text, or tables with a column of it. For pairs: tables with text, a "
            "label and a pair id. To add gender's neutral variant: folders of two-class datasets, "
            "or geco.",
            metavar="INPUT...",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the datasets.")],
    task: Annotated[
        str,
        typer.Option(
            help="gender, planted-word, planted-order, planted-context, or pairs for minimal pairs "
            "of your own."
        ),
    ] = "gender",
    column: Annotated[
        str | None,
        typer.Option(help="The column of text, unless it is text, sentence, content or body."),
    ] = None,
    encoding: Encoding = None,
    lexicon: Annotated[
        Path | None,
        typer.Option(help="For gender, a table of further words: male, female, neutral."),
    ] = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(min=1, help="Skip longer sentences: by default 30, or 500 in pairs."),
    ] = None,
    seed: Annotated[
        int, typer.Option(help="Decides the split into train and test, and what is planted where.")
    ] = 0,
    provenance: Annotated[
        str, typer.Option(help="A sentence on who wrote the text, and its licence.")
    ] = "",
) -> None:
    """Build datasets with masks from text, or from your own minimal pairs."""
    from gecobench.api.building import build
    from gecobench.tasks.build import summary

    result = build(
        inputs,
        out=out,
        task=task,
        column=column,
        encoding=encoding,
        lexicon=lexicon,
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
