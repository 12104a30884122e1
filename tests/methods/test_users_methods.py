import random
import re
import sys
from types import ModuleType

import numpy as np
import pytest
import torch

from gecobench.errors import InputError
from gecobench.methods.registry import find_method
from gecobench.users_code import is_users_file, patches_by
from tests.tiny import FAMILIES, LONG, SHORT, answers, classifier, scores


@pytest.fixture
def model(tiny_model):
    return classifier(tiny_model())


def test_every_form_gives_word_scores(model):
    def tokens(model, batch):
        return torch.stack([batch.word_ids + 3.0, -torch.ones(batch.word_ids.shape)], dim=-1)

    def words(model, words, target):
        return [-len(word) for word in words]

    def black_box(predict, words, target):
        return predict([[word] for word in words])[:, target]

    def fitted(sentences, targets):
        return [[len(sentences)] * len(words) for words in sentences]

    sentence = ["she", "Ax", " ", "reads"]
    assert scores(tokens, model, sentence).tolist() == [2, 6, 0, 5]
    assert scores(words, model, sentence).tolist() == [3, 2, 0, 5]
    assert scores(black_box, model, sentence, 2)[3] == pytest.approx(
        model.predict([["reads"]])[0, 2]
    )
    assert answers(fitted, model, [sentence, SHORT])[0].scores.tolist() == [2, 2, 0, 2]


@pytest.mark.parametrize(
    "draw", [torch.rand, np.random.random_sample, lambda shape: np.full(shape, random.random())]
)
def test_global_generators_do_not_make_a_row_depend_on_its_batch(model, draw):
    def noise(model, batch):
        return draw(tuple(batch.input_ids.shape))

    alone = scores(noise, model, SHORT)
    assert (answers(noise, model, [LONG, SHORT])[1].scores == alone).all()
    assert (answers(noise, model, [SHORT], seed=1)[0].scores != alone).all()


def wrong_shape(model, batch):
    return torch.ones(len(batch), 3)


def too_few(model, words, target):
    return [1.0]


def not_a_number(model, batch):
    return torch.where(batch.input_ids == model.encoding.single_token("garden"), torch.nan, 1.0)


def forgets_to_return(model, batch):
    pass


def raises(model, batch):
    if any("garden" in words for words in batch.words):
        raise KeyError("no gardens")
    return torch.ones(batch.input_ids.shape)


def prunes(model, batch):
    model.network.classifier.weight.zero_()
    return torch.ones(batch.input_ids.shape)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (wrong_shape, r"'she reads a letter \.': it returned shape \(1, 3\).*\(1, 7\)"),
        (too_few, r"shape \(1,\), but the sentence has 5 words"),
        (not_a_number, "'he walks the garden .*the score of 'garden' is NaN"),
        (forgets_to_return, "it returned a NoneType"),
        (raises, r"'he walks .*KeyError: 'no gardens' \(test_users_methods.py, line \d+\)"),
        (prunes, "changed the model's weights"),
    ],
)
def test_a_fault_names_the_method_and_the_sentence(model, method, message):
    with pytest.raises(InputError, match=f"method {method.__name__} failed on .*{message}"):
        answers(method, model, [SHORT, LONG])


def test_nothing_leaks_from_one_method_to_the_next(model):
    def careless(model, batch):
        model.train().requires_grad_()
        model.layers[0].intermediate.dense.register_forward_hook(lambda _, __, output: 0 * output)
        raise RuntimeError("halfway")

    before = scores("saliency", model, LONG)
    for method in ("deeplift", "attnlrp", "attention-rollout"):
        scores(method, model, LONG)
    with pytest.raises(InputError, match="halfway"):
        scores(careless, model, LONG)
    assert (scores("saliency", model, LONG) == before).all()
    hooks = [
        getattr(m, name) for m in model.modules() for name in vars(m) if name.endswith("_hooks")
    ]
    assert not any(hooks)
    assert not any(weight.requires_grad for weight in model.parameters())


SOURCE = """
SCALE = 2

def helper(word):
    return len(word)

def mine(words, target, power=1):
    return [helper(word) * SCALE for word in words]

def other(words, target):
    return [7 for _ in words]
"""


@pytest.fixture
def method_file(tmp_path):
    (tmp_path / "own.py").write_text(SOURCE)
    return tmp_path / "own.py"


def test_each_file_has_its_own_neighbours_and_hides_them_from_the_program(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "helpers", programs := ModuleType("helpers"))
    programs.__file__, search_path = str(tmp_path / "helpers.py"), sys.path.copy()

    def method(folder, value):
        (tmp_path / folder / "toolbox").mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "helpers.py").write_text(f"EARLY = {value}")
        (tmp_path / folder / "toolbox/late.py").write_text(f"LATE = {value}")
        (tmp_path / folder / "own.py").write_text(
            "from helpers import EARLY\n"
            "def own(words, target):\n    from toolbox.late import LATE\n    return [EARLY, LATE]"
        )
        return find_method(f"{tmp_path / folder / 'own.py'}:own").function

    first, second = method("first", 1), method("second", 2)
    assert [first([], 0), second([], 0), first([], 0)] == [[1, 1], [2, 2], [1, 1]]
    assert method("first", 3)([], 0) == [3, 3]
    assert (sys.modules["helpers"], sys.path) == (programs, search_path)
    assert "toolbox" not in sys.modules


def test_a_package_installed_beside_a_method_is_not_the_users_code(tmp_path):
    (tmp_path / "library-1.0.dist-info").mkdir()
    (tmp_path / "library-1.0.dist-info/RECORD").write_text("library.py,,\n")
    for name in ("library.py", "own.py"):
        (tmp_path / name).touch()
    assert not is_users_file(str(tmp_path / "library.py"))
    assert is_users_file(str(tmp_path / "own.py"))


def test_libraries_alone_make_no_patches(tiny_model):
    for family in FAMILIES:
        scores("deeplift", classifier(tiny_model(family)), SHORT)
    assert patches_by(None) == {}


def test_another_package_publishes_a_method(method_file, monkeypatch):
    info = method_file.with_name("plug-1.0.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[gecobench.methods]\nsevens = own:other\n")
    monkeypatch.syspath_prepend(method_file.parent)
    assert scores("Sevens", None, SHORT).tolist() == [7] * 5
    del sys.modules["own"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Input×Gradient", "input-x-gradient"),
        ("KERNEL SHAP", "kernel-shap"),
        ("Pattern Variant", "pattern"),
    ],
)
def test_the_papers_spellings(text, name):
    assert find_method(text).name == name


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("salency", "Did you mean 'saliency'?"),
        ("{file}:mien", "Did you mean 'mine'?"),
        ("{file}", "name the function"),
        ("{file}:SCALE", "is a int, not a function"),
        ("{file}:helper", "takes (word), but must take (model, batch) or"),
        ("{file}x.py:mine", "no such file"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(method_file, wanted, message):
    with pytest.raises(InputError, match=re.escape(message)):
        find_method(wanted.format(file=method_file))
