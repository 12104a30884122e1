from dataclasses import replace

import pytest

from gecobench import write_report
from gecobench.results.folder import write_run
from tests.report.awkward import METHOD, WORD
from tests.results.synthetic import make_dataset, make_results


@pytest.fixture(scope="session")
def awkward_run(tmp_path_factory):
    """A complete report with every kind of table, and markup in each of a user's names."""
    dataset = replace(make_dataset("d&<b>|_", word=WORD), classes=("=1+1", "[é]中"))
    methods = [METHOD, "saliency", "lime", "lime@25", "random", "pattern"]
    results = make_results([dataset], ["zs", "c", "as-is"], methods, seeds=2, faithfulness=True)
    folder = tmp_path_factory.mktemp("awkward")
    write_run(results, folder)
    return folder, write_report(folder)
