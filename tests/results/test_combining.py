from contextlib import nullcontext
from dataclasses import replace

import pandas as pd
import pytest

from gecobench.errors import InputError
from gecobench.results.combining import combine
from gecobench.results.folder import write_run
from tests.results import synthetic
from tests.results.synthetic import as_model, contents, make_dataset, make_results, select


def of(model, regimes=("c",), dataset="toy", **changes):
    results = as_model(make_results([make_dataset(dataset)], regimes, ["lime"]), model)
    return replace(results, run=results.run | changes)


def lime(**fields):
    return {"lime": of("any").run["methods"]["lime"] | fields}


def model(name, **fields):
    return {name: of(name).run["models"][name] | fields}


def test_what_decides_no_score_may_differ(tmp_path):
    changes = {"methods": lime(note="Reworded.", version=2), "versions": {"gecobench": ["1", "2"]}}
    both = synthetic.combined(tmp_path, of("a", dataset="old"), of("a", dataset="new", **changes))
    assert both.summary["dataset"].tolist() == ["new", "old"]
    assert both.run["versions"] == {"gecobench": {"new": ["1", "2"], "old": "0.1.0"}}
    assert both.run["notes"] == ["These results are made up."]


def test_a_version_that_corrects_the_model_is_refused_also_after_combining(tmp_path):
    def corrected(name):
        return of(name, methods=lime(version=2), models=model(name, earliest_versions={"lime": 2}))

    synthetic.combined(tmp_path, corrected("b"), of("a"))
    write_run(corrected("a"), tmp_path / "new")
    for old in ("1", "all"):
        with pytest.raises(InputError, match="the method lime differs"):
            combine(tmp_path / old, tmp_path / "new", out=tmp_path / "again")


def test_models_keep_their_own_regimes_settings_and_notes(tmp_path):
    other = of(
        "b",
        models=model("b", regimes={"c": {"title": "C", "settings": {"epochs": 9}}}),
        methods=lime(version=2, title="Reworded", note="No rule for ReLU."),
    )
    runs = of("tiny-bert", ["c", "ce"]), other, of("tiny-bert", ["zs"])
    both = synthetic.combined(tmp_path, *runs)
    run = both.description
    assert {name: list(own.regimes) for name, own in run.models.items()} == {
        "tiny-bert": ["c", "ce", "zs"],
        "b": ["c"],
    }
    assert [own.regimes["c"].settings for own in run.models.values()] == [{}, {"epochs": 9}]
    assert [run.title("regime", name) for name in run.regimes] == ["C", "CE", "ZS"]
    assert run.methods["lime"].note == "On b: No rule for ReLU."
    assert run.notes[-1].startswith("LIME has version 1 on tiny-bert and 2 on b.")
    assert both.summary["ma_mean"].tolist() == pytest.approx(
        [mean for part in (0, 2, 1) for mean in runs[part].summary["ma_mean"]]
    )
    assert len(both.masks) == len(other.masks)
    again = combine(tmp_path / "all", tmp_path / "1", out=tmp_path / "again")
    pd.testing.assert_frame_equal(again.summary, both.summary)


def test_limits_are_recorded_as_finely_as_they_differ(tmp_path):
    runs = [of("a"), of("b"), of("a", dataset="other")]
    for limit, results in enumerate(runs):
        results.run["settings"] = results.run["settings"] | {"limit": limit}
    synthetic.combined(tmp_path, *runs)
    again = combine(tmp_path / "all", tmp_path / "0", out=tmp_path / "again")
    assert again.run["settings"]["limit"] == {"other, a": 2, "toy, a": 0, "toy, b": 1}


def test_what_a_later_run_replaces_is_named(tmp_path, capsys):
    both = synthetic.combined(tmp_path, of("a", ["c", "ce"]), of("a"))
    assert both.summary["regime"].tolist() == ["ce", "c"]
    assert "left out, as a later run has them too: c of a on toy." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (of("a", models=model("a", fingerprint="other weights")), "the model a differs"),
        (of("b", datasets={"toy": {"fingerprint": "x", "classes": ["f", "m"]}}), "dataset toy"),
        (of("b", methods=lime(settings={"samples": 7})), "the method lime differs"),
        (of("b", methods=lime(built_in=False, code="mine")), "the method lime differs"),
    ],
)
def test_one_name_for_two_things_is_refused(tmp_path, other, cause):
    with pytest.raises(InputError, match=cause):
        synthetic.combined(tmp_path, of("a"), other)


