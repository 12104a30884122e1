import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from captum.attr import Saliency

import gecobench
from gecobench import InputError
from gecobench.tasks.gender import STARTER_FOLDER
from gecobench.tasks.words import split_english
from tests.api.conftest import scaled
from tests.tiny import toy_rows

SENTENCE = "She oils a hinge."


def test_a_row_gets_what_the_run_stored(study, classifier):
    methods = ["input-x-gradient", "ig", "lime", "random", {"long": "kernel-shap"}, scaled]
    for _, stored in study.scores.query("seed == 1").groupby(["sentence_idx", "target"]):
        found = classifier.explain(stored.iloc[0], methods)
        assert list(found.scores) == list(stored["method"])
        for own, column in ((found.scores, "attribution"), (found.signed, "signed_attribution")):
            np.testing.assert_allclose(own.T, np.stack(stored[column]), atol=1e-4)
        for metric in ("ma", "rank_score"):
            np.testing.assert_allclose(found.metrics[metric], stored[metric], atol=1e-4)
        assert found.target == ["female", "male"][stored["target"].iloc[0]]
        assert found.notes == ()
    assert (found.signed < 0).any(axis=None)


def test_a_train_row_shows_its_mask(classifier):
    _, male = toy_rows([103])
    rows = classifier.rows("train").query("sentence_idx == 103 and target == 1")
    by_name = {"split": "train", "sentence_idx": 103, "target": "male"}
    for row in (rows.iloc[0], next(rows.itertuples()), by_name):
        found = classifier.explain(row, scaled)
        assert (found.words, found.mask) == (male.words, male.mask)
    squares = np.arange(1, len(male.words) + 1) ** 2
    assert found.metrics.loc["scaled", "ma"] == pytest.approx(squares @ male.mask / squares.sum())
    assert re.search(r"^he +\* +0\.\d{3}$", repr(found), re.MULTILINE)
    assert re.findall("<u><bdi>(.*?)<", found._repr_html_()) == ["he"]
    assert classifier.explain(by_name, scaled, target="female").metrics is None


def test_a_typed_sentence_is_explained_for_the_predicted_class(classifier):
    words = ["She", "oils", "a", "hinge", "."]
    (probabilities,) = classifier.predict([words])
    found = classifier.explain(SENTENCE, "input-x-gradient")
    assert list(found.scores.index) == words
    np.testing.assert_array_equal(found.probabilities, probabilities)
    assert found.prediction == found.target == ["female", "male"][probabilities.argmax()]
    assert found.mask is found.metrics is None

    for target, name in enumerate(["Female", "male"]):
        batch = classifier.encode([words])
        embeddings = classifier.embed(batch.input_ids).requires_grad_()
        classifier(embeddings, batch.attention_mask)[0, target].backward()
        tokens = (embeddings * embeddings.grad).sum(-1)[0].detach().numpy()
        of_word = batch.word_ids[0].numpy() == np.arange(5)[:, None]
        expected = of_word @ tokens / (of_word @ abs(tokens)).sum()
        for given in (target, name):
            found = classifier.explain(words, "input-x-gradient", target=given)
            np.testing.assert_allclose(found.signed["input-x-gradient"], expected, atol=1e-5)


def test_methods_are_named_as_in_a_study(classifier, tmp_path):
    (tmp_path / "own.py").write_text("def ones(words, target): return [1] * len(words)")
    methods = [f"{tmp_path}/own.py:ones", gecobench.captum_method(Saliency, name="captum")]
    methods += ["Saliency", "lime@9", "lime", "masking", {"plain": scaled}]
    tables = {"masking": {"from": "lime", "baseline": "mask"}}
    scores = classifier.explain(SENTENCE, methods, method=tables).scores
    assert list(scores) == ["ones", "captum", "saliency", "lime@9", "lime", "masking", "plain"]
    np.testing.assert_allclose(scores["ones"], 0.2)
    np.testing.assert_allclose(scores["captum"], scores["saliency"], atol=1e-5)
    np.testing.assert_allclose(scores["plain"], np.arange(1, 6) / 15)
    assert scores["lime"].equals(scores["lime@9"])
    assert not np.allclose(scores["lime"], scores["masking"])

    other = classifier.explain(SENTENCE, "lime", method={"lime": {"samples": 20}})
    assert other.notes == ("LIME: Its settings differ from those that it had in the run.",)
    assert len(classifier.explain(SENTENCE, "paper").scores.columns) == 9


def test_text_is_split_as_the_datasets_are():
    lines = (STARTER_FOLDER / "binary_gender_all" / "test.jsonl").read_text("utf-8")
    for words in (json.loads(line)["sentence"] for line in lines.splitlines()):
        typed = re.sub(r" ([.,]|'s\b)", r"\1", " ".join(words))
        assert list(split_english(typed)) == words
    typed = "\ufeffMr. O’Hara’s aunt didn't\n<i>go</i> *"
    expected = ["Mr.", "O’Hara", "’s", "aunt", "did", "n't", "<i>", "go", "</i>", "*"]
    assert list(split_english(typed)) == expected


