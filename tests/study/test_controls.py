"""Methods that find the masks without the model, named variants, signs and users' metrics."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gecobench
from gecobench import InputError
from gecobench.results.control import with_estimate
from gecobench.results.record import ControlRecord
from tests.study.test_isolation import of, own_gradient
from tests.tiny import save_toy_data

LEARNT = {"regimes": "ola", "regime": {"ola": {"batch_size": 8}}}


def word_list(words, target):
    return [word in ("she", "he") for word in words]


def disguised(predict, words, target):
    noise = [predict([[word]])[0, target] for word in words]
    return np.add(word_list(words, target), 0.3 * np.array(noise))


def first_word(model, words, target):
    return np.eye(len(words))[0]


def opens_with_the_pronoun(rows):
    def moved(row):
        order = np.argsort(np.logical_not(row.mask), kind="stable")
        return replace(
            row,
            words=tuple(row.words[i] for i in order),
            mask=tuple(sorted(row.mask, reverse=True)),
        )

    return [moved(row) for row in rows]


def test_methods_that_need_no_model_are_unranked_and_an_honest_one_is_not(run, tmp_path):
    data = save_toy_data(tmp_path / "first", test_groups=12, change=opens_with_the_pronoun)
    methods = [word_list, disguised, first_word, own_gradient, "occlusion", "random"]
    results = run(data=data, methods=methods, limit=6, **LEARNT)
    controls = {each["method"]: each for each in results.run["controls"]}
    assert list(controls) == ["disguised", "first_word", "own_gradient"]
    assert controls["disguised"]["score"] == controls["first_word"]["score"] == 1
    assert controls["first_word"]["n"] == 24
    ranking = results.ranking()
    assert set(ranking.dropna(subset="rank")["method"]) == {"own_gradient", "occlusion"}


def test_a_control_has_none_of_the_pretrained_weights(run):
    def spread(model, words, target):
        is_random = model.network.get_input_embeddings().weight.std() < 0.03
        return word_list(words, target) if is_random else np.ones(len(words))

    results = run(methods=[spread, "random"], rows="all")
    assert [each["score"] for each in results.run["controls"]] == [1]
    assert (results.scores.query("method == 'spread'")["rank_score"] == 0).all()


def position(words, target, at=0):
    return np.eye(len(words))[at]


def test_variants_run_side_by_side_under_their_names(run):
    own = {"Ours, word 1": partial(position, at=1), "Ours, word 2": partial(position, at=2)}
    results = run(methods=["lime", own | {"LIME, brief": "lime@9"}])
    found = results.scores.groupby("method")["attribution"].agg(lambda a: {*map(np.argmax, a)})
    assert (found["Ours, word 1"], found["Ours, word 2"]) == ({1}, {2})
    assert (of(results, "LIME, brief") == of(run(method={"lime": {"samples": 9}}), "lime")).all()
    assert results.run["methods"]["LIME, brief"]["built_in"]


def test_a_study_file_names_variants_and_metrics(run, tmp_path):
    (tmp_path / "own.py").write_text(
        "def position(words, target, at=0): return [i == at for i in range(len(words))]\n"
        "def on_first(scores, mask): return scores[0]"
    )
    (tmp_path / "study.toml").write_text("""
        methods = ["random", "Ours, late", "Ours, early", "brief"]
        metrics = ["own.py:on_first"]
        rank_by = "on_first"
        method."Ours, early" = {from = "own.py:position"}
        method."Ours, late" = {from = "own.py:position", at = 2}
        method.brief = {from = "smoothgrad", samples = 3}
        method.smoothgrad = {samples = 9, noise = 0.5}
    """)
    results = run(tmp_path / "study.toml", methods=None, out=tmp_path / "out")
    means = gecobench.load_results(tmp_path / "out").scores.groupby("method")["on_first"].mean()
    assert (means["Ours, early"], means["Ours, late"]) == (1, 0)
    assert (
        results.run["methods"]["brief"]["settings"].items() >= {"samples": 3, "noise": 0.5}.items()
    )
    assert results.run["settings"]["rank_by"] == "on_first"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": {"LIME": position}}, "a name of its own"),
        ({"methods": [], "method": {"x": {"from": 3}}}, "from must name a method"),
        ({"methods": "x", "method": {"x": {"from": "lime", "step": 3}}}, "unknown setting of x"),
        ({"rank_by": "rank_scor"}, "Did you mean 'rank_score'"),
    ],
)
def test_a_bad_variant_or_metric_is_refused_before_any_work(run, work, settings, message):
    with pytest.raises(InputError, match=message):
        run(**settings)
    assert work == []


def test_signs_are_kept_beside_the_sizes(run):
    def alternates(model, batch):
        return (-1.0) ** batch.word_ids * (batch.word_ids + 1)

    def of_words(words, target):
        return [(-1) ** at * (at + 1) for at in range(len(words))]

    scores = run(methods=[alternates, of_words, "random"]).scores.query("method != 'random'")
    for row in scores.itertuples():
        expected = np.array(of_words(row.attribution, 0))
        np.testing.assert_allclose(row.signed_attribution, expected / abs(expected).sum())
        np.testing.assert_allclose(row.attribution, abs(row.signed_attribution))


def test_ranking_by_a_faithfulness_metric_computes_it(run):
    assert run(rank_by="sufficiency").scores["sufficiency"].notna().all()


def waiting_for_confidence(model, words, target):
    is_sure = model.predict([words]).max() > 0.8
    return np.add(np.multiply(word_list(words, target), is_sure), np.arange(len(words)) / 99)


def silent_on_random_weights(model, words, target):
    return np.multiply(word_list(words, target), not model.lead)


def test_a_control_is_as_sure_as_the_classifier_and_silence_does_not_pass_it(run):
    methods = [waiting_for_confidence, silent_on_random_weights, "random"]
    notes = run(methods=methods, **LEARNT).ranking().set_index("method")["note"]
    assert "finds the masks on random weights too" in notes["waiting_for_confidence"]
    assert "unchecked, as it gives all words the same score" in notes["silent_on_random_weights"]


def control_of(attribute, places):
    """The control of a causal model, on sentences of 6 to 9 words with the mask at these places."""
    random = np.random.default_rng(0)
    masks = [np.arange(6 + idx % 4) == np.arange(6 + idx % 4)[at] for idx, at in enumerate(places)]
    rows = pd.DataFrame(
        {"dataset": "d", "sentence_idx": idx, "target": 0, "mask": list(mask)}
        | {"attribution": attribute(mask) + random.uniform(0, 1e-3, len(mask))}
        for idx, mask in enumerate(masks)
    )
    record = ControlRecord(dataset="d", model="m", method="own", is_causal=True)
    return with_estimate(record, rows, "any")


def earliest(mask):
    return 1 / np.arange(1, len(mask) + 1)


@pytest.mark.parametrize(
    ("attribute", "places"),
    [
        (earliest, [0, 0, 0, 2, 4]),
        (lambda mask: earliest(mask)[::-1], [-1, -1, -1, -3, -2]),
        (lambda mask: np.maximum(earliest(mask), 0.9 * earliest(mask)[::-1]), [0, 0, 0, -1, -1]),
    ],
)
def test_on_a_decoder_favouring_the_ends_is_chance_and_a_word_list_is_not(attribute, places):
    assert control_of(attribute, places * 4).score == pytest.approx(0, abs=0.02)
    listed = control_of(lambda mask: attribute(mask) + 2 * mask, places * 4)
    assert (listed.score, listed.finds_masks) == (1, True)


def test_where_places_find_every_mask_a_decoders_control_tells_nothing():
    control = control_of(earliest, [0] * 20)
    assert (control.is_high, control.finds_masks) == (True, False)


def test_a_decoders_control_bars_word_lists_and_fixed_places_but_no_honest_method(
    run, causal_model, tmp_path
):
    def mostly_first(rows):
        late = [row for row in rows if int(row.sentence_idx) % 4 == 0]
        return late + opens_with_the_pronoun(row for row in rows if row not in late)

    def attention_received(model, words, target):
        """Like attention under a causal mask, it falls with the place, whatever the weights."""
        return earliest(words) + 0.01 * model.predict([[word] for word in words])[:, target]

    data = save_toy_data(tmp_path / "first", test_groups=20, change=mostly_first)
    methods = [disguised, first_word, attention_received, "random"]
    run(data=data, model=causal_model(), methods=methods, out=tmp_path / "out")
    controls = gecobench.load_results(tmp_path / "out").description.controls
    assert {own.method for own in controls if own.is_high} == {"disguised", "first_word"}
    assert {own.method for own in controls if own.finds_masks} == {"disguised", "first_word"}
