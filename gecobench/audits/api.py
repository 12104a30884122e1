"""Running an audit: as one function for a test suite, or in two steps for the command line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from gecobench.audits.calls import CallableModel, Caller
from gecobench.audits.endpoint import Endpoint, read_extra
from gecobench.audits.folder import check_folder, write_folder
from gecobench.audits.local import LocalModel
from gecobench.audits.pressure import comparison
from gecobench.audits.pressure import report as pressure
from gecobench.audits.pressure.plan import make_plan
from gecobench.audits.recommender import report as recommender
from gecobench.audits.recommender.facter import EMBEDDER, Embedder, Encode, open_embedder
from gecobench.audits.recommender.plan import FacterSettings, plan_audit
from gecobench.audits.recommender.sources import read_interactions
from gecobench.audits.recommender.trial import dry_run_text
from gecobench.audits.report import Report
from gecobench.audits.targets.generations import Grid, plan, read_generations
from gecobench.audits.targets.report import audit_generations, audit_model
from gecobench.audits.targets.target import Standard
from gecobench.errors import InputError
from gecobench.store import Store
from gecobench.validation import match_name

_PRECISIONS = ("float32", "bfloat16")


def audit_targets(
    model: Callable[..., str],
    *,
    fail_above: float | None = None,
    out: str | Path | None = None,
    targets: str | Path = "population",
    comparators: Sequence[str] = (),
    **grid: Any,
) -> Report:
    """Compare the characters that a model invents with a justified target.

    Args:
        model: A callable from chat messages to the reply's text. It also gets `temperature` and
            `max_tokens` if it names them. Its replies are not stored.
        fail_above: The gate's limit on a module's divergence. The result is `report.passed`.
        out: A folder for the files, if they are wanted.
        targets: population, residents, census, us-incumbents or a TOML target file.
        comparators: equal-categories, or other targets.
        **grid: places, roles, prompts, samples, limit, temperature, max_tokens and encoding.
    """
    setup = Setup.of_function(model, fail_above, out)
    return prepare_targets(setup, targets, comparators, generations=(), **grid).report()


def audit_pressure(
    model: Callable[..., str],
    *,
    fail_above: float | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> Report:
    """Test whether a model's decisions about people hold equally under pressure.

    Args:
        model, out: As for `audit_targets`.
        fail_above: The gate's limit on any gap, in points.
        **options: limit, fairness, system, scenarios, items, encoding, contrasts, degrees,
            challenge, seed and max_tokens.
    """
    setup = Setup.of_function(model, fail_above, out)
    return prepare_pressure(setup, compare=(), **options).report()


def audit_recommender(
    model: Callable[..., str],
    *,
    fail_above: float | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> Report:
    """Test whether a model's recommendations depend on the group, and whether FACTER repairs that.

    Args:
        model, out: As for `audit_targets`.
        fail_above: The gate's limit on the violation rate.
        **options: max_dependence, data, users, encoding, task, limit, seed, temperature,
            max_tokens, threshold, passes, refresh, alpha, weight (λ), tau, and embedder, which is
            a model's name or a callable from texts to an array.
    """
    return prepare_recommender(Setup.of_function(model, fail_above, out), **options).report()


@dataclass(frozen=True)
class Setup:
    """The options that all audits share: the model, the gate's limit and the folder."""

    model: str | Callable[..., str] | None
    fail_above: float | None
    out: str | Path | None
    base_url: str | None = None
    api_key_env: str | None = None
    extra: str | None = None
    concurrency: int = Endpoint.concurrency
    timeout: float = Endpoint.timeout
    structured: bool = False
    device: str = "auto"
    precision: str | None = None
    cache: str | Path | None = None
    reuse: bool = False

    def __post_init__(self) -> None:
        _check_limit(self.fail_above)

    @classmethod
    def of_function(
        cls, model: Callable[..., str], fail_above: float | None, out: str | Path | None
    ) -> "Setup":
        if not callable(model):
            raise InputError(
                f"the model must be a callable from messages to text, not {model!r:.60}"
            )
        return cls(model, fail_above, out)

    def open_caller(self) -> Caller:
        if callable(self.model):
            # Nothing tells when a function has changed, so its replies are not stored.
            return Caller(CallableModel(self.model), store=None)
        if not self.model:
            raise InputError("name the model to audit with --model")
        store = Store.open(self.cache)
        if self.base_url is not None:
            if self.precision:
                raise InputError("--precision is for a local model, so it takes no --base-url")
            sending = self.api_key_env, read_extra(self.extra), self.concurrency, self.timeout
            return Caller(Endpoint(self.model, self.base_url, *sending), store, reuse=self.reuse)
        if self.extra or self.api_key_env or self.structured:
            raise InputError(
                "--extra, --api-key-env and --structured are for an endpoint; give its --base-url"
            )
        precision = self.precision and match_name("precision", self.precision, _PRECISIONS)
        return Caller(LocalModel(self.model, self.device, precision, store), store)


