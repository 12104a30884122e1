import copy

import peft
import pytest
import torch
import transformers

from gecobench.errors import InputError
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import AsIs
from gecobench.store import Store
from gecobench.study.sources import find_model
from tests.tiny import SHORT


def objects(folder, labels=2):
    torch.manual_seed(0)
    auto = transformers.AutoModelForSequenceClassification
    network = auto.from_pretrained(folder, num_labels=labels)
    return network, transformers.AutoTokenizer.from_pretrained(folder)


def adapted(network, **settings):
    conv = network.config.model_type == "gpt2"
    settings = {"task_type": "SEQ_CLS", "fan_in_fan_out": conv} | settings
    return peft.get_peft_model(network, peft.LoraConfig(init_lora_weights=False, **settings))


def find(source):
    return find_model(source, Store.open())


def assert_agrees(pretrained, network, tokenizer, classes=("a", "b")):
    model = create_classifier(pretrained, AsIs(), classes, 0)
    ids = tokenizer(" ".join(SHORT), return_tensors="pt").input_ids
    expected = network.eval()(input_ids=ids).logits.detach()
    found = model.logits_of_ids([model.encoding.ids(SHORT)])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["roberta", "gpt2"])
def test_an_adapter_gives_pefts_outputs_from_a_folder_or_memory(tiny_model, tmp_path, family):
    network, tokenizer = objects(tiny_model(family), labels=3)
    network = adapted(network)
    network.save_pretrained(tmp_path / "tuned")
    first = find(tmp_path / "tuned")
    assert first.name == "tuned"
    assert find(tmp_path / "tuned") == first
    for pretrained in (first, find((network, tokenizer))):
        assert_agrees(pretrained, network, tokenizer, "abc")

    next(x for name, x in network.named_parameters() if "lora_B" in name).data += 1
    network.save_pretrained(tmp_path / "tuned")
    assert find(tmp_path / "tuned").fingerprint != first.fingerprint


def test_an_adapter_that_cannot_be_rebuilt_is_refused(tiny_model, tmp_path):
    adapted(objects(tiny_model())[0]).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"neither it nor its base has .*pooler"):
        find(tmp_path)
    (tmp_path / "adapter_model.safetensors").rename(tmp_path / "adapter_model.bin")
    with pytest.raises(InputError, match="pickled weights are never loaded"):
        find(tmp_path)


def test_objects_are_their_saved_folder_and_stay_untouched(tiny_model, tmp_path):
    network, tokenizer = objects(tiny_model())
    network.train().enable_input_require_grads()  # A hook of transformers' own.
    config, state = network.config.to_dict(), copy.deepcopy(network.state_dict())
    first = find((network, tokenizer))
    assert network.training
    assert network.config.to_dict() == config
    torch.testing.assert_close(network.state_dict(), state, atol=0, rtol=0)

    for each in (network, tokenizer):
        each.save_pretrained(tmp_path / "saved")
    assert first.fingerprint == find_pretrained(str(tmp_path / "saved")).fingerprint
    network.classifier.bias.data[0] += 1
    second = find((network, tokenizer))
    assert second.fingerprint != first.fingerprint
    assert_agrees(second, network, tokenizer)


class Subclass(transformers.BertForSequenceClassification):
    pass


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda n: setattr(n, "__class__", Subclass), "of your own"),
        (lambda n: n.classifier.register_forward_hook(lambda *_: None), "of your own"),
        (lambda n: setattr(n.dropout, "forward", torch.abs), "of your own"),
        (lambda n: setattr(n.bert.pooler, "activation", torch.nn.ReLU()), "does not describe"),
        (lambda n: setattr(n.bert.embeddings.LayerNorm, "eps", 1.0), "other outputs"),
    ],
)
def test_an_object_that_saving_would_change_is_refused(tiny_model, change, reason):
    network, tokenizer = objects(tiny_model())
    change(network)
    with pytest.raises(InputError, match=reason):
        find((network, tokenizer))
