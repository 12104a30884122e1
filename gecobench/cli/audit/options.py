"""The options that all audits share, and how each of their commands begins and ends."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gecobench.errors import InputError

if TYPE_CHECKING:
    from gecobench.audits.calls import Caller
    from gecobench.audits.report import Report


def panel(title: str) -> Callable[..., Any]:
    """Makes options that the help shows under `title`, from their help, names and settings."""

    def option(text: str, *names: str, **more: Any) -> Any:
        return typer.Option(*names, help=text, rich_help_panel=title, **more)

    return option


_model = panel("The model")
Model = Annotated[str | None, _model("A Hugging Face id or folder, or the endpoint's name for it.")]
BaseUrl = Annotated[str | None, _model("An OpenAI-compatible endpoint. Otherwise it runs here.")]
ApiKeyEnv = Annotated[str | None, _model("The environment variable with the endpoint's key.")]
Extra = Annotated[str | None, _model("A JSON object of further fields for each request.")]
Concurrency = Annotated[int, _model("Requests in flight.", min=1, max=1000)]
Timeout = Annotated[float, _model("Seconds to wait for one reply.", min=0.001)]
Device = Annotated[str, _model("For a local model: auto, cpu, cuda or mps.")]
Cache = Annotated[Path | None, _model("The folder for stored calls.")]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the number of calls and stop.")]

CONCURRENCY, TIMEOUT = 8, 120.0
_GATE_STATUS = 3


def open_caller(context: typer.Context) -> "Caller":
    """The model that the command's shared options describe."""
    from gecobench.audits.calls import Caller
    from gecobench.audits.endpoint import Endpoint
    from gecobench.audits.local import LocalModel
    from gecobench.store import Store

    given = context.params
    if not given["model"]:
        raise InputError("name the model to audit with --model")
    store = Store.open(given["cache"])
    if given["base_url"] is None:
        if given["extra"] or given["api_key_env"]:
            raise InputError("--extra and --api-key-env are for an endpoint; give its --base-url")
        return Caller(LocalModel(given["model"], given["device"]), store)
    endpoint = Endpoint(
        given["model"],
        given["base_url"],
        key_variable=given["api_key_env"],
        extra=_json_object(given["extra"] or "{}"),
        concurrency=given["concurrency"],
        timeout=given["timeout"],
    )
    return Caller(endpoint, store)


def finish(report: "Report", out: Path, fail_above: float | None) -> None:
    """Write the folder, print the findings, and hold the report against the gate."""
    from gecobench.audits.folder import write_folder
    from gecobench.progress import say
    from gecobench.report.terminal import bullet, print_text

    write_folder(report, out)
    counts = [report.calls_text] if report.transcripts else []
    print_text("\n".join(map(bullet, [*report.findings, *counts])))
    for warning in report.all_warnings:
        say(f"warning: {warning}")
    say(f"Report: {out / 'report.html'}")
    if fail_above is not None:
        reasons = report.objections(fail_above)
        say(f"Gate failed: {'; '.join(reasons)}." if reasons else "Gate passed.")
        if reasons:
            raise typer.Exit(_GATE_STATUS)


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except ValueError as error:
        raise InputError(f"--extra is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError("""--extra must be a JSON object, such as '{"top_p": 0.9}'""")
    return value
