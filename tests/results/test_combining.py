from dataclasses import replace

import pytest

from gecobench.errors import InputError
from gecobench.results.combining import combine
from gecobench.results.folder import write_run
from tests.results.synthetic import make_dataset, make_results


@pytest.fixture
def combined(tmp_path):
    """Combines a run that records no versions of methods or metrics with one that does."""

    def of(method, metrics):
        old, new = (make_results([make_dataset(name)], ["c"], ["lime"]) for name in ("old", "new"))
        changes = {
            "methods": {"lime": new.run["methods"]["lime"] | method},
            "metrics": metrics,
            "versions": {"gecobench": ["0.1.0", "0.2.0"]},
        }
        write_run(old, tmp_path / "old")
        write_run(replace(new, run=new.run | changes), tmp_path / "new")
        return combine(tmp_path / "old", tmp_path / "new", out=tmp_path / "both")

    return of


def test_what_decides_no_score_may_differ(combined):
    both = combined({"version": 1, "reads_model": True, "note": "Reworded."}, {"ma": 1})
    assert both.summary["dataset"].tolist() == ["new", "old"]
    assert both.run["versions"] == {"gecobench": {"new": ["0.1.0", "0.2.0"], "old": "0.1.0"}}


@pytest.mark.parametrize(
    ("method", "metrics", "cause"),
    [
        ({"version": 2}, {}, "the method lime differs"),
        ({"code": "other"}, {}, "the method lime differs"),
        ({"settings": {"samples": 7}}, {}, "the method lime differs"),
        ({}, {"ma": 2}, "the metric ma differs"),
    ],
)
def test_what_decides_scores_may_not(combined, method, metrics, cause):
    with pytest.raises(InputError, match=cause):
        combined(method, metrics)
