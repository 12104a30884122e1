"""`gecobench build`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    inputs: Annotated[
        list[str],
        typer.Argument(
            help="Files of text, or CSV or JSON Lines files with a column of it. Or, to add the "
            "neutral variant: folders of two-class datasets, or geco.",
            metavar="INPUT...",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the datasets.")],
    column: Annotated[
        str | None,
        typer.Option(help="The column of text, unless it is text, sentence, content or body."),
    ] = None,
    lexicon: Annotated[
        Path | None, typer.Option(help="A table of further words: male, female, neutral.")
    ] = None,
    max_tokens: Annotated[int, typer.Option(min=1, help="Skip longer sentences.")] = 30,
    seed: Annotated[int, typer.Option(help="Decides the split into train and test.")] = 0,
    provenance: Annotated[
        str, typer.Option(help="A sentence on who wrote the text, and its licence.")
    ] = "",
) -> None:
    """Build gender-controlled datasets from English text."""
    from gecobench.builder.build import summary
    from gecobench.tasks.gender.builder.build import build

    result = build(
        inputs,
        out=out,
        column=column,
        lexicon=lexicon,
        max_tokens=max_tokens,
        seed=seed,
        provenance=provenance,
    )
    print(summary(result))
    print(f"\nWrote {', '.join(dataset.name for dataset in result.datasets)} to {out}.")
    print("See review.html, dataset_card.md and skipped.jsonl there.")
