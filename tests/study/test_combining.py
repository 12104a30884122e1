import pandas as pd
import pytest

import gecobench
from tests.results.synthetic import contents
from tests.study.comparing import assert_same_scores
from tests.tiny import save_toy_data


@pytest.fixture
def run_on(run, tmp_path):
    """Runs one of two datasets into a folder of its own."""
    for name, classes in (("three", 3), ("two", 2)):
        save_toy_data(tmp_path / "data" / name, classes)

    def folder(*datasets, out=None, **settings):
        out = tmp_path / (out or datasets[0])
        run(
            data=tmp_path / "data", datasets=datasets, out=out, **{"methods": "saliency"} | settings
        )
        return out

    return folder


def test_combined_runs_equal_one_run_of_all_their_datasets(run_on, tmp_path):
    whole = gecobench.load_results(run_on("three", "two", out="whole"))
    gecobench.combine(run_on("two"), run_on("three"), out=tmp_path / "both")
    both = gecobench.load_results(tmp_path / "both")
    assert both.run | {"tables": None} == whole.run | {"tables": None}
    for table in ("summary", "words", "masks", "predictions", "training"):
        pd.testing.assert_frame_equal(getattr(both, table), getattr(whole, table))
    assert_same_scores(whole.scores, both.scores)


def test_a_later_run_replaces_a_dataset_in_place_and_limits_are_recorded(run_on):
    kept = run_on("two", limit=3)
    (kept / "words.parquet").unlink()
    gecobench.combine(kept, run_on("three", limit=1), out=kept)
    results = gecobench.combine(kept, run_on("three", limit=2), out=kept)
    assert results.scores.groupby("dataset")["sentence_idx"].nunique().to_dict() == {
        "three": 2,
        "two": 3,
    }
    assert len(results.scores) == 2 * 3 + 3 * 2
    assert results.run["settings"]["limit"] == {"three": 2, "two": 3}
    assert results.words is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"methods": ["saliency", "random"]}, "the method random differs"),
        ({"regime": {"cef": {"epochs": 1}}}, "the regime cef differs"),
        ({"rows": "all"}, "the setting rows differs"),
    ],
)
def test_another_study_is_refused_and_nothing_changes(run_on, change, cause):
    first, second = run_on("two"), run_on("three", **change)
    before = contents(first)
    with pytest.raises(gecobench.InputError, match=cause):
        gecobench.combine(first, second, out=first)
    assert contents(first) == before


def test_added_attributions_are_not_combined(run_on, tmp_path):
    folder = run_on("two")
    rows = gecobench.load_results(folder).scores[["sentence_idx", "target", "attribution"]]
    rows.to_json(tmp_path / "mine.jsonl", orient="records", lines=True)
    gecobench.score(tmp_path / "mine.jsonl", data=tmp_path / "data" / "two", add_to=folder)
    with pytest.raises(gecobench.InputError, match="mine was added from a file"):
        gecobench.combine(folder, run_on("three"), out=tmp_path / "both")


def test_variants_of_two_methods_under_one_name_are_refused(run_on, tmp_path):
    first = run_on("two", methods={"mine": "saliency"})
    second = run_on("three", methods={"mine": "input-x-gradient"})
    with pytest.raises(gecobench.InputError, match="the method mine differs"):
        gecobench.combine(first, second, out=tmp_path / "both")
