"""Ordinary torch classifiers give their own logits and gradients, or are refused with the cause."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pack_padded_sequence

import gecobench
from gecobench.errors import InputError, UnsupportedError
from gecobench.models.checks import refusing
from gecobench.models.devices import place
from gecobench.models.loading import create_classifier
from gecobench.models.regimes import AsIs
from gecobench.store import Store
from gecobench.study.choices import find_model
from tests.architectures import save
from tests.tiny import answers

SENTENCES = [("she", "hums", "an", "air"), ("he", "hums", "an", "air", "softly")]
IDS = {"she": 5, "he": 6, "hums": 7, "an": 8, "air": 9, "softly": 10}


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.second = nn.Embedding(11, 4), nn.Embedding(11, 4)
        self.lstm, self.window, self.head = nn.LSTM(4, 4), nn.Conv1d(4, 4, 3), nn.Linear(4, 2)


def tokens_first(own, ids):
    return own.head(own.lstm(own.table(ids.T))[1][0]).squeeze()


def packed(own, ids):
    words = pack_padded_sequence(ids.flip(1), (ids != 0).sum(1), batch_first=True)
    return own.head(own.lstm(words._replace(data=own.table(words.data)))[1][0][-1])


def convolution(own, ids):
    return own.head(own.window(own.table(ids).mT).tanh().amax(2))


def framed(own, ids):
    return convolution(own, pad(pad(ids, (1, 0), value=1), (0, 2)))


def loaded(forward, network=None, **changes):
    network = network or Parts()
    table = getattr(network, "table", None) or network.get_input_embeddings()
    settings = {"token_ids": IDS.__getitem__, "labels": ["a", "b"], "forward": forward} | changes
    own = gecobench.TorchModel(network, embedding=table, **settings)
    with refusing("it"):
        model = create_classifier(find_model(own, Store.open()), AsIs(), "ab", 0)
        model.check(SENTENCES)
    return place(model, torch.device("cpu"))


@pytest.mark.parametrize("forward", [tokens_first, packed, convolution, framed])
def test_each_word_gets_the_gradient_of_its_own_embedding(forward):
    found = answers("input-x-gradient", loaded(forward), SENTENCES)
    for words, answer in zip(SENTENCES, found, strict=True):
        network, ids = Parts(), [IDS[word] for word in words]
        forward(network, torch.tensor([ids])).flatten()[0].backward()
        table = network.table.weight
        expected = (table * table.grad)[ids].sum(1).abs().detach()
        np.testing.assert_allclose(answer.scores, expected, atol=1e-6)


def test_a_network_of_transformers_runs_with_its_owners_pooling(tmp_path):
    def mean_pooled(own, ids):
        ids = pad(pad(ids, (1, 0), value=0), (0, 1), value=2)
        return own.classifier(own.bert(ids).last_hidden_state.mean(1))

    network = save("bert", tmp_path)
    expected = mean_pooled(network, torch.tensor([[5, 7]])).softmax(1).detach()
    found = loaded(mean_pooled, network, pad_id=1).predict([["she", "hums"]])
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_only_a_method_that_deletes_words_is_stopped_by_a_wide_kernel():
    with pytest.raises(UnsupportedError, match=r"needs 3 tokens or more.*pads"):
        answers("lime", loaded(convolution), SENTENCES, samples=20)


@pytest.mark.parametrize(
    ("forward", "changes", "reason"),
    [
        (lambda own, ids: framed(own, ids) + ids[:, :1], {}, "reads the ids elsewhere"),
        (lambda own, ids: framed(own, ids) + own.second(ids)[:, 0, :2], {}, "second embedding"),
        (lambda own, ids: framed(own, ids).softmax(1), {}, "not logits"),
        (lambda own, ids: framed(own, ids)[:, :1], {}, "must give 2 logits.*one logit z"),
        (lambda own, ids: tokens_first(own, ids.T), {}, "transpose the ids"),
        (lambda own, ids: convolution(own, ids[:, 2:]), {}, "sentence of 4 tokens.*pads"),
        (lambda own, ids, lengths: 0, {}, "adds other arguments.*lengths"),
        (framed, {"token_ids": {"she": 2}.get}, "no ids for the word 'hums'"),
    ],
)
def test_a_network_that_would_be_misread_is_refused(forward, changes, reason):
    with pytest.raises(InputError, match=reason):
        loaded(forward, **changes)
