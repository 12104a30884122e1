import re

import pytest

import gecobench
from gecobench import InputError
from gecobench.study.choices import choose_methods
from gecobench.study.crews import Crew
from gecobench.study.grid import Study
from gecobench.study.plan import pending_jobs
from gecobench.study.run import dry_run_text, estimate
from gecobench.study.settings import read_settings

STUDY = """
data = "{data}"
model = "{model}"
regimes = ["BERT-CEf", "top"]
methods = ["LIME", "own.py:ones"]
limit = 1
seeds = 3

[regime.top]
train = ["head", "embeddings", "layers[-2:]"]
epochs = 1

[method.lime]
samples = 7

[method.ones]
value = 2.0
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_study_file_defines_regimes_and_options_override_it(
    toy, tiny_model, tmp_path, encoding, newline
):
    file = tmp_path / "study.toml"
    file.write_text(STUDY.format(data=toy, model=tiny_model()), encoding, newline=newline)
    (tmp_path / "own.py").write_text(
        "def ones(words, target, value=0.0): return [value] * len(words)"
    )
    results = gecobench.run(file, seeds=1)
    assert [(cell["regime"], cell["seed"]) for cell in results.run["cells"]] == [
        ("cef", 0),
        ("top", 0),
    ]
    assert results.run["methods"]["lime"]["settings"]["samples"] == 7
    assert not results.scores["all_zero"].any()
    assert results.training.groupby("regime").size().to_dict() == {"cef": 4, "top": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "quik"}, "Did you mean 'quick'?"),
        ({"seed": 2}, "unknown setting 'seed'. Did you mean 'seeds'?"),
        ({"regime": "cef"}, "regime: cannot be 'cef'. Did you mean the setting 'regimes'?"),
        ({"regime": ["c", "cef"]}, "Did you mean the setting 'regimes'?"),
        ({"method": len}, "Did you mean the setting 'methods'?"),
        ({"method": {"mine": len}}, "Did you mean the setting 'methods'?"),
        ({"methods": {"lime": {"samples": 9}}}, "Did you mean the setting 'method'?"),
        ({"regimes": {"cef": {"epochs": 1}}}, "Did you mean the setting 'regime'?"),
        ({"method": {"lime": 9}}, "method lime: Input should be a valid dictionary (got 9)"),
        ({"dataset": "toy"}, "Did you mean 'datasets'?"),
        ({"metric": "ma"}, "Did you mean 'metrics'?"),
        ({"seeds": 0}, "seeds: Input should be greater than or equal to 1"),
        ({"limit": "few"}, 'limit: must be a number of groups from 1, or "all"'),
        ({"regimes": "cefa"}, "Did you mean 'cefaf'?"),
        ({"regimes": ["cef", "as-is"]}, "not a fine-tuned classifier"),
        (
            {"regime": {"c": {"epoch": 1}}},
            "regime c: unknown setting 'epoch'. Did you mean 'epochs'?",
        ),
        ({"regime": {"c": {"train": ["all"]}}}, "give the regime a new name"),
        ({"regime": {"x": {"epochs": 1}}}, "regime x: train: must be given"),
        ({"regime": {"x": {"train": ["embedings"]}}}, "Did you mean 'embeddings'?"),
        ({"regimes": ["c", "x"], "regime": {"x": {"train": ["layers[5]"]}}}, "2 layers"),
        ({"method": {"lime": {"samples": 0}}}, "samples of lime must be a whole number"),
        ({"method": {"lime": {"sample": 9}}}, "Did you mean 'samples'?"),
        ({"method": {"lim": {"samples": 9}}}, "Did you mean 'lime'?"),
        ({"methods": "ig@100000000"}, "a whole number from 2 to 10,000, not 100000000"),
        ({"methods": "lime@100000000"}, "a whole number from 2 to 1,000,000"),
        ({"methods": "saliency@5"}, "no budget"),
        ({"against": "occlusion"}, "unknown method to compare against"),
        ({"datasets": "tyo"}, "Did you mean 'toy'?"),
        ({"device": "abacus"}, "device 'abacus' is not available"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "not both"),
    ],
)
def test_bad_settings_are_refused_before_any_work(run, work, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run(**settings)
    assert work == []


@pytest.mark.parametrize(
    ("text", "message"), [("seeds = ", "not a TOML study file"), ("seeds = true", "seeds:")]
)
def test_a_bad_study_file_is_named(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=f"study.toml: {message}"):
        gecobench.run(tmp_path / "study.toml")


def test_the_paper_preset_has_the_papers_grid_and_budgets(public_data, tiny_model):
    options = {"preset": "paper", "data": public_data / "geco", "model": tiny_model()}
    study = Study.of(read_settings(None, options))
    assert sum(cell.regime_name != "zs" for cell in study.cells) == 100
    assert all(len(study.draws[d.name][0].rows) == len(d.test) for d in study.datasets)
    budgets = {name: m.budget_value for name, m in study.methods.items() if m.budget}
    assert budgets == {
        "gradient-shap": 5,
        "integrated-gradients": 200,
        "lime": 100,
        "kernel-shap": 25,
    }


def test_a_dry_run_counts_the_passes_that_the_run_then_takes(run, toy, tiny_model, work):
    run(methods="random")
    options = {"data": toy, "model": tiny_model(), "regimes": "cef", "methods": ["deeplift", "ig"]}
    study = Study.of(read_settings(None, options))
    work.clear()
    (row,) = estimate(study, pending_jobs(study), Crew(study)).itertuples()
    assert work == []
    scores = run(**options).scores
    assert (row.fits, row.attributions, row.passes) == (0, len(scores), scores["passes"].sum())


def test_a_dry_run_promises_only_what_can_run(toy, tiny_model, tmp_path):
    def picky(model, batch):
        raise gecobench.UnsupportedError("needs a convolution")

    def dry(**options):
        study = {"data": toy, "model": tiny_model("gpt2"), "regimes": "zs"}
        return dry_run_text(read_settings(None, study | options))

    masked = {"occlusion": {"baseline": "mask"}}
    text = dry(methods=["saliency", "occlusion", picky], method=masked)
    assert "1 classifier to fit, 8 attributions to compute" in text
    assert "Skipped (toy, zs, occlusion): the model has no mask token" in text
    assert "Skipped (toy, zs, picky): needs a convolution" in text
    with pytest.raises(InputError, match=r"nothing can run.*no mask token"):
        dry(methods="occlusion", method=masked)
    with pytest.raises(InputError, match=r"nothing can run.*\(toy, zs\)"):
        dry(regime={"zs": {"words": ["she", "unheard of"]}})
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="taken"):
        dry(out=tmp_path / "taken")


def test_a_tuned_method_takes_settings_and_passes_them_to_its_variants():
    def chosen(**tables):
        options = {"methods": ["IG (tuned)", "ig", *tables.keys() - {"ig-tuned"}], "method": tables}
        return {n: own.settings for n, own in choose_methods(read_settings(None, options)).items()}

    found = chosen(**{"ig-tuned": {"steps": 7}, "v": {"from": "ig-tuned", "baseline": "mask"}})
    assert (found["ig-tuned"]["steps"], found["ig-tuned"]["output"]) == (7, "log-odds")
    assert found["v"] == found["ig-tuned"] | {"baseline": "mask"}
    assert found["integrated-gradients"]["steps"] == 32
    with pytest.raises(InputError, match="unknown setting of v 'nonsense'"):
        chosen(v={"from": "occlusion-tuned", "nonsense": 1})


@pytest.mark.parametrize("budget", ["", "@5"])
def test_two_files_cannot_share_a_methods_name(tmp_path, budget):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "own.py").write_text("def mine(words, target, samples=2): ...")
    methods = [f"{tmp_path}/a/own.py:mine", f"{tmp_path}/b/own.py:mine{budget}"]
    with pytest.raises(InputError, match="two different methods are called mine"):
        choose_methods(read_settings(None, {"methods": methods}))
