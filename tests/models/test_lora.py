import copy

import peft
import pytest
import torch

from gecobench.models.regimes import Lora
from gecobench.models.training import train
from gecobench.models.weights import copy_of, merge_adapters, trainable
from tests.tiny import FAMILIES, LONG, SHORT, classifier, toy_rows

LORA = Lora(learning_rate=3e-2, epochs=1, batch_size=8)
EVERYWHERE = ["query", "key", "value", "attention-output", "feed-forward"]


def adapted(model):
    names = (name.partition(".lora_A")[0] for name in trainable(model) if "lora_A" in name)
    return {name.rpartition(".")[2] for name in names}


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("bert", {"query", "value"}),
        ("distilbert", {"q_lin", "v_lin"}),
        ("modernbert", {"Wqkv"}),
        ("gpt2", {"c_attn"}),
    ],
)
def test_queries_and_values_are_found_by_role(tiny_model, family, names):
    assert adapted(classifier(tiny_model(family), LORA, frozen=False)) == names


@pytest.mark.parametrize("family", FAMILIES)
def test_both_paths_equal_pefts_model_before_and_after_merging(tiny_model, family):
    regime = LORA.model_copy(update={"targets": EVERYWHERE})
    model = classifier(tiny_model(family), regime, frozen=False)
    plain = classifier(tiny_model(family)).network
    names = [name for name, _ in plain.named_parameters()]
    state = train(model, regime, toy_rows(range(12)), seed=0)
    assert all(weight.any() for name, weight in state.best.items() if "lora_B" in name)
    assert not any("embed" in name or "base_layer" in name for name in state.best)

    theirs = peft.get_peft_model(plain, copy.deepcopy(model.network.peft_config["default"]))
    stored = {name.removeprefix("network."): weight for name, weight in state.best.items()}
    assert not theirs.base_model.model.load_state_dict(stored, strict=False).unexpected_keys
    batch = model.encode([SHORT, LONG])
    expected = theirs(input_ids=batch.input_ids, attention_mask=batch.attention_mask).logits
    for _ in ("through the adapters", "merged"):
        inputs = model.embed(batch.input_ids), batch.attention_mask
        for logits in (model(*inputs), model.fast_forward(*inputs)):
            torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)
        merge_adapters(model)
    assert [name for name, _ in model.network.named_parameters()] == names


def test_the_first_weights_come_from_the_seed_alone(tiny_model):
    first = copy_of(classifier(tiny_model(), LORA, frozen=False))
    more = LORA.model_copy(update={"targets": EVERYWHERE})
    second = copy_of(classifier(tiny_model(), more, frozen=False))
    assert all(torch.equal(weight, second[name]) for name, weight in first.items())
