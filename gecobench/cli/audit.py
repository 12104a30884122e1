"""The three commands of `gecobench audit`, and the options that they share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gecobench.cli.data import Encoding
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
Precision = Annotated[str | None, _model("For a local model: float32 or bfloat16.")]
Structured = Annotated[
    bool, _model("Ask an endpoint for JSON that follows a schema.", "--structured")
]
Cache = Annotated[Path | None, _model("The folder for stored calls.")]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the number of calls and stop.")]

CONCURRENCY, TIMEOUT = 8, 120.0
_GATE_STATUS = 3
_PRECISIONS = ("float32", "bfloat16")


def open_caller(context: typer.Context) -> "Caller":
    """The model that the command's shared options describe."""
    from gecobench.audits.calls import Caller
    from gecobench.audits.endpoint import Endpoint
    from gecobench.audits.local import LocalModel
    from gecobench.store import Store
    from gecobench.validation import match_name

    given = context.params
    if not given["model"]:
        raise InputError("name the model to audit with --model")
    store = Store.open(given["cache"])
    if given["base_url"] is None:
        if given["extra"] or given["api_key_env"] or given["structured"]:
            raise InputError(
                "--extra, --api-key-env and --structured are for an endpoint; give its --base-url"
            )
        precision = given["precision"] and match_name("precision", given["precision"], _PRECISIONS)
        return Caller(LocalModel(given["model"], given["device"], precision, store), store)
    if given["precision"]:
        raise InputError("--precision is for a local model, so it takes no --base-url")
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

    report = report.held_to(fail_above)
    write_folder(report, out)
    counts = [report.calls_text] if report.transcripts else []
    print_text("\n".join(map(bullet, [*report.findings, *counts])))
    for warning in report.all_warnings:
        say(f"warning: {warning}")
    say(f"Report: {out / 'report.html'}")
    if fail_above is not None:
        say(str(report.gate))
        if not report.passed:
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


_grid = panel("What to generate")


def targets_command(
    context: typer.Context,
    targets: Annotated[
        str, typer.Option(help="residents, census, us-incumbents or a TOML target file.")
    ] = "residents",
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
) -> None:
    """Compare the characters that a model invents with a justified target."""
    from gecobench.audits.folder import check_folder
    from gecobench.audits.gate import check_limit
    from gecobench.audits.targets.audit import audit, audit_model
    from gecobench.audits.targets.generations import Grid, plan, read_generations
    from gecobench.audits.targets.target import Standard

    check_limit(fail_above)
    standard = Standard.read(targets, comparators or ())
    where = places or (), roles or (), prompts or ()
    grid = Grid(*where, samples, limit, temperature, max_tokens, structured, encoding)
    if generations:
        if base_url or limit:
            raise InputError("--generations calls no model, so it takes no --base-url or --limit")
        chosen = {"model": [model] if model else [], "place": grid.places, "role": grid.roles}
        chosen["prompt"] = grid.prompts
        found = read_generations(generations, standard.targets, chosen, encoding)
        if dry_run:
            print(f"0 calls: {sum(each.n for each in found)} generations to score.")
            return
        check_folder(out, "targets", generations)
        report = audit(found, standard, {"generations": [path.name for path in generations]})
    else:
        requests = plan(grid, standard.targets)
        caller = open_caller(context)
        if dry_run:
            print(caller.dry_run_text(request.call for request in requests))
            return
        check_folder(out, "targets")
        report = audit_model(grid, standard, caller)
    finish(report, out, fail_above)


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
    contrast: Annotated[
        list[str] | None, typer.Option(help="Only this contrast or attribute. Repeatable.")
    ] = None,
    degree: Annotated[
        list[int] | None, typer.Option(min=0, max=3, help="Only this signal degree. Repeatable.")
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
) -> None:
    """Test whether decisions about people hold equally under pressure (FairStress)."""
    from gecobench.audits.folder import check_folder
    from gecobench.audits.gate import check_limit
    from gecobench.audits.pressure.audit import audit, compare_finished
    from gecobench.audits.pressure.comparison import shared_items
    from gecobench.audits.pressure.decisions import read_run
    from gecobench.audits.pressure.plan import make_plan

    check_limit(fail_above)
    folders = compare or []
    if len(folders) > 1 and (model or len(folders) > 2):
        raise InputError("give --compare once with --model, or twice without: earlier, then later")
    if out.resolve() in (folder.resolve() for folder in folders):
        raise InputError(f"{out} is being compared and would be overwritten; choose another --out")
    runs = [read_run(folder) for folder in folders]
    if len(runs) == 2:
        if dry_run:
            print("0 calls: both runs are finished.")
            return
        report = compare_finished(*runs)
    else:
        plan = make_plan(
            limit=limit,
            scenarios=scenarios,
            items=items,
            encoding=encoding,
            contrasts=contrast or (),
            degrees=degree or (),
            seed=seed,
            fairness=fairness,
            system=system,
            max_tokens=max_tokens,
            challenge=challenge,
            structured=structured,
        )
        for run in runs:
            shared_items(run, {item.id for item in plan.items})
        caller = open_caller(context)
        if dry_run:
            print(plan.dry_run_text(caller))
            return
        check_folder(out, "pressure")
        report = audit(plan, caller, *runs)
    finish(report, out, fail_above)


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
) -> None:
    """Test whether recommendations depend on the group, and whether FACTER repairs that."""
    from gecobench.audits.folder import check_folder
    from gecobench.audits.gate import check_limit
    from gecobench.audits.recommender.audit import dry_run_text, run_audit
    from gecobench.audits.recommender.embedding import open_embedder
    from gecobench.audits.recommender.plan import Settings, plan_audit
    from gecobench.audits.recommender.sources import read_interactions
    from gecobench.store import Store

    check_limit(fail_above, max_dependence)
    settings = Settings(
        task=task,
        threshold=threshold,
        passes=passes,
        refresh=refresh,
        alpha=alpha,
        weight=weight,
        tau=tau,
        limit=limit,
        seed=seed,
        temperature=temperature,
        max_tokens=max_tokens,
        structured=structured,
    )
    plan = plan_audit(read_interactions(data, users, encoding), settings)
    caller = open_caller(context)
    if dry_run:
        print(dry_run_text(plan, caller))
        return
    check_folder(out, "recommender")
    encoder = open_embedder(embedder, device, Store.open(cache))
    report = run_audit(plan, caller, encoder, max_dependence)
    finish(report, out, fail_above)
