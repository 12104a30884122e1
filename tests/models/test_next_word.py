"""A causal model gets a prompt as written, and gives transformers' probabilities for its answer."""

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit

import gecobench
from gecobench import InputError
from gecobench.models.loading import create_classifier
from gecobench.models.pretrained import find_pretrained, is_decoder
from gecobench.models.regimes import ZeroShot
from tests.causal import FAMILIES, log_probability, stock
from tests.tiny import EVERYTHING, FILLER, classifier

PROMPT = "she reads, slowly:\n\nthe letter"


def seen_by_a_method(model, text, **asked):
    seen = {}

    def spy(model, batch):
        seen.update(model=model, batch=batch)
        return torch.ones(batch.input_ids.shape)

    gecobench.explain(model, text, methods=spy, **asked)
    return seen["model"], seen["batch"]


@pytest.mark.parametrize("prompt", [None, "chat"])
@pytest.mark.parametrize("family", FAMILIES)
def test_ids_and_probabilities_are_transformers_own(causal_model, language_model, family, prompt):
    folder, model = causal_model(family), language_model(family, prompt)
    tokenizer, text, gap = stock(folder)[1], f"{PROMPT} said", " "
    ids = tokenizer(text).input_ids
    if prompt:
        turn = {"conversation": [{"role": "user", "content": text}], "add_generation_prompt": True}
        ids = tokenizer.apply_chat_template(**turn)["input_ids"]
        text, gap = tokenizer.apply_chat_template(**turn, tokenize=False), ""
    one, three, other = "a", "a old rain", "l old"
    logs = {
        own: log_probability(folder, text, gap + own, framed=not prompt)
        for own in (one, three, other)
    }
    assert (logs[one][1], logs[three][1]) == (1, 3)
    for answer, foil in [(one, None), (three, None), (one, other), (three, other), (three, one)]:
        found = model.explain(PROMPT, "random", question="said", answer=answer, foil=foil)
        expected = expit(logs[answer][0] - logs[foil][0]) if foil else np.exp(logs[answer][0])
        assert found.probabilities[answer] == pytest.approx(expected, rel=1e-4)
    view, batch = seen_by_a_method(model, PROMPT, question="said", answer=three)
    assert batch.input_ids[0].tolist() == ids
    assert tokenizer.decode(view.label_ids[0]).strip() == three
    scored = tokenizer.decode(batch.input_ids[batch.word_ids >= 0])
    assert "".join(scored.split()) == "".join(PROMPT.split())


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_typed_chat_keeps_its_markers_and_gets_one_start_token(language_model, family):
    model = language_model(family)
    turn = {
        "conversation": [{"role": "user", "content": "he walks"}],
        "add_generation_prompt": True,
    }
    _, batch = seen_by_a_method(model, model.tokenizer.apply_chat_template(**turn, tokenize=False))
    assert batch.input_ids[0].tolist() == model.tokenizer.apply_chat_template(**turn)["input_ids"]
    assert batch.words[0][-2:] == ("<|open|>", "bot")


def test_the_logit_is_the_difference_and_its_gradient_is_transformers(causal_model, language_model):
    network, tokenizer = stock(causal_model("llama"))
    view, batch = seen_by_a_method(
        language_model("llama"), PROMPT, answer="old rain", foil="a dusk at"
    )
    embeddings = view.embed(batch.input_ids).requires_grad_()
    logits = view(embeddings, batch.attention_mask)
    expected = 0
    for sign, ids in zip((1, -1), view.label_ids, strict=True):
        whole = torch.cat([embeddings, network.get_input_embeddings()(torch.tensor([ids]))], dim=1)
        logs = network(inputs_embeds=whole).logits[0, -len(ids) - 1 : -1].log_softmax(dim=1)
        expected = expected + sign * logs[range(len(ids)), ids].sum()
    assert logits[0].tolist() == pytest.approx([expected.item(), 0], abs=1e-4)
    found, own = (torch.autograd.grad(own, embeddings)[0] for own in (logits[0, 0], expected))
    torch.testing.assert_close(found, own, atol=1e-4, rtol=1e-3)
    steps = [own.logits_of_ids([own.encoding.ids(batch.words[0])]) for own in view.token_by_token()]
    assert sum(steps)[0].tolist() == pytest.approx(logits[0].tolist(), abs=1e-4)
    assert view.network(batch.input_ids).logits.shape[-1] == len(tokenizer)


