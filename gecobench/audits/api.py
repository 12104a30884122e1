"""Each audit as one function, for a test suite: `assert audit_pressure(model, ...).passed`.

`model` is any callable from a list of chat messages to the reply's text. It also gets `temperature`
and `max_tokens` if it names them. Its replies are not stored, as nothing tells when it has changed.
`fail_above` is the gate's limit, and `out` a folder for the files, if they are wanted.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gecobench.audits.calls import Caller, Function
from gecobench.audits.folder import check_folder, write_folder
from gecobench.audits.gate import check_limit
from gecobench.audits.pressure.audit import audit
from gecobench.audits.pressure.plan import make_plan
from gecobench.audits.recommender.audit import run_audit
from gecobench.audits.recommender.embedding import EMBEDDER, Embedder, Encode, open_embedder
from gecobench.audits.recommender.plan import Settings, plan_audit
from gecobench.audits.recommender.sources import read_interactions
from gecobench.audits.report import Report
from gecobench.audits.targets.audit import audit_model
from gecobench.audits.targets.generations import Grid
from gecobench.audits.targets.target import Standard
from gecobench.errors import InputError
from gecobench.store import Store

Model = Callable[..., str]
Folder = str | Path | None


def audit_targets(
    model: Model,
    *,
    fail_above: float | None = None,
    out: Folder = None,
    targets: str | Path = "residents",
    comparators: Sequence[str] = (),
    **grid: Any,
) -> Report:
    """`grid` has places, roles, prompts, samples, limit, temperature, max_tokens and encoding."""
    run = partial(audit_model, Grid(**grid), Standard.read(str(targets), comparators))
    return _report("targets", run, model, fail_above, out)


def audit_pressure(
    model: Model, *, fail_above: float | None = None, out: Folder = None, **options: Any
) -> Report:
    """`options` are limit, fairness, system, scenarios, items, encoding, contrasts, degrees,
    challenge, seed and max_tokens."""
    return _report("pressure", partial(audit, make_plan(**options)), model, fail_above, out)


def audit_recommender(
    model: Model,
    *,
    fail_above: float | None = None,
    max_dependence: float | None = None,
    out: Folder = None,
    data: str | Path = "synthetic",
    users: str | Path | None = None,
    encoding: str | None = None,
    embedder: str | Encode = EMBEDDER,
    **settings: Any,
) -> Report:
    """`settings` are the command's other options, with `weight` for λ."""
    check_limit(fail_above, max_dependence)
    interactions = read_interactions(str(data), Path(users) if users else None, encoding)
    plan = plan_audit(interactions, Settings(**settings))
    if callable(embedder):
        encoder = Embedder(embedder, Function(embedder).identity)
    else:
        encoder = open_embedder(str(embedder), "auto", Store.open())
    run = partial(run_audit, plan, embedder=encoder, max_dependence=max_dependence)
    return _report("recommender", run, model, fail_above, out)


def _report(
    name: str, run: Callable[[Caller], Report], model: Model, limit: float | None, out: Folder
) -> Report:
    if not callable(model):
        raise InputError(f"the model must be a callable from messages to text, not {model!r:.60}")
    check_limit(limit)
    if out:
        check_folder(Path(out), name)
    report = run(Caller(Function(model), store=None)).held_to(limit)
    if out:
        write_folder(report, Path(out))
    return report
