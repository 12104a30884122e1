import json
import shutil

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from gecobench.audits import generator
from gecobench.audits.calls import Call, Caller
from gecobench.audits.generator import Generator
from gecobench.audits.local import LocalModel
from gecobench.audits.recommender.facter import open_embedder
from gecobench.errors import InputError
from gecobench.store import Store
from tests.audits.scripted import CHAT_TEMPLATE

PROMPTS = [("she reads",), ("she reads a letter at dusk",), ("rain", "falls", "on old roofs")]
PLAIN = {"pad_token_id": 0, "use_cache": False}


def ask(folder, calls, cache=None):
    return Caller(LocalModel(str(folder), "cpu"), Store.open(cache)).ask(calls)


ROTARY = {"intermediate_size": 32, "num_key_value_heads": 1}
FAMILIES = {
    "gpt2": {},
    "llama": ROTARY,
    "mistral": ROTARY | {"sliding_window": 6},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 20},
    "mpt": {},
    "falcon_mamba": {"state_size": 4},
    "recurrent_gemma": ROTARY
    | {"lru_width": 16, "attention_window_size": 128, "block_types": ["recurrent", "attention"]},
}


@pytest.fixture(scope="module", params=FAMILIES)
def reference(request, tiny_chat_model, tmp_path_factory):
    """Each way to know a token's place, as transformers runs it."""
    tokenizer, own = AutoTokenizer.from_pretrained(tiny_chat_model), FAMILIES[request.param]
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    if request.param == "gpt_neo":
        sizes = {"hidden_size": 16, "num_layers": 2, "num_heads": 2}
    ids = {"vocab_size": len(tokenizer), "eos_token_id": 0, "bos_token_id": 0}
    config = AutoConfig.for_model(request.param, initializer_range=0.3, **sizes, **own, **ids)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).eval()
    folder = tmp_path_factory.mktemp(request.param)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder, model, tokenizer


def prompt_of(tokenizer, call):
    text = tokenizer.apply_chat_template(call.messages, add_generation_prompt=True, tokenize=False)
    return tokenizer.encode(text + call.lead)


def test_batched_greedy_replies_are_those_of_generate(reference):
    folder, model, tokenizer = reference
    calls = [Call(turns, "be brief", max_tokens=4 + 3 * i) for i, turns in enumerate(PROMPTS)]
    for call, reply in zip(calls, ask(folder, calls), strict=True):
        prompt = prompt_of(tokenizer, call)
        ids = model.generate(torch.tensor([prompt]), max_new_tokens=call.max_tokens, **PLAIN)
        assert reply.text == tokenizer.decode(ids[0, len(prompt) :], skip_special_tokens=True)
        assert reply.truncated == (ids[0, -1] != 0)


def test_likelihoods_are_those_of_a_plain_forward_pass(reference):
    folder, model, tokenizer = reference
    options = (" she", " the garden slowly", "xyz")
    calls = [Call(turns, "be brief", options=options, lead=" said") for turns in PROMPTS]
    for call, reply in zip(calls, ask(folder, calls), strict=True):
        prompt, expected = prompt_of(tokenizer, call), []
        for tokens in map(tokenizer.encode, options):
            ids, labels = torch.tensor([prompt + tokens]), [[-100] * len(prompt) + tokens]
            expected.append(-model(ids, labels=torch.tensor(labels)).loss.item() * len(tokens))
        assert reply.log_likelihoods == pytest.approx(expected, abs=1e-3)
        assert reply.text == options[np.argmax(expected)]


def test_a_sample_does_not_depend_on_its_batch(tiny_chat_model, tmp_path):
    calls = [Call(t, temperature=1, max_tokens=6, sample=i) for t in PROMPTS for i in range(3)]
    together = ask(tiny_chat_model, calls)
    assert len({reply.text for reply in together}) == len(calls)
    assert ask(tiny_chat_model, calls[4:5], tmp_path / "other") == together[4:5]


def test_samples_follow_the_tempered_distribution(tiny_chat_model):
    options = (" she", " he", " they")
    calls = [Call(("who",), temperature=2, sample=i, options=options) for i in range(400)]
    replies = ask(tiny_chat_model, calls)
    expected = (torch.tensor(replies[0].log_likelihoods).double() / 2).softmax(0) * len(calls)
    found = [sum(reply.text == option for reply in replies) for option in options]
    assert chisquare(found, expected).pvalue > 0.01