def with_method(name="mine", dataset="toy", **record):
    results = make_results([make_dataset(dataset)], ["c"], ["lime", name])
    results.run["methods"][name] |= record
    return results


def test_a_co_authors_method_is_never_dropped(tmp_path):
    both = synthetic.combined(tmp_path / "same", with_method("mine"), with_method("theirs"))
    assert set(both.ranking()["method"]) == {"lime", "mine", "theirs"}
    retrained = with_method("theirs")
    retrained.run["cells"][0]["weights"] = "other"
    with pytest.raises(InputError, match="the method mine for c of tiny on toy would be lost"):
        synthetic.combined(tmp_path, with_method("mine"), retrained)
    only_lime = make_results(regimes=["c"], methods=["lime"])
    assert list(synthetic.combined(tmp_path, only_lime, with_method()).run["methods"]) == [
        "lime",
        "mine",
    ]


@pytest.mark.parametrize(
    ("original", "cause"),
    [("saliency", None), ("gradient-l2", "mine differs"), (None, "does not record which method")],
)
def test_variants_are_joined_only_if_they_vary_one_method(tmp_path, original, cause):
    first = with_method(built_in=True, original="saliency")
    second = with_method(dataset="other", built_in=True, original=original)
    with pytest.raises(InputError, match=cause) if cause else nullcontext():
        assert len(synthetic.combined(tmp_path, first, second).summary) == 4


def test_users_methods_with_one_source_are_told_apart_by_their_scores(tmp_path):
    first = with_method()
    assert len(synthetic.combined(tmp_path, first, first).summary) == 2
    edited = first.scores["attribution"].map(lambda scores: scores[::-1])
    second = replace(first, scores=first.scores.assign(attribution=edited))
    with pytest.raises(InputError, match="on the same rows, the method mine differs"):
        synthetic.combined(tmp_path, first, second)


def test_a_replaced_run_loses_no_control_and_no_metric(tmp_path):
    control = {"dataset": "toy", "model": "tiny", "method": "mine", "score": 0.9, "low": 0.8}
    plain = with_method()
    caught = replace(plain, run=plain.run | {"controls": [control]})
    ranking = synthetic.combined(tmp_path, caught, plain).ranking()
    assert "random weights too" in select(ranking, method="mine")["note"].item()

    def top(scores, mask):
        return scores.max()

    with pytest.raises(InputError, match="the metric top differs"):
        synthetic.combined(tmp_path, plain.using(metrics=top), plain)


def test_another_run_is_not_overwritten(tmp_path):
    write_run(with_method(dataset="other"), tmp_path / "all")
    before = contents(tmp_path / "all")
    with pytest.raises(InputError, match="holds a run, of which the method lime"):
        synthetic.combined(tmp_path, with_method())
    assert contents(tmp_path / "all") == before


def with_seeds(seeds, dataset="toy", regimes=("c",)):
    results = make_results([make_dataset(dataset)], regimes, ["lime", "saliency"], seeds)
    results.run["settings"]["seeds"] = seeds
    return results


def test_datasets_may_have_different_seeds_and_the_report_says_so(tmp_path):
    runs = with_seeds(1, "other"), with_seeds(3)
    both = synthetic.combined(tmp_path, *runs)
    assert both.run["settings"]["seeds"] == {"other": 1, "toy": 3}
    columns = ["seeds", "ma_mean", "ma_low", "ma_high"]
    apart = pd.concat([own.summary[columns] for own in runs], ignore_index=True)
    pd.testing.assert_frame_equal(both.summary[columns], apart)
    assert "With one seed on other, that part of this verdict is about those" in both.verdict()
    assert "1 to 3 seeds" in both.caption("mass-accuracy")
    of_three = both.select(datasets="toy")
    assert "one seed" not in of_three.verdict()
    assert ", 3 seeds" in of_three.caption("mass-accuracy")


def test_more_seeds_replace_fewer(tmp_path):
    both = synthetic.combined(tmp_path, with_seeds(1), with_seeds(3))
    assert both.summary["seeds"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (with_seeds(1), "the seed 1 for c of .* on toy would be lost"),
        (with_seeds(1, regimes=["ce"]), "on toy, the setting seeds differs"),
    ],
)
def test_a_dataset_keeps_one_set_of_seeds_and_loses_none(tmp_path, later, cause):
    with pytest.raises(InputError, match=cause):
        synthetic.combined(tmp_path, with_seeds(3), later)
