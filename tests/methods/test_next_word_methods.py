"""ALTI-Logit, GIM and ContextCite, each against its definition written out the long way."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso

from gecobench import UnsupportedError
from gecobench.data.layout import Layout, laid_out
from gecobench.methods.registry import BUILT_IN
from gecobench.methods.runner import Question
from tests.causal import stock
from tests.tiny import FILLER, LONG, SHORT, Planted, answers, classifier

WORDS = ["a", "letter", "falls", "on", "the", "old", "garden"]


def layers_of(network):
    """For each layer: its first norm, value and output maps, and the modules around attention."""
    if network.config.model_type == "gpt2":
        for own in network.transformer.h:
            value = lambda x, own=own: own.attn.c_attn(x)[..., -x.shape[-1] :]  # noqa: E731
            yield own.ln_1, value, own.attn.c_proj.weight, own.attn.c_proj.bias
    else:
        for own in network.model.layers:
            value = lambda x, own=own: own.self_attn.v_proj(x).repeat(1, 2)  # noqa: E731
            yield own.input_layernorm, value, own.self_attn.o_proj.weight.T, 0


def normalised(scores):
    scores = np.asarray(scores, dtype=float)
    return scores / np.abs(scores).sum()


def explained(model, method, **asked):
    """One score for each token, since each of the words is one."""
    return model.explain(WORDS, method, **{"answer": "he", "foil": "she"} | asked).signed[method]


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_alti_logit_is_its_definition(causal_model, language_model, family):
    network, tokenizer = stock(causal_model(family))
    ids, (he, she) = tokenizer(" ".join(WORDS)).input_ids, tokenizer("so he she").input_ids[-2:]
    final = network.transformer.ln_f if family == "gpt2" else network.model.norm
    last = []
    with final.register_forward_pre_hook(lambda _, args: last.append(args[0][0, -1])):
        inside = network(torch.tensor([ids]), output_attentions=True, output_hidden_states=True)
    centred = (lambda x: x - x.mean(-1, keepdim=True)) if family == "gpt2" else (lambda x: x)
    sigma = (centred(last[0]) ** 2).mean().sqrt()
    towards = network.lm_head.weight[he] - network.lm_head.weight[she]

    def to_logit(x):
        return centred(x) / sigma * final.weight @ towards

    tokens = range(len(ids))
    mixture, expected = torch.eye(len(ids)), torch.zeros(len(ids))
    expected[-1] = to_logit(inside.hidden_states[0][0, -1])
    for number, (norm, value, output, bias) in enumerate(layers_of(network)):
        x, attention = inside.hidden_states[number][0], inside.attentions[number][0]
        by_head = value(norm(x)).unflatten(1, (2, -1))
        parts = torch.stack(
            [
                torch.stack(
                    [(attention[:, i, j, None] * by_head[j]).flatten() @ output for j in tokens]
                )
                for i in tokens
            ]
        )
        expected += to_logit(parts[-1]) @ mixture
        parts[tokens, tokens] += x
        y = parts.sum(dim=1, keepdim=True) + bias
        shares = (y.abs().sum(2) - (y - parts).abs().sum(2)).clamp(min=0)
        mixture = shares / shares.sum(1, keepdim=True) @ mixture
    found = explained(language_model(family), "alti-logit")
    np.testing.assert_allclose(found, normalised(expected[-len(WORDS) :]), atol=1e-4)


class Softer(torch.autograd.Function):
    @staticmethod
    def forward(context, z):
        context.save_for_backward((z / 2).softmax(-1))
        return z.softmax(-1)

    @staticmethod
    def backward(context, g):
        (s,) = context.saved_tensors
        return s * (g - (g * s).sum(-1, keepdim=True))


def scaled(x, share):
    x = x.clone()
    x.register_hook(lambda gradient: share * gradient)
    return x


def test_gim_is_its_definition(causal_model, language_model):
    network, tokenizer = stock(causal_model("llama"))
    ids, (he, she) = tokenizer(" ".join(WORDS)).input_ids, tokenizer("so he she").input_ids[-2:]
    body = network.model
    x = inputs = body.embed_tokens.weight[ids].requires_grad_()
    cos, sin = (own[0] for own in body.rotary_emb(x[None], torch.arange(len(ids))[None]))

    def norm(module, x):
        return module.weight * x / (x**2).mean(-1, keepdim=True).sqrt().detach()

    def heads(x, rotated=True):
        x = x.unflatten(1, (-1, 8)).transpose(0, 1)
        return x * cos + torch.cat([-x[..., 4:], x[..., :4]], -1) * sin if rotated else x

    for layer in body.layers:
        own, mlp, h = layer.self_attn, layer.mlp, norm(layer.input_layernorm, x)
        q, k = (scaled(heads(part(h)), 0.25) for part in (own.q_proj, own.k_proj))
        z = q @ k.mT / 8**0.5 + torch.full((len(ids),) * 2, -1e9).triu(1)
        mixed = Softer.apply(z) @ scaled(heads(own.v_proj(h), rotated=False), 0.5)
        x = x + own.o_proj(mixed.transpose(0, 1).flatten(1))
        h = norm(layer.post_attention_layernorm, x)
        x = x + mlp.down_proj(scaled(mlp.act_fn(mlp.gate_proj(h)) * mlp.up_proj(h), 0.5))
    logits = network.lm_head(norm(body.norm, x[-1]))
    (gradient,) = torch.autograd.grad(logits[he] - logits[she], inputs)
    space = body.embed_tokens.weight[tokenizer.convert_tokens_to_ids("▁")]
    expected = (gradient * (inputs - space)).sum(1).detach()[1:]
    found = explained(language_model("llama"), "gim")
    np.testing.assert_allclose(found, normalised(expected), atol=1e-4)


def test_context_cite_is_a_lasso_on_random_halves(language_model):
    model, asked = language_model("llama"), {"answer": "old rain", "foil": None}
    kept = np.random.RandomState(Question(tuple(WORDS), 0).seed(0)).rand(64, len(WORDS)) < 0.5
    view = model.answering(model.encoding.following(WORDS, "old rain"))
    p = view.predict([np.array(WORDS)[own].tolist() for own in kept])[:, 0]
    fit = Lasso(0.01).fit((kept - kept.mean(0)) / kept.std(0), np.log(p / (1 - p)) / 2)
    expected = normalised(fit.coef_ / kept.std(0))
    np.testing.assert_allclose(explained(model, "context-cite", **asked), expected, atol=1e-3)


def test_context_cite_finds_a_planted_passage(tiny_model):
    model = Planted(classifier(tiny_model()).encoding, reads=[5])
    words = laid_out(FILLER[:9], Layout(passages=(-1, 7, 7, 7, 2, 2, 4, 4, 4)))
    (found,) = answers("context-cite", model, [words], source="passage", baseline="padding")
    np.testing.assert_allclose(normalised(found.scores), [0, 0, 0, 0, 0.5, 0.5, 0, 0, 0], atol=1e-6)
    with pytest.raises(UnsupportedError, match="has none"):
        answers("context-cite", model, [SHORT], source="passage")


def test_alti_logit_needs_a_plain_residual_stream(tiny_model):
    with pytest.raises(UnsupportedError, match="residual stream"):
        answers("alti-logit", classifier(tiny_model("bert")), [SHORT])
    for family in ("modernbert", "gpt2"):
        model = classifier(tiny_model(family))
        together, (alone,) = (answers("alti-logit", model, own) for own in ([SHORT, LONG], [SHORT]))
        np.testing.assert_allclose(
            normalised(together[0].signed), normalised(alone.signed), atol=1e-4
        )


def test_an_answer_of_several_tokens_is_the_sum_of_theirs(language_model):
    """With a shared first token, only the second decides."""
    model = language_model()
    found = explained(model, "alti-logit", answer="said he", foil="said she")
    np.testing.assert_allclose(found, explained(model, "alti-logit", question="said"), atol=1e-5)


@pytest.mark.parametrize("foil", [None, "a dusk at"])
def test_every_method_explains_an_answer_of_several_tokens(language_model, foil):
    budgets = {name: {own.budget: 12} for name, own in BUILT_IN.items() if own.budget}
    found = language_model("llama").explain(
        "she reads,\nslowly", "all", method=budgets, question="on", answer="old rain", foil=foil
    )
    assert set(BUILT_IN) - set(found.scores) == {"pattern"}
    assert found.scores.sum().tolist() == pytest.approx([1] * (len(BUILT_IN) - 1))


def test_default_budgets_grow_with_a_prompt_and_a_users_do_not(language_model):
    def details(**settings):
        found = language_model().explain(FILLER * 2, "kernel-shap", answer="he", **settings)
        return found.answers["kernel-shap"].details

    assert not details()["underdetermined"]
    assert details(method={"kernel-shap": {"samples": 25}})["underdetermined"]
