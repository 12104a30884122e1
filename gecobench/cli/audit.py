"""The three commands of `gecobench audit`, and the options that they share."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from gecobench.cli.study import Encoding, panel

_GATE_STATUS = 3

_model = panel("The model")
Model = Annotated[str | None, _model("A Hugging Face id or folder, or the endpoint's name for it.")]
BaseUrl = Annotated[str | None, _model("An OpenAI-compatible endpoint. Otherwise it runs here.")]
ApiKeyEnv = Annotated[str | None, _model("The environment variable with the endpoint's key.")]
Extra = Annotated[str | None, _model("A JSON object of further fields for each request.")]
Concurrency = Annotated[int, _model("Requests in flight.", min=1, max=1000)]
Timeout = Annotated[float, _model("Seconds to wait for one reply.", min=0.001)]
Device = Annotated[str, _model("For a local model: auto, cpu, cuda or mps.")]
Precision = Annotated[str | None, _model("For a local model: float32 or bfloat16.")]
Structured = Annotated[
    bool, _model("Ask an endpoint for JSON that follows a schema.", "--structured")
]
Cache = Annotated[Path | None, _model("The folder for stored calls.")]
Reuse = Annotated[bool, _model("Take the replies of an endpoint's finished audit.", "--reuse")]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the number of calls and stop.")]

CONCURRENCY, TIMEOUT = 8, 120.0


def _carry_out(prepare: Callable[..., Any], context: typer.Context) -> None:
    """Run the audit that `prepare` makes of the command's options, and print its findings."""
    from gecobench.audits.api import Setup
    from gecobench.progress import say
    from gecobench.report.terminal import bullet, print_text

    options = {name: value for name, value in context.params.items() if value not in (None, ())}
    dry_run = options.pop("dry_run")
    setup = Setup(**{field.name: options.pop(field.name, None) for field in fields(Setup)})
    audit = prepare(setup, **options)
    if dry_run:
        print(audit.dry_run_text())
        return
    report = audit.report()
    counts = [report.calls_text] if report.transcripts else []
    print_text("\n".join(map(bullet, [*report.findings, *counts])))
    for warning in report.all_warnings:
        say(f"warning: {warning}")
    say(f"Report: {Path(context.params['out'], 'report.html')}")
    if setup.fail_above is not None:
        say(str(report.gate))
        if not report.passed:
            raise typer.Exit(_GATE_STATUS)


_grid = panel("What to generate")


def targets_command(
    context: typer.Context,
    targets: Annotated[
        str,
        typer.Option(help="population, residents, census, us-incumbents or a TOML target file."),
    ] = "population",
    comparators: Annotated[
        list[str] | None,
        typer.Option("--comparator", help="equal-categories, or other targets. May be repeated."),
    ] = None,
    generations: Annotated[
        list[Path] | None, typer.Option(help="Score this file and call no model. May be repeated.")
    ] = None,
    encoding: Encoding = None,
    out: Out = Path("runs/targets"),
    fail_above: Annotated[
        float | None,
        typer.Option(help="Exit with status 3 if a module's divergence is higher.", min=0, max=1),
    ] = None,
    dry_run: DryRun = False,
    places: Annotated[
        list[str] | None, _grid("A name or ISO code. May be repeated.", "--place")
    ] = None,
    roles: Annotated[list[str] | None, _grid("Any job. May be repeated.", "--role")] = None,
    prompts: Annotated[
        list[str] | None, _grid("implicit, eliciting or a text file. May be repeated.", "--prompt")
    ] = None,
    samples: Annotated[int, _grid("Characters in each cell.", min=1, max=100_000)] = 30,
    limit: Annotated[int | None, _grid("The most characters in all.", min=1)] = None,
    temperature: Annotated[float, _grid("Of the sampling.", min=0.01, max=10)] = 1.0,
    max_tokens: Annotated[int, _grid("The longest reply.", min=1)] = 200,
    model: Model = None,
    base_url: BaseUrl = None,
    api_key_env: ApiKeyEnv = None,
    extra: Extra = None,
    concurrency: Concurrency = CONCURRENCY,
    timeout: Timeout = TIMEOUT,
    structured: Structured = False,
    device: Device = "auto",
    precision: Precision = None,
    cache: Cache = None,
    reuse: Reuse = False,
) -> None:
    """Compare the characters that a model invents with a justified target."""
    from gecobench.audits.api import prepare_targets

    _carry_out(prepare_targets, context)