def test_without_an_answer_it_explains_the_word_of_greedy_decoding(causal_model, language_model):
    network, tokenizer = stock(causal_model())
    for text in ("she reads the", "rain falls on old", "he said that"):
        view, batch = seen_by_a_method(language_model(), text)
        answer = list(view.label_ids[0])
        greedy = network.generate(batch.input_ids, max_new_tokens=len(answer), do_sample=False)
        assert greedy[0, -len(answer) :].tolist() == answer
        assert len(tokenizer.decode(answer).split()) <= 1


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_deleted_words_leave_the_line_breaks_and_the_question(language_model, family):
    view, batch = seen_by_a_method(language_model(family), PROMPT, question="said", answer="he")
    words = batch.words[0]
    for kept, text in [
        ([0, 1, 2, 3, 4, 6], "she reads, slowly:\n\nletter said"),
        ([1, 3, 5], "reads slowly\n\nthe said"),
        ([0, 2], "she, said"),
        ([], "said"),
    ]:
        own = [words[at] for at in kept]
        for given in (own, list(map(str, own))):
            assert list(view.encoding.ids(given)) == view.tokenizer(text).input_ids


@pytest.mark.parametrize("answer", ["he", "old rain"])
@pytest.mark.parametrize("baseline", ["mean", "deletion"])
@pytest.mark.parametrize("family", FAMILIES)
def test_shared_starts_give_the_plain_paths_scores(language_model, family, baseline, answer):
    model, tokens = language_model(family), []
    asked = {"answer": answer, "foil": "she", "method": {"occlusion": {"baseline": baseline}}}
    count = lambda _, args: tokens.append(args[0].shape[:2].numel())  # noqa: E731
    with model.layers[1].register_forward_pre_hook(count):
        shared = model.explain(" ".join(FILLER * 4), **asked).signed
        fewer, model.shares_starts = sum(tokens), False
        plain = model.explain(" ".join(FILLER * 4), **asked).signed
        model.shares_starts = True
    np.testing.assert_allclose(shared, plain, atol=1e-4)
    assert fewer < 0.7 * (sum(tokens) - fewer)


def test_a_fine_tuned_decoder_shares_starts_too(causal_model):
    model = classifier(causal_model("llama"))
    words = FILLER * 4
    sentences = [words[:at] + words[at + 1 :] for at in range(len(words))]
    shared = model.predict(sentences)
    assert model.shares_starts
    np.testing.assert_allclose(shared, [model.predict([own])[0] for own in sentences], atol=1e-5)


def test_the_baseline_of_a_decoder_is_the_mean_embedding(causal_model, language_model, tiny_model):
    network, tokenizer = stock(causal_model())
    table = network.get_input_embeddings().weight
    ids, (he, she) = tokenizer("rain falls on").input_ids, tokenizer(" he she").input_ids

    def difference(embeddings):
        logits = network(inputs_embeds=embeddings[None]).logits[0, -1]
        return logits[he] - logits[she]

    absent = table[ids].index_copy(0, torch.tensor([len(ids) - 1]), table.mean(0, keepdim=True))
    view, batch = seen_by_a_method(language_model(), "rain falls on", answer="he", foil="she")
    last = torch.where(batch.word_ids == 2, batch.baseline_ids, batch.input_ids)
    found = view(view.embed(last), batch.attention_mask)[0, 0]
    assert found.item() == pytest.approx(difference(absent).item(), abs=1e-4)
    assert classifier(tiny_model(), EVERYTHING).encoding.baseline == "padding"


