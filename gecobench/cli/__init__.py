"""The command line. Each command parses its arguments and calls the library."""

import io
import sys

import typer

from gecobench.cli import audit, data, study
from gecobench.errors import InputError

app = typer.Typer(
    help="Tell whether a text attribution is correct.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("run")(study.run_command)
app.command("report")(study.report_command)
app.command("score")(study.score_command)
app.command("export")(study.export_command)
app.command("check")(data.check_command)
app.command("build")(data.build_command)
app.command("rewrite")(data.rewrite_command)
app.command("list")(study.listing_command)

audits = typer.Typer(no_args_is_help=True, help="Audit a generative model's behaviour for bias.")
audits.command("targets")(audit.targets_command)
audits.command("pressure")(audit.pressure_command)
audits.command("recommender")(audit.recommender_command)
app.add_typer(audits, name="audit")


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
