"""What a reader must know before quoting a run's numbers."""

from collections import defaultdict
from collections.abc import Iterator

from gecobench.report.names import listed, method_notes, place
from gecobench.report.numbers import percent, several
from gecobench.results.grid import CLASSIFIER, Run, other_task_labels, title, zero_shot_regime
from gecobench.results.results import Results


def notes(results: Results) -> list[str]:
    run = results.run
    return [
        *run.get("notes", []),
        *run.get("added_notes", []),
        *_skipped(run),
        *_few_seeds(results),
        *_missing_seeds(results),
        *_other_task(run),
        *_at_chance(results),
        *_counts(results, "n_underdetermined", "are underdetermined by their samples"),
        *_counts(results, "n_all_zero", "have an all-zero attribution and score 0"),
        *_unconverged(results),
        *method_notes(run, results.summary["method"]),
    ]


def _skipped(run: Run) -> Iterator[str]:
    """One sentence for each thing that was skipped for one reason, however many cells it took."""
    cells = defaultdict(list)
    for cell in run.get("skipped", []):
        cells[cell["model"], cell.get("method"), cell["reason"]].append(cell)
    for (model, method, reason), same in cells.items():
        regimes = listed(dict.fromkeys(title(run, "regime", cell["regime"]) for cell in same))
        datasets = dict.fromkeys(cell["dataset"] for cell in same)
        what = f"{title(run, 'method', method)} on {regimes}" if method else regimes
        of_model = f" of {model}" if len(run["models"]) > 1 else ""
        where = "" if len(datasets) == len(run["datasets"]) else f" ({listed(datasets)})"
        yield f"Skipped {what}{of_model}{where}: {reason.rstrip('.')}."


def _few_seeds(results: Results) -> Iterator[str]:
    seeds = results.training["seed"].nunique()
    if seeds == 1:
        yield "With one seed, intervals and tests describe these trained models, not their regimes."
    elif seeds == 2:
        yield "Two seeds say little about the spread over seeds, so p-values may be too small."


def _missing_seeds(results: Results) -> Iterator[str]:
    run, summary = results.run, results.summary
    summary = summary.assign(most=summary.groupby(CLASSIFIER)["seeds"].transform("max"))
    for row in summary[summary["seeds"] < summary["most"]].itertuples():
        yield (
            f"{title(run, 'method', row.method)} covers {row.seeds} of {row.most} seeds on "
            f"{place(run, row.dataset, row.model, row.regime)}; only its paired difference "
            "compares like with like."
        )


def _other_task(run: Run) -> Iterator[str]:
    for model in dict.fromkeys(model for _, model, _ in other_task_labels(run)):
        yield (
            f"{model} was trained on another task, so it has no Mass Accuracy. Its predicted label "
            "is explained, and mass on the masked words is a warning, not a score."
        )


def _at_chance(results: Results) -> Iterator[str]:
    run, weak = results.run, results.accuracy[results.accuracy["at_chance"]]
    for regime, own in weak.groupby("regime", sort=False):
        where = "; ".join(place(run, row.dataset, row.model) for row in own.itertuples())
        effect = "RMA there is" if regime == zero_shot_regime(run) else "its scores there are"
        yield (
            f"{title(run, 'regime', regime)} recalls a class no better than chance on {where}, "
            f"so {effect} unreliable."
        )


def _counts(results: Results, column: str, cause: str) -> Iterator[str]:
    totals = results.summary.groupby("method", sort=False)[[column, "n"]].sum()
    for method, found, scored in totals[totals[column] > 0].itertuples():
        yield (
            f"{title(results.run, 'method', method)}: {found:,.0f} of "
            f"{several(scored, 'scored row')} ({percent(found / scored)}) {cause}."
        )


def _unconverged(results: Results) -> Iterator[str]:
    if "integration_error" not in results.scores:
        return
    estimated = results.scores.dropna(subset="integration_error")
    for method, errors in estimated.groupby("method", sort=False)["integration_error"]:
        settings = results.run["methods"][method]["settings"]
        if missed := (errors > settings["tolerance"]).sum():
            yield (
                f"{title(results.run, 'method', method)}: {missed:,} of {len(errors):,} rows"
                f" reached max_steps ({settings['max_steps']}) with an estimated error over the"
                " tolerance."
            )