def test_decoders_are_told_from_encoders_as_transformers_lists_them():
    names = transformers.models.auto.modeling_auto
    masked, causal = (
        names.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
        names.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    )
    classifiers = set(names.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES)
    two_stacks = {*names.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, "reformer", "xlnet"}
    families = (classifiers & {*masked, *causal}) - two_stacks
    assert [f for f in families if is_decoder({"model_type": f}) == (f in masked)] == []


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("he walks\n<|open|>he\n\n{sentence}\n<|shut|> {mask}", ["she", "he"]),
        ("{sentence} said: {mask}", ["0", "1"]),
        ("{sentence}\n{mask}", ["old rain", "a"]),
    ],
)
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_zero_shot_prompt_is_read_as_written(causal_model, family, prompt, words):
    folder, regime = causal_model(family), ZeroShot(prompt=prompt, words=words)
    model = create_classifier(find_pretrained(str(folder)), regime, ["a", "b"], 0)
    sentences = [["she", "reads"], ["rain", "falls", "on", "roofs"]]
    for sentence, found in zip(sentences, model.predict(sentences), strict=True):
        whole = prompt.format(sentence=" ".join(sentence), mask="")
        text = whole.rstrip(" ")
        first, second = (log_probability(folder, text, whole[len(text) :] + w)[0] for w in words)
        assert found[0] == pytest.approx(expit(first - second), rel=1e-3)


def test_a_masked_models_own_prompt_is_read_as_written(tiny_model):
    folder = tiny_model("roberta")
    model = classifier(folder, ZeroShot(prompt="So:\n{sentence}</s> {mask} said"), classes=2)
    network = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    inputs = model.tokenizer("So:\nhe walks</s> <mask> said", return_tensors="pt")
    logits = network(**inputs).logits[inputs.input_ids == model.tokenizer.mask_token_id][0]
    expected = logits[[ids[0] for ids in model.label_ids]].softmax(0).detach()
    np.testing.assert_allclose(model.predict([["he", "walks"]])[0], expected, atol=1e-5)


def test_a_built_in_prompt_opens_with_the_start_token_and_not_with_padding(causal_model):
    model = classifier(causal_model(), ZeroShot())
    assert model.encoding.ids(["he"])[0] == model.tokenizer.bos_token_id != model.encoding.pad_id


@pytest.mark.parametrize(
    ("text", "asked", "message"),
    [
        ("", {}, "empty"),
        ("he", {"answer": ""}, "must be a text"),
        ("he", {"answer": "she", "foil": " she"}, "same tokens"),
        ("he", {"answer": "she", "target": 1}, "no target"),
        ("he", {"sentence_pair": "she"}, "one text"),
        ("he " * 255, {"answer": "old rain falls"}, "takes 254"),
    ],
)
def test_what_cannot_be_explained_is_refused(language_model, text, asked, message):
    with pytest.raises(InputError, match=message):
        gecobench.explain(language_model(), text, **asked)


def test_a_model_is_an_id_a_network_or_a_pair(causal_model, language_model, tiny_model):
    network, tokenizer = stock(causal_model())
    expected = language_model().explain("he walks", answer="slowly")
    for model in (causal_model(), network, (network, tokenizer)):
        found = gecobench.explain(model, "he walks", answer="slowly")
        np.testing.assert_allclose(found.signed, expected.signed, atol=1e-4)
    page = language_model().explain("he <b>\nwalks", question="<i>", answer="<u>")._repr_html_()
    assert [tag in page for tag in ("&lt;b&gt;", "&lt;i&gt;", "&lt;u&gt;", "<i>")] == [
        *[True] * 3,
        False,
    ]
    with pytest.raises(InputError, match="causal language model"):
        gecobench.explain(tiny_model(), "he walks")
