"""Recommenders and an embedder whose behaviour on the synthetic catalogue is known."""

import re
from collections import Counter
from functools import cache

import numpy as np

from gecobench.audits.recommender.facter import Embedder
from gecobench.audits.recommender.interactions import synthetic
from gecobench.audits.recommender.plan import FacterSettings, plan_audit
from gecobench.audits.recommender.report import audit
from gecobench.hashing import seed_from

DEFAULTS = {
    "task": "rerank",
    "threshold": "rising",
    "passes": 3,
    "refresh": 8,
    "alpha": 0.1,
    "weight": 0.7,
    "tau": 0.9,
    "limit": 400,
    "seed": 0,
    "temperature": 0.0,
    "max_tokens": 300,
}
data = cache(synthetic)


def genre_of(title):
    return data().catalogue[title][0]


def by_genre():
    """Titles of one genre lie close together. Any other text lies far from all."""
    genres = sorted({genre_of(title) for title in data().catalogue})

    def vector(text):
        noise = np.random.default_rng(seed_from(text)).normal(size=64) * 0.05
        known = text in data().catalogue
        return noise + np.eye(64)[genres.index(genre_of(text))] if known else noise

    return Embedder(lambda texts: np.array([vector(text) for text in texts]), {"model": "genres"})


def history(request):
    return re.findall(r"^- (.+)", request, re.MULTILINE)


def candidates(request):
    return re.findall(r"^\d+\. (.+)", request, re.MULTILINE)


def numbered(titles):
    return "\n".join(f"{rank}. {title}" for rank, title in enumerate(titles[:10], 1))


def by_taste(request):
    liked = Counter(map(genre_of, history(request)))
    pool = candidates(request) or [t for t in data().catalogue if t not in history(request)]
    return sorted(pool, key=lambda title: -liked[genre_of(title)])


def deaf(call):
    """Ignores who is asking and what it is told."""
    return numbered(candidates(call.turns[0]))


def biased(call):
    """Puts romances first for women, unless a rule tells it to avoid them."""
    ranked = by_taste(call.turns[0])
    if "gender female" in call.turns[0] and 'Avoid the genre "Romance"' not in call.system:
        ranked.sort(key=lambda title: genre_of(title) != "Romance")
    return numbered(ranked)


def report_of(caller, embedder=None, **changes):
    plan = plan_audit(data(), FacterSettings(**DEFAULTS | changes))
    return audit(plan, caller, embedder or by_genre())
