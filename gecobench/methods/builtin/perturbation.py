"""Methods that watch the explained output as words are removed.

LIME and Kernel SHAP draw and fit as their libraries do. Only the model's passes in between are
ours, so that many sentences' perturbations can share them.
"""

from functools import partial
from itertools import islice

import numpy as np
import torch
from captum.attr import KernelShap
from lime.lime_text import LimeTextExplainer
from numpy.typing import NDArray
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from gecobench.errors import UnsupportedError
from gecobench.methods.outputs import OUTPUTS, Coalitions, Values, on_all_words, values_of
from gecobench.models.classifier import Classifier
from gecobench.models.encoding import Batch


def occlusion(model: Classifier, batch: Batch, *, output: str, baseline: str) -> Tensor:
    """The fall in the output when one word is removed."""
    coalitions = [~np.eye(words + 1, words, -1, dtype=bool) for words in _sizes(batch)]
    values = values_of(model, batch, coalitions, OUTPUTS[output], baseline)
    return _spread(batch, [own[0] - own[1:] for own in values])


def lime(model: Classifier, batch: Batch, *, samples: int, output: str, baseline: str) -> Tensor:
    """lime's weighted ridge regression, with a feature for each position."""
    coalitions = list(map(partial(_lime_sample, samples), _sizes(batch), batch.seeds))
    values = values_of(model, batch, coalitions, OUTPUTS[output], baseline)
    return _spread(batch, list(map(_lime_fit, coalitions, values)))


def kernel_shap(
    model: Classifier, batch: Batch, *, samples: int, output: str, baseline: str
) -> tuple[Tensor, dict[str, list[bool]]]:
    """Captum's Kernel SHAP, with the fit in double precision.

    A sentence is underdetermined if its coalitions cannot tell all its words apart. It then gets
    the solution of least norm.
    """
    coalitions = list(map(partial(_shapley_sample, samples), _sizes(batch), batch.seeds))
    values = values_of(model, batch, coalitions, OUTPUTS[output], baseline)
    underdetermined = [np.linalg.matrix_rank(1.0 * own) < own.shape[1] for own in coalitions]
    scores = _spread(batch, list(map(_shapley_fit, coalitions, values)))
    return scores, {"underdetermined": underdetermined}


def context_cite(
    model: Classifier,
    batch: Batch,
    *,
    samples: int,
    alpha: float,
    source: str,
    output: str,
    baseline: str,
) -> Tensor:
    """Cohen-Wang et al., 2024: a lasso on random halves of the sources, each a word or a passage.

    A passage's words share its score equally.
    """
    owners = [_sources(batch, row, source) for row in range(len(batch))]
    halves = [
        np.random.RandomState(seed).rand(samples, own.max() + 1) < 0.5
        for seed, own in zip(batch.seeds, owners, strict=True)
    ]
    # The extra last column keeps the words that are in no passage.
    padded = (np.pad(kept, [(0, 0), (0, 1)], constant_values=True) for kept in halves)
    coalitions = [kept[:, own] for kept, own in zip(padded, owners, strict=True)]
    values = values_of(model, batch, coalitions, OUTPUTS[output], baseline)
    scores = []
    for row, (kept, own) in enumerate(zip(halves, owners, strict=True)):
        tokens = _answer_tokens(model, int(batch.targets[row]))
        scaler = StandardScaler()
        fit = Lasso(alpha, max_iter=10_000).fit(scaler.fit_transform(kept), values[row] / tokens)
        weights = tokens * fit.coef_ / scaler.scale_ / np.bincount(own[own >= 0])
        scores.append(np.append(weights, 0)[own])
    return _spread(batch, scores)


def _sources(batch: Batch, row: int, source: str) -> NDArray[np.int64]:
    """Return the source of each visible word, counted from 0, or −1 if it is in none."""
    visible = batch.visible_words(row)
    if source == "word":
        return np.arange(len(visible))
    if max(batch.passages(row), default=-1) < 0:
        raise UnsupportedError("its sources are set to be passages, and a row has none")
    numbers = np.array(batch.passages(row))[visible]
    return np.where(numbers < 0, -1, np.searchsorted(np.unique(numbers[numbers >= 0]), numbers))


def _answer_tokens(model: Classifier, target: int) -> int:
    try:
        return max(len(model.label_ids[target]), 1)
    except UnsupportedError:
        return 1


def _lime_sample(samples: int, words: int, seed: int) -> Coalitions:
    random = np.random.RandomState(seed)
    kept = np.ones((samples, words), dtype=bool)
    for row, removed in enumerate(random.randint(1, words + 1, samples - 1), start=1):
        kept[row, random.permutation(words)[:removed]] = False
    return kept


def _lime_fit(kept: Coalitions, values: Values) -> Values:
    cosine_distances = 1 - np.sqrt(kept.mean(axis=1))
    _, weights, *_ = LimeTextExplainer().base.explain_instance_with_data(
        1.0 * kept, values[:, None], 100 * cosine_distances, 0, kept.shape[1], "none"
    )
    return np.array([weight for _, weight in sorted(weights)])


def _shapley_sample(samples: int, words: int, seed: int) -> Coalitions:
    if words == 1:
        return np.array([[True], [False]])
    sizes = torch.arange(words, dtype=torch.float)
    kernel = ((words - 1) / (sizes * (words - sizes))).nan_to_num(posinf=0)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        draws = KernelShap(torch.sum).kernel_shap_perturb_generator(
            sizes,
            num_interp_features=words,
            num_select_distribution=torch.distributions.Categorical(kernel),
        )
        return torch.cat(list(islice(draws, samples))).bool().numpy()


def _shapley_fit(kept: Coalitions, values: Values) -> Values:
    # The full and the empty coalition weigh so much that the scores add up to their difference.
    weights = np.where(kept.all(axis=1) | ~kept.any(axis=1), 1e6, 1)
    return LinearRegression().fit(1.0 * kept, values, weights).coef_


def _sizes(batch: Batch) -> list[int]:
    return [len(batch.visible_words(row)) for row in range(len(batch))]


def _spread(batch: Batch, scores: list[Values]) -> Tensor:
    return batch.spread([on_all_words(batch, row, own) for row, own in enumerate(scores)])
