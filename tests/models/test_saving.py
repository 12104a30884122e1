import copy
import functools
import json

import accelerate
import peft
import pytest
import torch
import transformers

from gecobench.errors import InputError
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import find_pretrained
from gecobench.models.regimes import AsIs
from gecobench.store import Store
from gecobench.study.choices import find_model
from tests.architectures import save, word_tokenizer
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


def assert_matches(pretrained, network, tokenizer, classes=("a", "b")):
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
        assert_matches(pretrained, network, tokenizer, "abc")

    next(x for name, x in network.named_parameters() if "lora_B" in name).data += 1
    network.save_pretrained(tmp_path / "tuned")
    assert find(tmp_path / "tuned").fingerprint != first.fingerprint


def trained(network):
    for weight in network.parameters():
        weight.data += 0.2 * weight.requires_grad * torch.randn_like(weight)
    return network.eval()


@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(task_type="SEQ_CLS", bias="all"),
        peft.LoraConfig(task_type="SEQ_CLS", bias="lora_only", use_dora=True),
        peft.LoraConfig(task_type="SEQ_CLS", target_modules=["word_embeddings", "query"]),
        peft.LoraConfig(task_type="SEQ_CLS", trainable_token_indices={"word_embeddings": [5, 10]}),
        peft.IA3Config(task_type="SEQ_CLS"),
    ],
)
def test_other_kinds_of_adapter_give_pefts_outputs(tmp_path, config):
    save("bert", tmp_path / "base")
    network, tokenizer = objects(tmp_path / "base")
    network = trained(peft.get_peft_model(network, config))
    network.save_pretrained(tmp_path / "tuned")
    assert_matches(find(tmp_path / "tuned"), network, tokenizer)
    by_transformers = transformers.BertForSequenceClassification.from_pretrained(tmp_path / "tuned")
    assert_matches(find((by_transformers, tokenizer)), by_transformers, tokenizer)


@pytest.mark.parametrize("targets", [["q_proj"], ["embed_tokens"]])
def test_an_adapter_brings_its_added_tokens(tmp_path, targets):
    save("llama", tmp_path / "base", "next word", word_tokenizer(pad_token=None))
    network, tokenizer = objects(tmp_path / "base")
    tokenizer.add_special_tokens({"pad_token": "<filler>"})
    tokenizer.add_tokens(["."])
    network.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64, mean_resizing=False)
    network = trained(adapted(network, target_modules=targets))
    network.save_pretrained(tmp_path / "tuned", save_embedding_layers=True)
    with pytest.raises(InputError, match=r"tokens were added.*save its tokenizer"):
        find(tmp_path / "tuned")
    tokenizer.save_pretrained(tmp_path / "tuned")
    assert_matches(find(tmp_path / "tuned"), network, tokenizer)


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("llama", "next word", {"target_modules": ["lm_head"]}),
        ("llama", "next word", {"target_modules": ["embed_tokens"]}),
        ("llama", "next word", {"modules_to_save": ["lm_head"]}),
        ("llama", "next word", {"modules_to_save": ["embed_tokens"]}),
        ("llama", "next word", {"trainable_token_indices": [5, 10]}),
        ("bert", "masked word", {"target_modules": ["word_embeddings"]}),
    ],
)
def test_an_adapter_on_tied_weights_gives_pefts_outputs(tmp_path, family, head, settings):
    kind = type(save(family, tmp_path / "base", head, tie_word_embeddings=True))
    network = trained(adapted(kind.from_pretrained(tmp_path / "base"), task_type=None, **settings))
    network.save_pretrained(tmp_path / "tuned")
    merged, ids = kind.from_pretrained(find(tmp_path / "tuned").folder), torch.tensor([[0, 5, 10]])
    torch.testing.assert_close(merged(ids).logits, network(ids).logits, atol=1e-4, rtol=1e-4)


def test_virtual_tokens_are_refused_by_name(tmp_path):
    save("bert", tmp_path / "base")
    network, tokenizer = objects(tmp_path / "base")
    config = peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)
    (network := peft.get_peft_model(network, config)).save_pretrained(tmp_path / "tuned")
    for source in (tmp_path / "tuned", (network, tokenizer)):
        with pytest.raises(InputError, match="virtual tokens"):
            find(source)


def test_an_adapter_does_not_hide_the_own_code_of_its_base(tmp_path):
    save("bert", base := tmp_path / "base")
    adapted(objects(base)[0]).save_pretrained(tmp_path / "tuned")
    config = json.loads((base / "config.json").read_text()) | {"architectures": ["Mine"]}
    (base / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="saved from Mine"):
        find(tmp_path / "tuned")


def in_mixed_precision(network):
    try:
        return accelerate.Accelerator(cpu=True, mixed_precision="bf16").prepare(network)
    finally:
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize(
    "prepare",
    [
        in_mixed_precision,
        torch.nn.DataParallel,
        lambda network: network.gradient_checkpointing_enable() or network.train(),
        lambda network: torch.compile(in_mixed_precision(network), backend="eager"),
        lambda network: accelerate.hooks.add_hook_to_module(network, accelerate.hooks.ModelHook()),
    ],
)
def test_a_network_straight_from_training_is_the_plain_one(tmp_path, prepare):
    plain = save("llama", tmp_path)
    network, tokenizer = objects(tmp_path)
    network = prepare(network)
    attributes = [set(vars(module)) for module in network.modules()]
    assert_matches(find((network, tokenizer)), plain, tokenizer)
    assert attributes == [set(vars(module)) for module in network.modules()]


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
    assert_matches(second, network, tokenizer)


class Subclass(transformers.BertForSequenceClassification):
    pass


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda n: setattr(n, "__class__", Subclass), "of your own"),
        (lambda n: n.classifier.register_forward_hook(lambda *_: None), "of your own"),
        (lambda n: setattr(n, "forward", functools.wraps(n.forward)(lambda: 0)), "of your own"),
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