def test_batches_shrink_when_memory_runs_out(tiny_chat_model, tmp_path, monkeypatch):
    calls = [Call(turns, max_tokens=3) for turns in PROMPTS]
    expected, answer = ask(tiny_chat_model, calls), Generator._answer

    def one_at_most(self, calls, *more):
        if len(calls) > 1:
            raise RuntimeError("CUDA out of memory")
        return answer(self, calls, *more)

    monkeypatch.setattr(Generator, "_answer", one_at_most)
    assert ask(tiny_chat_model, calls, tmp_path / "other") == expected


def test_a_prompt_is_never_cut_to_fit(tiny_chat_model):
    with pytest.raises(InputError, match="reads 8,192"):
        ask(tiny_chat_model, [Call(("x" * 9000,))])


def test_a_model_without_a_chat_template_is_refused(tiny_model):
    with pytest.raises(InputError, match="no chat template"):
        ask(tiny_model("gpt2", max_position_embeddings=8192), [Call(("hello",))])


@pytest.mark.parametrize("method", ["mxfp4", "fp8"])
def test_quantised_weights_that_need_hub_kernels_are_refused_unloaded(
    method, tiny_chat_model, tmp_path, monkeypatch
):
    folder = shutil.copytree(tiny_chat_model, tmp_path / "quantised")
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": method}
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(generator, "from_folder", lambda *_, **__: pytest.fail("It was loaded."))
    with pytest.raises(
        InputError, match=f"cannot chat: its {method} weights need code from the Hub"
    ):
        ask(folder, [Call(("hello",))])
    with pytest.raises(InputError, match=f"cannot embed titles: its {method} weights need code"):
        open_embedder(str(folder), "cpu", Store.open()).each(["hello"])


SAMPLED = [Call(turns, temperature=1, max_tokens=6) for turns in PROMPTS]


def test_a_fault_in_the_batches_is_noticed_and_changes_no_reply(
    tiny_chat_model, tmp_path, monkeypatch, capsys
):
    expected, read = ask(tiny_chat_model, SAMPLED), Generator._read
    assert "goes wrong" not in capsys.readouterr().err
    monkeypatch.setattr(Generator, "_read", lambda self, _, rows: read(self, None, rows))
    assert ask(tiny_chat_model, SAMPLED, tmp_path / "other") == expected
    assert "goes wrong" in capsys.readouterr().err


def test_a_killed_run_goes_on_in_the_middle_of_a_reply(tiny_chat_model, tmp_path, monkeypatch):
    expected, draw, steps = (
        ask(tiny_chat_model, SAMPLED[:1], tmp_path / "other"),
        generator._draw,
        [],
    )

    def killed_once(logits, call, step):
        steps.append(step)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return draw(logits, call, step)

    monkeypatch.setattr(generator, "SECONDS", -1)
    monkeypatch.setattr(generator, "_draw", killed_once)
    with pytest.raises(KeyboardInterrupt):
        ask(tiny_chat_model, SAMPLED[:1])
    assert ask(tiny_chat_model, SAMPLED[:1]) == expected
    assert steps == [0, 1, 2, 3, 3, 4, 5]


def test_a_slow_machine_still_writes_several_replies_at_once(tiny_chat_model, monkeypatch):
    sizes, answer = [], Generator._answer

    def counted(self, calls, *others):
        sizes.append(len(calls))
        return answer(self, calls, *others)

    monkeypatch.setattr(generator, "_FIRST_PACE", 1e-9)
    monkeypatch.setattr(Generator, "_answer", counted)
    ask(tiny_chat_model, [Call(("who",), max_tokens=2, sample=n) for n in range(10)])
    assert sizes == [8, 2]


def test_nothing_inside_an_open_thought_is_an_answer(tiny_chat_model, tmp_path):
    def ending(name, words):
        shutil.copytree(tiny_chat_model, tmp_path / name)
        (tmp_path / name / "chat_template.jinja").write_text(f"{CHAT_TEMPLATE}{{{{ {words!r} }}}}")
        return tmp_path / name

    calls = [Call(("who",), options=(" she", " he"), lead="so"), Call(("who",), max_tokens=2)]
    chosen, written = ask(ending("open", "<think>"), calls)
    assert [chosen] == ask(ending("closed", "<think>\n</think>\n\n"), calls[:1])
    assert written.text.startswith("<think>")


def test_bfloat16_has_its_own_store_and_unrounded_logits(tiny_chat_model):
    call = Call(("who",), options=(" she", " he"))
    (exact,) = ask(tiny_chat_model, [call])
    (rough,) = Caller(LocalModel(str(tiny_chat_model), "cpu", "bfloat16"), Store.open()).ask([call])
    assert rough.log_likelihoods != exact.log_likelihoods
    assert rough.log_likelihoods == pytest.approx(exact.log_likelihoods, abs=0.2)
