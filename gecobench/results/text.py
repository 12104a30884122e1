"""Giving a run that was published without its sentences their text again."""

from collections.abc import Sequence
from dataclasses import replace

from gecobench.data.dataset import Dataset
from gecobench.errors import InputError
from gecobench.results.results import Results
from gecobench.scoring.metrics import ROW


def with_text(results: Results, datasets: Sequence[Dataset], source: str) -> Results:
    """`results` with the words of `datasets`, which are known by content, whatever their names."""
    by_content = {dataset.fingerprint: dataset for dataset in datasets}
    words = {}
    for name, described in results.run["datasets"].items():
        if described["fingerprint"] not in by_content:
            same_name = any(dataset.name == name for dataset in datasets)
            cause = "differs from the one that the run used" if same_name else "is not there"
            raise InputError(f"{source}: the dataset {name} {cause}")
        for row in by_content[described["fingerprint"]].test:
            words[name, str(row.sentence_idx), row.target] = list(row.words)
    rows = results.masks[["dataset", *ROW]]
    found = [words[name, str(idx), target] for name, idx, target in rows.itertuples(index=False)]
    return replace(results, words=rows.assign(words=found))
