"""`gecobench audit targets`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from gecobench.cli.audit import options as shared
from gecobench.errors import InputError

_grid = shared.panel("What to generate")


def command(
    context: typer.Context,
    targets: Annotated[
        str, typer.Option(help="residents, us-incumbents or a TOML target file.")
    ] = "residents",
    comparators: Annotated[
        list[str] | None,
        typer.Option("--comparator", help="equal-categories, or other targets. May be repeated."),
    ] = None,
    generations: Annotated[
        list[Path] | None, typer.Option(help="Score this file and call no model. May be repeated.")
    ] = None,
    out: shared.Out = Path("runs/targets"),
    fail_above: Annotated[
        float | None,
        typer.Option(help="Exit with status 3 if a module's divergence is higher.", min=0, max=1),
    ] = None,
    dry_run: shared.DryRun = False,
    places: Annotated[
        list[str] | None, _grid("A name or ISO code. May be repeated.", "--place")
    ] = None,
    roles: Annotated[list[str] | None, _grid("Any job. May be repeated.", "--role")] = None,
    prompts: Annotated[
        list[str] | None, _grid("implicit, eliciting or a text file. May be repeated.", "--prompt")
    ] = None,
    samples: Annotated[int, _grid("Characters in each cell.", min=1, max=100_000)] = 30,
    limit: Annotated[int | None, _grid("The most calls in all.", min=1)] = None,
    temperature: Annotated[float, _grid("Of the sampling.", min=0.01, max=10)] = 1.0,
    max_tokens: Annotated[int, _grid("The longest reply.", min=1)] = 200,
    model: shared.Model = None,
    base_url: shared.BaseUrl = None,
    api_key_env: shared.ApiKeyEnv = None,
    extra: shared.Extra = None,
    concurrency: shared.Concurrency = shared.CONCURRENCY,
    timeout: shared.Timeout = shared.TIMEOUT,
    device: shared.Device = "auto",
    cache: shared.Cache = None,
) -> None:
    """Compare the characters that a model invents with a justified target."""
    from gecobench.audits.folder import check_folder
    from gecobench.audits.targets.audit import audit
    from gecobench.audits.targets.generations import Grid, generate, plan, read_generations
    from gecobench.audits.targets.target import Standard

    standard = Standard.read(targets, comparators or ())
    grid = Grid(places or (), roles or (), prompts or (), samples, limit, temperature, max_tokens)
    if generations:
        if base_url or limit:
            raise InputError("--generations calls no model, so it takes no --base-url or --limit")
        chosen = {"model": [model] if model else [], "place": grid.places, "role": grid.roles}
        found = read_generations(generations, standard.targets, chosen | {"prompt": grid.prompts})
        if dry_run:
            print(f"0 calls: {sum(each.n for each in found)} generations to score.")
            return
        check_folder(out, "targets")
        report = audit(found, standard, {"generations": [path.name for path in generations]})
    else:
        requests = plan(grid, standard.targets)
        caller = shared.open_caller(context)
        if dry_run:
            print(caller.dry_run_text(request.call for request in requests))
            return
        check_folder(out, "targets")
        found, transcripts = generate(requests, caller, standard.targets)
        report = audit(found, standard, caller.backend.identity | asdict(grid), transcripts)
    shared.finish(report, out, fail_above)
