"""A file of prompts, from reading it to the report, an export and added attributions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import expit

import gecobench
from gecobench import InputError
from tests.causal import log_probability, save_prompts, stock
from tests.tiny import FILLER

ANSWERS = [("he", "she"), ("old rain", "a"), ("they", None), ("he", "she")] * 2


def records():
    for number, (answer, foil) in enumerate(ANSWERS):
        first, second = FILLER[number : number + 3], FILLER[-number - 3 :][:2]
        yield {
            "prompt": f"{' '.join(first)}\n{' '.join(second)}",
            "question": "said",
            "answer": answer,
            "foil": foil,
            "mask": [int(at == 1 + 2 * (number % 2)) for at in range(5)],
            "passage": [0, 0, 0, 1, 1],
        }


def last_word(model, batch):
    return batch.word_ids == batch.word_ids.max(dim=1, keepdim=True).values


def deleting(predict, words, target):
    texts = [" ".join(words[:at] + words[at + 1 :]) for at in range(len(words))]
    return predict([words])[0, target] - predict([text.split() for text in texts])[:, target]


@pytest.fixture(scope="module")
def study(tmp_path_factory, causal_model, in_one_process):
    home = tmp_path_factory.mktemp("prompts")
    settings = {"data": save_prompts(home / "prompts.jsonl", records()), "cache": home / "cache"}
    deletion = {"deletion": {"from": "occlusion", "baseline": "deletion"}}
    methods = ["saliency", "alti-logit", "deletion", "pattern", last_word, deleting]
    with in_one_process():
        results = gecobench.run(
            model=causal_model("llama"),
            methods=methods,
            method=deletion,
            rows="all",
            faithfulness=True,
            out=home / "run",
            **settings,
        )
    return results, home / "run", settings


def test_probabilities_are_transformers_own(study, causal_model):
    found = study[0].predictions.set_index("sentence_idx")["probabilities"]
    assert len(found) == len(ANSWERS)
    for number, row in enumerate(records()):
        answer, foil = (
            own and log_probability(causal_model("llama"), row["prompt"] + " said", f" {own}")[0]
            for own in (row["answer"], row["foil"])
        )
        expected = expit(answer - foil) if foil else np.exp(answer)
        assert found[number][0] == pytest.approx(expected, rel=1e-3)


def test_a_black_box_that_retypes_the_words_keeps_the_line_break(study):
    by_method = {
        name: np.stack(own) for name, own in study[0].scores.groupby("method")["attribution"]
    }
    np.testing.assert_allclose(by_method["deleting"], by_method["deletion"], atol=2e-3)


def test_passages_the_control_and_the_report(study):
    results, folder, _ = study
    last = results.scores.query("method == 'last_word'").sort_values("sentence_idx")
    assert last["passage_accuracy"].tolist() == [0, 1] * 4
    assert results.description.control("last_word").n == len(ANSWERS)
    assert [skip["method"] for skip in results.run["skipped"]] == ["pattern"]
    assert results.run["models"]["causal-llama"]["baseline"] == "mean"
    gecobench.write_report(folder)
    page = (folder / "report.html").read_text()
    assert "nearly always the last for last_word (100%)" in page
    assert '"answer": "old rain"' in page
    assert gecobench.load_results(folder).summary["passage_accuracy"].notna().all()


def test_its_classifier_explains_a_row_as_the_run_did(study):
    _, folder, settings = study
    results = gecobench.load_results(folder)
    model = results.classifier(cache=settings["cache"])
    row = results.scores.query("method == 'alti-logit' and sentence_idx == 1").iloc[0]
    found = model.explain(row, "alti-logit")
    np.testing.assert_allclose(found.scores["alti-logit"], row["attribution"], atol=1e-5)
    assert found.metrics["passage_accuracy"].item() == row["passage_accuracy"]
    assert "why 'old rain', and not 'a'?" in repr(found)
    with pytest.raises(InputError, match="needs an answer"):
        model.predict([["he"]])


def test_an_export_is_explained_elsewhere_and_scored(study, tmp_path):
    results, folder, settings = study
    (exported,) = gecobench.export(folder, tmp_path / "models", cache=settings["cache"])
    network, lines = transformers.AutoModelForCausalLM.from_pretrained(exported), []
    rows = list(map(json.loads, (exported / "rows.jsonl").read_text().splitlines()))
    assert stock(exported)[1](next(records())["prompt"] + " said").input_ids == rows[0]["input_ids"]
    for row in rows:
        embeddings = network.get_input_embeddings()(torch.tensor(row["input_ids"])).detach()
        total = 0 * embeddings.requires_grad_().sum()
        for sign, ids in zip((1, -1), row["label_ids"], strict=True):
            whole = torch.cat(
                [embeddings, network.get_input_embeddings()(torch.tensor(ids).long())]
            )
            logs = network(inputs_embeds=whole[None]).logits[0, -len(ids) - 1 : -1].log_softmax(1)
            total = total + sign * logs[range(len(ids)), ids].sum()
        tokens, owners = (
            torch.autograd.grad(total, embeddings)[0].abs().sum(1),
            np.array(row["word_ids"]),
        )
        scores = np.bincount(owners[owners >= 0], tokens[owners >= 0]).tolist()
        lines.append({"sentence_idx": row["sentence_idx"], "attribution": scores})
    card = gecobench.score(save_prompts(tmp_path / "own.jsonl", lines), data=settings["data"])
    expected = results.summary.set_index("method").loc["saliency"]
    assert card.ma_mean == pytest.approx(expected["ma_mean"], abs=1e-4)
    assert card.passage_accuracy == expected["passage_accuracy"]


def test_publishing_leaves_no_question_or_answer(study, tmp_path):
    published = gecobench.publish(study[1], tmp_path / "public")
    assert "old rain" not in "".join(table.to_csv() for table in published.tables.values())
    assert published.summary["passage_accuracy"].equals(study[0].summary["passage_accuracy"])


@pytest.mark.parametrize("is_right", [True, False])
def test_a_model_is_admitted_if_it_prefers_the_answers(run, causal_model, tmp_path, is_right):
    rows = []
    for at in range(8):
        text = " ".join(FILLER[at : at + 3])
        words = sorted(["he", "she"], key=lambda w: log_probability(causal_model(), text, f" {w}"))
        foil, answer = words if is_right or at % 2 else words[::-1]
        rows.append({"sentence": text, "answer": answer, "foil": foil, "mask": [0, 1, 0]})
    data = save_prompts(tmp_path / "rows.jsonl", rows)
    results = run(data=data, model=causal_model(), regimes=None, methods="saliency")
    assert results.accuracy[["accuracy", "admitted"]].values.tolist() == [
        [1 if is_right else 0.5, is_right]
    ]


def test_what_cannot_answer_is_refused(run, study, causal_model):
    data = study[2]["data"]
    with pytest.raises(InputError, match="need a causal language model"):
        run(data=data, regimes=None)
    with pytest.raises(InputError, match="needs the regime zs"):
        run(data=data, model=causal_model())


def test_a_decoder_whose_embeddings_were_trained_has_their_mean(run, causal_model, tmp_path):
    results = run(model=causal_model(), regimes="cef", methods="occlusion", limit=1)
    model, row = results.classifier(), results.scores.iloc[0]
    found = model.explain(row, "occlusion").scores["occlusion"]
    np.testing.assert_allclose(found, row["attribution"], atol=1e-4)
    table = model.network.get_input_embeddings()
    torch.testing.assert_close(
        table(model.encode([["he"]]).baseline_ids)[0, 0], table.weight.mean(0)
    )


def test_an_encoders_and_a_decoders_runs_combine_with_their_own_baselines(
    run, causal_model, tmp_path
):
    study = {"regimes": "zs", "methods": "occlusion", "limit": 2}
    first = run(out=tmp_path / "a", **study)
    second = run(out=tmp_path / "b", model=causal_model(), **study)
    both = gecobench.combine(tmp_path / "a", tmp_path / "b", out=tmp_path / "c")
    baselines = [
        own.run["methods"]["occlusion"]["settings"]["baseline"] for own in (first, second, both)
    ]
    assert baselines == ["padding", "mean", "auto"]
    mean = run(model=causal_model(), method={"occlusion": {"baseline": "mean"}}, **study)
    pd.testing.assert_frame_equal(mean.scores, second.scores, check_dtype=False)


@pytest.mark.parametrize("library", ["captum", "inseq"])
def test_another_librarys_code_enters_a_study_of_two_models(run, causal_model, tmp_path, library):
    pytest.importorskip(library)
    file = Path(__file__).parents[2] / "evaluation" / "libraries" / f"with_{library}.py"
    rows = [{"prompt": "rain falls on", "answer": "old roofs", "mask": [1, 0, 0]}]
    results = run(
        data=save_prompts(tmp_path / "rows.jsonl", rows),
        model=[causal_model(), causal_model("llama")],
        regimes=None,
        methods=[f"{file}:of_next_word", "random"],
    )
    own = results.scores.query("method != 'random'")
    assert own["attribution"].map(sum).tolist() == pytest.approx([1, 1])
