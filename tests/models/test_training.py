import copy
import re
from contextlib import nullcontext

import pytest
import torch
from torch.nn import functional
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

from gecobench.data.dataset import hold_out
from gecobench.errors import InputError
from gecobench.models import training
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import find_pretrained, locate
from gecobench.models.regimes import FineTuned, OneLayer
from gecobench.models.training import train
from gecobench.study.presets import regime_defaults
from tests.tiny import FAMILIES, classifier, toy_rows

ROWS = toy_rows(range(30))

# Each family's own names for the head, the embedding tables, their norm and the top layer.
NAMES = {
    "bert": (
        "classifier",
        r"bert\.embeddings\.\w+_embeddings",
        "bert.embeddings.LayerNorm",
        "layer.1",
    ),
    "distilbert": (
        "(pre_)?classifier",
        r"\w+\.embeddings\.\w+_embeddings",
        r"\w+.embeddings.LayerNorm",
        "layer.1",
    ),
    "roberta": (
        "classifier",
        r"\w+\.embeddings\.\w+_embeddings",
        r"\w+.embeddings.LayerNorm",
        "layer.1",
    ),
    "modernbert": (
        "classifier|head",
        "model.embeddings.tok_embeddings",
        "model.embeddings.norm",
        "layers.1",
    ),
    "gpt2": ("score", "transformer.w[tp]e", "no norm", "h.1"),
}


def weights(model):
    return {name: weight.detach().clone() for name, weight in model.network.named_parameters()}


