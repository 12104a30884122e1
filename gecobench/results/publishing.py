"""A copy of a run that can be shared where its sentences cannot."""

from dataclasses import replace
from pathlib import Path

from gecobench.errors import InputError
from gecobench.results.folder import check_writable, read_run, write_run
from gecobench.results.results import Results

_DECIMALS = 4


def publish(run_folder: str | Path, out: str | Path) -> Results:
    """Save the run in `out` without its text.

    Attributions are rounded to four decimals, which makes them far smaller. Scores are not.
    """
    results = read_run(run_folder)
    if Path(out).resolve() == Path(run_folder).resolve():
        raise InputError(f"{out}: is the run itself, which would lose its text; choose another")
    check_writable(out)
    rounded = [attribution.round(_DECIMALS) for attribution in results.scores["attribution"]]
    scores = results.scores.assign(attribution=rounded)
    return write_run(replace(results, scores=scores, words=None), out)
