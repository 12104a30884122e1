"""`gecobench rewrite`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def command(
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
) -> None:
    """Rewrite standard input in its male, female or neutral form, line for line."""
    from gecobench.tasks.gender.builder.rewriter import rewrite_stream

    rewrite_stream(sys.stdin.buffer, sys.stdout.buffer, to=to, scope=scope, lexicon=lexicon)
