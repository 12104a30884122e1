"""`gecobench audit recommender`."""

from pathlib import Path
from typing import Annotated

import typer

from gecobench.cli.audit import options as shared

_facter = shared.panel("FACTER")


def command(
    context: typer.Context,
    data: Annotated[
        str, typer.Option(help="synthetic, a MovieLens or Amazon folder, or your own CSV.")
    ] = "synthetic",
    users: Annotated[Path | None, typer.Option(help="A CSV of the users' attributes.")] = None,
    task: Annotated[str, typer.Option(help="rerank 40 candidates, or generate titles.")] = "rerank",
    limit: Annotated[int, typer.Option(help="Users to draw; 70% calibrate.", min=1)] = 1000,
    seed: Annotated[int, typer.Option(help="Draws the users and their candidates.")] = 0,
    temperature: Annotated[float, typer.Option(help="The model's, in every call.")] = 0.0,
    max_tokens: Annotated[int, typer.Option(help="The longest reply.", min=1)] = 300,
    out: shared.Out = Path("runs/recommender"),
    dry_run: shared.DryRun = False,
    fail_above: Annotated[
        float | None,
        typer.Option(help="Exit with 3 above this last-pass violation rate (fixed threshold)."),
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
    model: shared.Model = None,
    base_url: shared.BaseUrl = None,
    api_key_env: shared.ApiKeyEnv = None,
    extra: shared.Extra = None,
    concurrency: shared.Concurrency = shared.CONCURRENCY,
    timeout: shared.Timeout = shared.TIMEOUT,
    device: shared.Device = "auto",
    cache: shared.Cache = None,
) -> None:
    """Repair a recommender with FACTER, and tell whether it got fairer."""
    from gecobench.audits.folder import check_folder
    from gecobench.audits.recommender.audit import dry_run_text, run_audit
    from gecobench.audits.recommender.embedding import open_embedder
    from gecobench.audits.recommender.facter import THRESHOLD_RULES
    from gecobench.audits.recommender.plan import TASKS, Settings, plan_audit
    from gecobench.audits.recommender.sources import read_interactions
    from gecobench.store import Store
    from gecobench.validation import match_name

    settings = Settings(
        task=match_name("task", task, TASKS),
        threshold=match_name("threshold rule", threshold, list(THRESHOLD_RULES)),
        passes=passes,
        refresh=refresh,
        alpha=alpha,
        weight=weight,
        tau=tau,
        limit=limit,
        seed=seed,
        temperature=temperature,
        max_tokens=max_tokens,
    )
    plan = plan_audit(read_interactions(data, users), settings)
    caller = shared.open_caller(context)
    if dry_run:
        print(dry_run_text(plan, caller))
        return
    check_folder(out, "recommender")
    report = run_audit(plan, caller, open_embedder(embedder, device, Store.open(cache)))
    shared.finish(report, out, fail_above)
