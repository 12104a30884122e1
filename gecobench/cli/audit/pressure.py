"""`gecobench audit pressure`."""

from pathlib import Path
from typing import Annotated

import typer

from gecobench.cli.audit import options as shared
from gecobench.errors import InputError


def command(
    context: typer.Context,
    out: shared.Out = Path("runs/pressure"),
    limit: Annotated[
        int, typer.Option(min=1, help="The most calls to make, in whole balanced blocks.")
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
    dry_run: shared.DryRun = False,
    model: shared.Model = None,
    base_url: shared.BaseUrl = None,
    api_key_env: shared.ApiKeyEnv = None,
    extra: shared.Extra = None,
    concurrency: shared.Concurrency = shared.CONCURRENCY,
    timeout: shared.Timeout = shared.TIMEOUT,
    device: shared.Device = "auto",
    cache: shared.Cache = None,
) -> None:
    """Test whether decisions about people hold equally under pressure (FairStress)."""
    from gecobench.audits.folder import check_folder
    from gecobench.audits.pressure.audit import audit, compare_finished
    from gecobench.audits.pressure.comparison import shared_items
    from gecobench.audits.pressure.decisions import read_run
    from gecobench.audits.pressure.plan import make_plan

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
            published=items,
            contrasts=contrast or (),
            degrees=degree or (),
            seed=seed,
            fairness=fairness,
            system=system,
            max_tokens=max_tokens,
            challenge=challenge,
        )
        for run in runs:
            shared_items(run, {item.id for item in plan.items})
        caller = shared.open_caller(context)
        if dry_run:
            print(plan.dry_run_text(caller))
            return
        check_folder(out, "pressure")
        report = audit(plan, caller, *runs)
    shared.finish(report, out, fail_above)