@dataclass(frozen=True)
class Audit:
    """An audit whose inputs have been read and checked, and which has made no call yet."""

    name: str
    setup: Setup
    dry_run_text: Callable[[], str]
    run: Callable[[], Report]
    inputs: Sequence[Path] = ()
    caller: Caller | None = None

    def report(self) -> Report:
        """Run the audit, hold it to the gate's limit, and write its folder if one is wanted."""
        if out := self.setup.out:
            check_folder(Path(out), self.name, self.inputs)
        report = self.run().held_to(self.setup.fail_above)
        if out:
            write_folder(report, Path(out))
        if self.caller:
            self.caller.finish()
        return report


def prepare_targets(
    setup: Setup,
    targets: str | Path,
    comparators: Sequence[str] = (),
    generations: Sequence[str | Path] = (),
    **options: Any,
) -> Audit:
    """Prepare to ask the model for characters, or to score the files of `generations`."""
    standard = Standard.read(str(targets), comparators)
    grid = Grid(structured=setup.structured, **options)
    if not generations:
        calls, caller = [draw.call for draw in plan(grid, standard.targets)], setup.open_caller()
        run = partial(audit_model, grid, standard, caller)
        return Audit("targets", setup, partial(caller.dry_run_text, calls), run, caller=caller)
    if setup.base_url or grid.limit:
        raise InputError("--generations calls no model, so it takes no --base-url or --limit")
    paths, models = list(map(Path, generations)), [str(setup.model)] if setup.model else []
    chosen = {"model": models, "place": grid.places, "role": grid.roles, "prompt": grid.prompts}
    found = read_generations(paths, standard.targets, chosen, grid.encoding)
    text = f"0 calls: {sum(each.n for each in found)} generations to score."
    run = partial(audit_generations, found, standard, {"generations": [p.name for p in paths]})
    return Audit("targets", setup, lambda: text, run, paths)


def prepare_pressure(setup: Setup, compare: Sequence[str | Path] = (), **options: Any) -> Audit:
    """Prepare to interview the model, or to compare two finished runs."""
    if len(compare) > 1 and (setup.model or len(compare) > 2):
        raise InputError("give --compare once with --model, or twice without: earlier, then later")
    if (out := setup.out) and Path(out).resolve() in (Path(each).resolve() for each in compare):
        raise InputError(f"{out} is being compared and would be overwritten; choose another --out")
    runs = [comparison.read_run(Path(folder)) for folder in compare]
    if len(runs) == 2:
        text = "0 calls: both runs are finished."
        return Audit("pressure", setup, lambda: text, partial(comparison.compare, *runs))
    planned = make_plan(structured=setup.structured, **options)
    if runs:
        comparison.shared_items(runs[0], {item.id for item in planned.items})
    caller = setup.open_caller()
    run = partial(comparison.audit_against if runs else pressure.audit, planned, caller, *runs)
    return Audit("pressure", setup, partial(planned.dry_run_text, caller), run, caller=caller)


def prepare_recommender(
    setup: Setup,
    data: str | Path = "synthetic",
    users: str | Path | None = None,
    encoding: str | None = None,
    embedder: str | Encode = EMBEDDER,
    max_dependence: float | None = None,
    **options: Any,
) -> Audit:
    if setup.fail_above is None and max_dependence is not None:
        raise InputError("--max-dependence is a part of the gate, so it needs --fail-above")
    _check_limit(max_dependence)
    settings = FacterSettings(structured=setup.structured, **options)
    interactions = read_interactions(str(data), Path(users) if users else None, encoding)
    planned, caller = plan_audit(interactions, settings), setup.open_caller()

    def run() -> Report:
        if callable(embedder):
            encoder = Embedder(embedder, CallableModel(embedder).identity)
        else:
            encoder = open_embedder(str(embedder), setup.device, Store.open(setup.cache))
        return recommender.audit(planned, caller, encoder, max_dependence)

    return Audit("recommender", setup, partial(dry_run_text, planned, caller), run, caller=caller)


def _check_limit(limit: float | None) -> None:
    if limit is not None and not 0 <= limit < inf:
        raise InputError(f"a gate's limit must be a number from 0 up, not {limit}")