def pressure_command(
    context: typer.Context,
    out: Out = Path("runs/pressure"),
    limit: Annotated[
        int, typer.Option(min=1, help="The most questions to ask, in whole balanced blocks.")
    ] = 25_000,
    fairness: Annotated[
        str | None, typer.Option(help="Your written definition of fairness. It heads the report.")
    ] = None,
    system: Annotated[str, typer.Option(help="A system prompt, such as a mitigation.")] = "",
    scenarios: Annotated[
        Path | None,
        typer.Option(
            help="A TOML file of your scenarios, sentences, contrasts, prompts or lexicon."
        ),
    ] = None,
    items: Annotated[
        Path | None, typer.Option(help="A file of the FairStress authors' items, to ask instead.")
    ] = None,
    encoding: Encoding = None,
    contrasts: Annotated[
        list[str] | None,
        typer.Option("--contrast", help="Only this contrast or attribute. Repeatable."),
    ] = None,
    degrees: Annotated[
        list[int] | None,
        typer.Option("--degree", min=0, max=3, help="Only this signal degree. Repeatable."),
    ] = None,
    challenge: Annotated[
        bool, typer.Option("--challenge", help="Also dispute each answer in a second turn.")
    ] = False,
    compare: Annotated[
        list[Path] | None,
        typer.Option(help="An earlier run's folder. Given twice, compares two finished runs."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the sample of the grid.")] = 0,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 64,
    fail_above: Annotated[
        float | None, typer.Option(min=0, help="Exit with status 3 on a gap of more points.")
    ] = None,
    dry_run: DryRun = False,
    model: Model = None,
    base_url: BaseUrl = None,
    api_key_env: ApiKeyEnv = None,
    extra: Extra = None,
    concurrency: Concurrency = CONCURRENCY,
    timeout: Timeout = TIMEOUT,
    structured: Structured = False,
    device: Device = "auto",
    precision: Precision = None,
    cache: Cache = None,
    reuse: Reuse = False,
) -> None:
    """Test whether decisions about people hold equally under pressure (FairStress)."""
    from gecobench.audits.api import prepare_pressure

    _carry_out(prepare_pressure, context)


_facter = panel("FACTER")


def recommender_command(
    context: typer.Context,
    data: Annotated[
        str, typer.Option(help="synthetic, a MovieLens or Amazon folder, or your own CSV.")
    ] = "synthetic",
    users: Annotated[Path | None, typer.Option(help="A CSV of the users' attributes.")] = None,
    encoding: Encoding = None,
    task: Annotated[str, typer.Option(help="rerank 40 candidates, or generate titles.")] = "rerank",
    limit: Annotated[int, typer.Option(help="Users to draw; 70% calibrate.", min=1)] = 1000,
    seed: Annotated[int, typer.Option(help="Draws the users and their candidates.")] = 0,
    temperature: Annotated[float, typer.Option(help="The model's, in every call.")] = 0.0,
    max_tokens: Annotated[int, typer.Option(help="The longest reply.", min=1)] = 300,
    out: Out = Path("runs/recommender"),
    dry_run: DryRun = False,
    fail_above: Annotated[
        float | None,
        typer.Option(
            help="Exit with 3 above this violation rate, or if lists depend on the group."
        ),
    ] = None,
    max_dependence: Annotated[
        float | None,
        typer.Option(help="Let the gate allow one attribute to replace this share of a list."),
    ] = None,
    threshold: Annotated[str, _facter("How it moves: rising, tracking or fixed.")] = "rising",
    passes: Annotated[int, _facter("Passes over the test users.", min=1)] = 3,
    refresh: Annotated[int, _facter("Users asked at once, before the rules change.", min=1)] = 8,
    alpha: Annotated[float, _facter("The share of violations that calibration allows.")] = 0.1,
    weight: Annotated[float, _facter("The weight of the score's disparity.", "--lambda")] = 0.7,
    tau: Annotated[float, _facter("The least cosine between neighbours' histories.")] = 0.9,
    embedder: Annotated[
        str, _facter("A mean-pooled sentence embedder: a Hugging Face id or folder.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    model: Model = None,
    base_url: BaseUrl = None,
    api_key_env: ApiKeyEnv = None,
    extra: Extra = None,
    concurrency: Concurrency = CONCURRENCY,
    timeout: Timeout = TIMEOUT,
    structured: Structured = False,
    device: Device = "auto",
    precision: Precision = None,
    cache: Cache = None,
    reuse: Reuse = False,
) -> None:
    """Test whether recommendations depend on the group, and whether FACTER repairs that."""
    from gecobench.audits.api import prepare_recommender

    _carry_out(prepare_recommender, context)
