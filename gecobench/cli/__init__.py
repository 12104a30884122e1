"""The command line. Each command parses its arguments and calls the library."""

import io
import sys
from typing import Annotated

import typer

from gecobench import __version__
from gecobench.cli import audit, sharing, study
from gecobench.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("run")(study.run_command)
app.command("report")(study.report_command)
app.command("paper")(study.paper_command)
app.command("score")(study.score_command)
app.command("export")(study.export_command)
app.command("publish")(sharing.publish_command)
app.command("verify")(sharing.verify_command)
app.command("combine")(sharing.combine_command)
app.command("check")(study.check_command)
app.command("build")(study.build_command)
app.command("rewrite")(study.rewrite_command)
app.command("list")(study.listing_command)

audits = typer.Typer(no_args_is_help=True, help="Audit a generative model's behaviour for bias.")
audits.command("targets")(audit.targets_command)
audits.command("pressure")(audit.pressure_command)
audits.command("recommender")(audit.recommender_command)
app.add_typer(audits, name="audit")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gecobench {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and stop.")
    ] = False,
) -> None:
    """Tell whether a text attribution is correct."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For consoles that are not UTF-8.
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # Such as a full disk, which a traceback would not explain.
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
