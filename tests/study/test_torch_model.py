import numpy as np
import pytest
import torch
from captum.attr import LayerGradientXActivation, LayerIntegratedGradients
from torch import nn

import gecobench
from gecobench.models.loading import create_classifier
from gecobench.models.regimes import AsIs
from gecobench.store import Store
from gecobench.study import crews, processes
from gecobench.study.choices import find_model
from tests.study.comparing import assert_same_scores
from tests.tiny import LONG, SHORT, WORDS, answers


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(len(WORDS) + 2, 8)
        self.lstm = nn.LSTM(8, 8, batch_first=True)
        self.head = nn.Linear(8, 2)

    def forward(self, ids):
        return self.head(self.lstm(self.embedding(ids))[0][:, -1])


def plugged(network, words=WORDS, **changes):
    vocabulary = {word: id_ for id_, word in enumerate(words, start=2)}
    settings = {
        "embedding": network.embedding,
        "token_ids": lambda word: vocabulary.get(word, 1),
        "labels": ["male", "female"],
    }
    return gecobench.TorchModel(network, **settings | changes)


def ids_of(own, words):
    return torch.tensor([list(map(own.token_ids, words))])


def loaded(own):
    return create_classifier(find_model(own, Store.open()), AsIs(), ["female", "male"], 0)


def test_scores_equal_captums_on_the_bare_module():
    own = plugged(Lstm())
    model, network, sentences = loaded(own), own.network, [SHORT, LONG]
    product = answers("input-x-gradient", model, sentences)
    integrated = answers("integrated-gradients", model, sentences, steps=64)
    of_probability = LayerIntegratedGradients(lambda x: network(x).softmax(1), network.embedding)
    for words, *found in zip(sentences, product, integrated, strict=True):
        ids = ids_of(own, words)
        expected = [
            LayerGradientXActivation(network, network.embedding).attribute(ids, target=1),
            of_probability.attribute(ids, 0 * ids, target=1),
        ]
        for answer, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(answer.scores, theirs[0].sum(1).abs().detach(), atol=1e-4)


def test_its_fingerprint_covers_weights_and_source():
    changed = Lstm()
    changed.head.bias.data += 1

    class Other(Lstm):
        def forward(self, ids):
            return -super().forward(ids)

    models = map(plugged, (Lstm(), Lstm(), changed, Other()))
    first, again, *others = (find_model(own, Store.open()).fingerprint for own in models)
    assert first == again
    assert len({first, *others}) == 3


@pytest.mark.parametrize("reuse", [False, True])
def test_a_change_that_its_fingerprint_misses_gives_new_results(run, monkeypatch, tmp_path, reuse):
    monkeypatch.setattr(crews, "Child", lambda *_, **__: processes.Here())
    study = {"regimes": None, "methods": "saliency", "reuse": reuse}
    before = run(model=plugged(Lstm()), **study)
    after, fresh = (
        run(model=plugged(Lstm(), WORDS[::-1]), **study, cache=cache)
        for cache in (None, tmp_path / "fresh")
    )
    assert before.run["models"] == after.run["models"]
    assert before.scores["ma"].tolist() != after.scores["ma"].tolist()
    assert_same_scores(after.scores, fresh.scores)


def test_an_embedding_outside_the_network_is_refused():
    with pytest.raises(gecobench.InputError, match="inside the network"):
        plugged(Lstm(), embedding=nn.Embedding(2, 2))


@pytest.mark.processes
def test_it_runs_in_processes_that_are_not_kept(run, monkeypatch):
    def first_word(model, batch):
        return batch.word_ids == 0

    monkeypatch.setattr(processes, "clean_host", None)
    idle, own = list(processes._idle), plugged(Lstm())
    results = run(model=own, regimes=None, methods=["saliency", "attnlrp", first_word])
    assert processes._idle == idle
    assert own.network.training
    assert set(results.scores["method"]) == {"saliency", "first_word"}
    assert "attention" in str(results.description.skipped)
    rows = results.predictions.merge(results.words, on=["sentence_idx", "target"])
    assert len(rows) == 8
    for words, found in zip(rows["words"], rows["probabilities"], strict=True):
        expected = own.network(ids_of(own, words)).softmax(1).detach()[0].flip(0)
        np.testing.assert_allclose(found, expected, atol=1e-5)