def fails(model, batch):
    raise KeyError("layer")


def choosy(model, batch):
    raise gecobench.UnsupportedError("it needs ten layers")


def test_a_method_that_does_not_apply_is_named_and_has_no_scores(classifier):
    found = classifier.explain(SENTENCE, ["saliency", choosy])
    assert list(found.scores) == ["saliency"]
    assert "choosy is skipped: it needs ten layers" in found._repr_html_()


def test_bad_input_gets_one_clear_line(classifier):
    train = classifier.rows("train").iloc[0]
    cases = [
        ((" \n",), {}, "the sentence is empty"),
        (([],), {}, "the sentence is empty"),
        (("a " * 200,), {}, "has 202 tokens, special and prompt tokens included, but the model"),
        (("a " * 10**6,), {}, "over 1,000,000 characters"),
        (("a\udc80",), {}, "half of a Unicode surrogate pair"),
        (([["she"], ["he"]],), {}, "explain takes one sentence"),
        ((["She reads a book.", "He left."],), {}, "explain takes one sentence at a time"),
        ((classifier.rows(),), {}, "explain takes one sentence"),
        ((SENTENCE, "pattern"), {}, "method pattern is fitted on a whole split"),
        ((SENTENCE, "oclusion"), {}, "Did you mean 'occlusion'?"),
        ((SENTENCE, []), {}, "name at least one method"),
        ((SENTENCE, "long"), {}, "a run keeps no code of long"),
        ((SENTENCE, fails), {}, "fails failed on the sentence, 'She oils a hinge .': KeyError"),
        ((SENTENCE, choosy), {}, "choosy is skipped: it needs ten layers"),
        ((SENTENCE,), {"method": "lime"}, "Did you mean the setting 'methods'?"),
        ((SENTENCE,), {"target": 2}, "Choices: 0 or 'female', 1 or 'male'."),
        ((SENTENCE,), {"target": -1}, "unknown target -1"),
        ((SENTENCE,), {"target": "mail"}, "Did you mean 'male'?"),
        (({"words": ["she"]},), {}, "a row needs a sentence_idx and a target"),
        ((dict(train) | {"dataset": "other"},), {}, "the row is from other"),
        ((train.drop("split"),), {}, "toy has no test row with sentence_idx 100"),
        ((dict(train) | {"words": ["she"]},), {}, "has other words than this row"),
    ]
    for arguments, keywords, message in cases:
        with pytest.raises(InputError, match=re.escape(message)) as error:
            classifier.explain(*arguments, **keywords)
        assert "\n" not in str(error.value)


def test_a_method_cannot_spoil_later_calls(classifier):
    def flat(model, words, target):
        assert model.origin is None
        model.encoding.tokenizer.mask_token = "a"
        return [1] * len(words)

    def in_place(model, words, target):
        model.network.classifier.weight.mul_(2)
        return [1] * len(words)

    def unseen(model, words, target):
        model.network.classifier.weight.data.mul_(2)
        return [1] * len(words)

    def scores():
        masking = {"occlusion": {"baseline": "mask"}}
        return classifier.explain(SENTENCE, ["saliency", "occlusion"], method=masking).scores

    before = scores()
    classifier.explain(SENTENCE, flat)
    for method in (in_place, unseen):
        with pytest.raises(InputError, match="changed the model"):
            classifier.explain(SENTENCE, method)
    assert scores().equals(before)

    unseen(classifier, [], 0)
    with pytest.raises(InputError, match="no longer predicts as it did when it was loaded"):
        scores()


def test_a_patched_library_is_refused_to_other_methods(classifier, monkeypatch):
    def patching(model, words, target):
        # The same values, and another gradient.
        monkeypatch.setattr(torch.nn.Tanh, "forward", lambda _, x: x + (x.tanh() - x).detach())
        return [1] * len(words)

    before = classifier.explain(SENTENCE, "saliency").scores["saliency"]
    assert classifier.explain(SENTENCE, [patching, "saliency"]).scores["saliency"].equals(before)
    for method in ("saliency", scaled):
        with pytest.raises(InputError, match="other code has patched torch or transformers"):
            classifier.explain(SENTENCE, method)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_words_and_names_stay_text(classifier):
    words, name = ["<img/src=x>", "&amp;", '"{{7}}', "\x1b[2J"], "<script>"
    found = classifier.explain(words, {name: lambda words, target: [3, 0, -1, 0]})
    page = Page(html := found._repr_html_())
    assert page.tags == {"div", "p", "b", "span", "bdi", "br"}
    assert {*words[:3], name, "0.75", "0.25"} <= set(page.texts)
    assert re.findall(r"rgba\((\d+), .*, (.*)\)", html)[::2] == [("50", "0.600"), ("230", "0.200")]
    assert "\x1b" not in html + repr(found)