def differing(before, after):
    return {name for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize("name", ["c", "ce", "cef", "cefaf", "top"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_regime_changes_exactly_the_weights_it_names(tiny_model, family, name):
    folder = tiny_model(family)
    head, tables, norm, top = NAMES[family]
    expected = {
        "c": head,
        "ce": f"{head}|{tables}",
        "cef": f"{head}|{tables}|{norm}",
        "cefaf": "",
        "top": rf"{tables}|{norm}|.*\.{top}\.",
    }[name]
    settings = {"train": ["embeddings", "layers[-1:]"], "learning_rate": 1e-2}
    if name != "top":
        settings = regime_defaults(name, "quick", find_pretrained(str(folder)))
    regime = FineTuned(**settings | {"epochs": 1})
    model = classifier(folder, regime, 2, frozen=False)
    pretrained, initial = weights(classifier(folder, classes=2)), weights(model)
    train(model, regime, ROWS, seed=0)

    named = {weight for weight in initial if re.match(expected, weight)}
    assert differing(initial, weights(model)) == named
    assert {n for n, w in model.network.named_parameters() if w.requires_grad} == named
    fresh = {weight for weight in initial if name == "ce" and re.match(tables, weight)}
    assert differing(pretrained, initial) == fresh


def test_new_embeddings_are_xavier_uniform(tiny_model):
    regime = FineTuned(train=["all"], reinitialise=["embedding-tables"], learning_rate=1, epochs=1)
    table = classifier(tiny_model(), regime).network.get_input_embeddings().weight.detach()
    reference = torch.nn.init.xavier_uniform_(torch.empty(table.shape))
    assert float(table.abs().max()) == pytest.approx(float(reference.abs().max()), rel=0.02)
    assert float(table.std()) == pytest.approx(float(reference.std()), rel=0.05)


@pytest.mark.parametrize("roles", [["head"], ["head", "embeddings"]])
def test_training_equals_a_plain_loop_over_the_librarys_model(tiny_model, roles):
    """Frozen features, packing, split batches and a table of the occurring rows change nothing."""
    regime = FineTuned(train=roles, learning_rate=1e-3, epochs=3, batch_size=1000, warmup=0)
    model = classifier(tiny_model(), regime, 2, frozen=False)
    model.token_budget = 100
    network = copy.deepcopy(model.network)
    rows = hold_out(ROWS, 0.2, seed=0)[0]
    batch = model.encode([row.words for row in rows], [row.target for row in rows])
    state = train(model, regime, ROWS, seed=0)

    optimiser = torch.optim.Adam([w for w in network.parameters() if w.requires_grad], 1e-3)
    schedule = get_linear_schedule_with_warmup(optimiser, 0, 3)
    for _ in range(state.best_epoch):
        optimiser.zero_grad()
        logits = network(batch.input_ids, batch.attention_mask).logits
        functional.cross_entropy(logits, batch.targets).backward()
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(weights(model), dict(network.named_parameters()), atol=2e-5, rtol=0)


@pytest.mark.parametrize("whole_groups", [False, True])
def test_whole_groups_keeps_a_sentences_variants_in_one_batch(
    tiny_model, whole_groups, monkeypatch
):
    regime = FineTuned(
        train=["head"], learning_rate=1e-2, epochs=1, batch_size=4, whole_groups=whole_groups
    )
    model, batches = classifier(tiny_model(), regime, 2, frozen=False), []
    monkeypatch.setattr(training._Trainer, "_backpropagate", lambda _, b: batches.append(b) or 0)
    train(model, regime, ROWS, seed=0)
    group_of = {model.encoding.ids(row.words): row.sentence_idx for row in ROWS}
    groups = [{group_of[ids] for ids, *_ in batch} for batch in batches]
    assert len(groups) == 12
    assert all(len(own) == 2 for own in groups) == whole_groups


def test_training_groups_limits_what_is_trained_on_and_not_what_validates(tiny_model, monkeypatch):
    def seen(**limit):
        regime = FineTuned(train=["head"], learning_rate=1e-2, epochs=1, batch_size=4, **limit)
        model, trained, validated = classifier(tiny_model(), regime, 2, frozen=False), [], []

        def validate(trainer):
            validated.extend(ids for ids, *_ in trainer.validation)
            return 1.0, 0.5

        monkeypatch.setattr(
            training._Trainer, "_backpropagate", lambda _, b: trained.extend(b) or 0
        )
        monkeypatch.setattr(training._Trainer, "_validate", validate)
        train(model, regime, ROWS, seed=0)
        group_of = {model.encoding.ids(row.words): row.sentence_idx for row in ROWS}
        return [group_of[ids] for ids, *_ in trained], validated

    (few, held), (every, usually_held) = seen(training_groups=5), seen()
    assert (len(few), len(set(few)), len(every)) == (10, 5, 48)
    assert set(few) < set(every)
    assert held == usually_held


def test_dropout_also_acts_in_frozen_layers(tiny_model):
    """The head has no dropout of its own here, so only the layers below can make a difference."""
    folder, losses = tiny_model(classifier_dropout=0.0), []
    for dropout in (False, True):
        regime = FineTuned(
            train=["head"], learning_rate=1e-2, epochs=3, batch_size=1000, dropout=dropout
        )
        model = classifier(folder, regime, 2, frozen=False)
        losses.append(train(model, regime, ROWS, seed=0).history[0].train_loss)
    assert abs(losses[0] - losses[1]) > 1e-4


def test_only_the_rows_that_occur_are_kept(tiny_model, monkeypatch):
    regime = FineTuned(train=["embedding-tables"], learning_rate=1e-2, epochs=2)
    small, whole = (classifier(tiny_model(), regime, 2, frozen=False) for _ in range(2))
    kept = train(small, regime, ROWS, seed=0).best
    monkeypatch.setattr(training, "_occurring_rows", lambda *_: nullcontext({}))
    train(whole, regime, ROWS, seed=0)
    torch.testing.assert_close(weights(small), weights(whole), atol=1e-6, rtol=0)
    words = {word for row in ROWS for word in row.words}
    assert len(kept["network.bert.embeddings.word_embeddings.weight"]) == len(words) + 3


def test_the_best_epoch_is_kept_and_patience_stops_training(tiny_model):
    regime = OneLayer(learning_rate=0.3, epochs=50, patience=2, width=8, batch_size=4, warmup=0)
    noise = [row for row in ROWS if row.target == row.sentence_idx % 2]
    noise = [
        type(row)(row.words, row.mask, i % 3 % 2, row.sentence_idx) for i, row in enumerate(noise)
    ]
    model = classifier(tiny_model(), regime, 2, frozen=False)
    state = train(model, regime, noise, seed=0)
    assert len(state.history) == state.best_epoch + 2

    held = hold_out(noise, 0.2, seed=0)[1]
    logits = model.logits_of_ids([model.encoding.ids(row.words) for row in held])
    loss = functional.cross_entropy(logits, torch.tensor([row.target for row in held]))
    assert loss == pytest.approx(min(epoch.validation_loss for epoch in state.history), rel=1e-4)


@pytest.mark.parametrize("roles", [["head"], ["all"]])
def test_resuming_after_an_epoch_gives_the_same_weights(tiny_model, roles):
    regime = FineTuned(train=roles, learning_rate=1e-2, epochs=3, batch_size=8, dropout=True)
    first, second = (classifier(tiny_model(), regime, 2, frozen=False) for _ in range(2))
    states = []
    whole = train(first, regime, ROWS, 0, after_epoch=lambda s: states.append(copy.deepcopy(s)))
    resumed = train(second, regime, ROWS[::-1], 0, resume=states[0])
    assert resumed.history[-1].validation_loss == whole.history[-1].validation_loss
    assert not differing(weights(first), weights(second))


def test_a_role_beyond_the_models_layers_is_refused(tiny_model):
    with pytest.raises(InputError, match="2 layers"):
        classifier(tiny_model(), FineTuned(train=["layers[-3:]"], learning_rate=1, epochs=1))


@pytest.mark.parametrize("learning_rate", [3e-3, 3e-1])
def test_a_goal_is_met_and_not_overshot_by_a_long_step(tiny_model, learning_rate):
    rows = toy_rows(range(250))
    regime = OneLayer(learning_rate=learning_rate, epochs=50, width=8, batch_size=64, warmup=0)
    model = classifier(tiny_model(), regime, 2, frozen=False)
    train(model, regime, rows, seed=0, goal=0.7)
    held = hold_out(rows, 0.2, seed=0)[1]
    right = model.predict([row.words for row in held]).argmax(1) == [row.target for row in held]
    assert 0.7 <= right.mean() <= 0.73


def test_a_fine_tuned_head_keeps_its_classes_in_the_datasets_order(tiny_model, tmp_path):
    labels = {"id2label": {0: "Male", 1: "Female"}}
    AutoModelForSequenceClassification.from_pretrained(tiny_model(), **labels).save_pretrained(
        tmp_path
    )
    AutoTokenizer.from_pretrained(tiny_model()).save_pretrained(tmp_path)
    regime = FineTuned(train=("all",), learning_rate=1, epochs=1)
    ours, theirs = (
        create_classifier(find_pretrained(locate(str(tmp_path))), regime, classes, 0).predict(
            [["she"]]
        )
        for classes in (("female", "male"), ("male", "female"))
    )
    assert ours == pytest.approx(theirs[:, ::-1])
    assert ours != pytest.approx(theirs, abs=1e-4)
