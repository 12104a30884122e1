import io
import os
import random
import re
import sqlite3
import subprocess
import sys
import typing
from collections import defaultdict, deque
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.tree import DecisionTreeRegressor

from gecobench.errors import InputError
from gecobench.methods.registry import find_method
from gecobench.study.keys import method_key
from gecobench.users_code import is_users_file, patches_by
from tests.tiny import FAMILIES, LONG, SHORT, answers, classifier, scores


def key(wanted):
    return method_key(find_method(wanted), 0)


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
import functools
import numpy as np
import neighbour

SCALE = 2
TABLE = np.arange(5000)
KINDS = {"a", "b", "c"}

class Tool:
    def size(self):
        return 3

@functools.cache
def helper(word):
    return len(word) + Tool().size()

def mine(words, target, power=1):
    return [helper(w) * SCALE + TABLE[0] + neighbour.ONE + (w in KINDS) for w in words]

def other(words, target):
    return [7 for _ in words]
"""


@pytest.fixture
def method_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "neighbour.py").write_text("ONE = 1")
    (tmp_path / "own.py").write_text(SOURCE)
    yield tmp_path / "own.py"
    sys.modules.pop("neighbour", None)


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("own.py", "* SCALE", "/ SCALE", True),
        ("own.py", "SCALE = 2", "SCALE = 3", True),
        ("own.py", "len(word) +", "len(word) -", True),
        ("own.py", "return 3", "return 4", True),
        ("own.py", "power=1", "power=2", True),
        ("own.py", "np.arange(5000)", "np.arange(5000) * (np.arange(5000) != 2500)", True),
        ("neighbour.py", "1", "2", True),
        ("own.py", "[7 for", "[8 for", False),
        ("own.py", "import neighbour", "import neighbour\n\n# A comment.\n", False),
    ],
)
def test_an_edit_makes_a_method_stale_only_if_it_uses_what_changed(
    method_file, file, old, new, stale
):
    before = key(f"{method_file}:mine")
    edited = method_file.with_name(file)
    edited.write_text(edited.read_text().replace(old, new))
    assert (key(f"{method_file}:mine") != before) == stale


def test_a_key_is_the_same_in_another_process(method_file):
    name = f"{method_file}:mine"
    code = f"""
from gecobench.methods.registry import find_method
from gecobench.study.keys import method_key
print(method_key(find_method({name!r}), 0))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == key(name)


def test_an_objects_inherited_slots_count():
    @dataclass(slots=True)
    class Scaled:
        factor: float
        measure: typing.Callable = len

    @dataclass(slots=True)
    class Lengths(Scaled):
        def __call__(self, words, target):
            return [self.factor * self.measure(word) for word in words]

    first, again, other = (key(Lengths(factor)) for factor in (1, 1, 2))
    assert first == again != other


def test_a_package_installed_beside_a_method_is_not_the_users_code(tmp_path):
    (tmp_path / "library-1.0.dist-info").mkdir()
    (tmp_path / "library-1.0.dist-info/RECORD").write_text("library.py,,\n")
    for name in ("library.py", "own.py"):
        (tmp_path / name).touch()
    assert not is_users_file(str(tmp_path / "library.py"))
    assert is_users_file(str(tmp_path / "own.py"))


def middle(value):
    """Data whose repr would hide this value."""
    return [0] * 2000 + [value] + [0] * 2000


HOLDERS = {
    "a series' index": lambda x: pd.Series([1.0], [x]),
    "a frame's columns": lambda x: pd.DataFrame([[1.0]], columns=[x]),
    "a sparse matrix": lambda x: scipy.sparse.csr_array([middle(x)]),
    "a sparse tensor": lambda x: torch.tensor([x]).to_sparse(),
    "a masked array's mask": lambda x: np.ma.masked_equal([1, 2], x),
    "a dict's bound method": lambda x: {"she": x}.get,
    "a default": lambda x: defaultdict(lambda: x),
    "a long pattern": lambda x: re.compile("".join(map(str, middle(x)))),
    "a generator's state": np.random.default_rng,
    "Python's generator": random.Random,
    "a deque": lambda x: deque(middle(x)),
    "a buffer": lambda x: io.StringIO(str(x)),
    "a fitted tree": lambda x: DecisionTreeRegressor(random_state=0).fit([[0]], [x]),
    "a module": lambda x: torch.nn.Embedding.from_pretrained(torch.full((1, 1), 1.0 * x)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_any_data_that_a_method_refers_to_counts(holder):
    def using(data):
        def method(words, target):
            return data

        return key(method)

    first, again, other = (using(HOLDERS[holder](x)) for x in (1, 1, 2))
    assert first != other
    assert first == again or holder == "a sparse tensor"


def test_what_cannot_be_seen_is_computed_again(capsys):
    database = sqlite3.connect(":memory:")

    def queries(words, target):
        return database.execute("select 1").fetchall()

    assert key(queries) != key(queries)
    assert (
        "queries is computed anew in every run, as it refers to a Connection"
        in capsys.readouterr().err
    )
    database.close()


def test_data_assigned_to_a_module_or_the_environment_counts(method_file, monkeypatch):
    def scaled(words, target):
        return [float(os.environ["SCALE"]) for _ in words]

    keys = set()
    for value in "12":
        monkeypatch.setenv("SCALE", value)
        keys |= {key(scaled), key(f"{method_file}:mine")}
        sys.modules["neighbour"].ONE = 5
    assert len(keys) == 4


def test_libraries_alone_make_no_patches(tiny_model):
    for family in FAMILIES:
        scores("deeplift", classifier(tiny_model(family)), SHORT)
    assert patches_by(None) == {}


def test_closures_and_partials_count():
    def made(factor):
        def method(words, target):
            return [factor] * len(words)

        return method

    def general(words, target, table=()):
        return table

    assert key(made(1)) == key(made(1)) != key(made(2))
    assert len({key(partial(general, table=[x])) for x in (1, 2)}) == 2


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
