"""Whether today's output holds all of the release's. It may hold more, and be worded otherwise."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TABLES = ("scores", "words", "masks", "predictions", "training")
JOINED_ALL = {"generic-attention", "alti-logit", "context-cite", "gim"}
"""The methods that "all" has gained since the release."""
FAITHFULNESS = ("comprehensiveness", "sufficiency")
"""They are computed again, as their version was raised."""
_KEYS = ("dataset", "model", "regime", "seed", "method", "sentence_idx", "target", "epoch")


def read_json(path):
    return json.loads(Path(path).read_bytes())


def files_in(folder):
    """Each file's content, apart from locks."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def changed_files(folder, original):
    """Those that were added, removed or rewritten."""
    return sorted({name for name, _ in files_in(folder).items() ^ files_in(original).items()})


def assert_holds(found, expected, *, but=(), tolerance=1e-9, where=""):
    """For JSON values. The keys in `but` are passed over, at any depth."""
    if isinstance(expected, dict):
        if {"cells", "regimes"} <= expected.keys():
            expected = _with_models_regimes(expected)
        parts = [key for key in expected if key not in but]
        assert [key for key in parts if key not in found] == [], where
    elif isinstance(expected, list):
        parts = range(len(expected))
        assert len(found) == len(expected), where
    else:
        parts = []
        assert found == pytest.approx(expected, abs=tolerance), where
    for part in parts:
        inner = f"{where}/{part}"
        assert_holds(found[part], expected[part], but=but, tolerance=tolerance, where=inner)


def _with_models_regimes(run):
    """A run.json of the first release, with its regimes where they are now: under its model."""
    regimes = {
        name: {"title": own["title"], "settings": own["settings"]}
        for name, own in run["regimes"].items()
    }
    models = {name: own | {"regimes": regimes} for name, own in run["models"].items()}
    kinds = {name: {"kind": own["kind"]} for name, own in run["regimes"].items()}
    notes = [note for note in run["notes"] if "not the paper's model" not in note]
    return run | {"models": models, "regimes": kinds, "notes": notes}


def assert_holds_table(found, expected, *, tolerance=1e-9):
    """The same rows in any order, and at least the same columns."""
    keys = [key for key in _KEYS if key in expected]
    found, expected = (_sorted(table, keys) for table in (found[expected.columns], expected))
    if "rma_unreliable" in expected:
        # A ratio to a zero-shot model that is not admitted is no longer given.
        is_given = ~found["rma_unreliable"].to_numpy()
        ratios = expected.filter(regex="^rma(?!_pattern)").columns
        assert found.loc[~is_given, "rma"].isna().all()
        assert_holds_table(*(own.loc[is_given, [*keys, "rma"]] for own in (found, expected)))
        expected = expected.drop(columns=ratios)
    for name in expected:
        own, wanted = _values(found[name]), _values(expected[name])
        if pd.api.types.is_float_dtype(wanted) or wanted.isna().all():
            own, wanted = own.astype(float), wanted.astype(float)
            np.testing.assert_allclose(own, wanted, rtol=0, atol=tolerance, err_msg=name)
        else:
            assert own.dropna().to_dict() == wanted.dropna().to_dict(), name


def assert_holds_leaderboard(found, path):
    """Ranks and tests are worked out when a run is read, by today's procedure."""
    inferred = ["rank", "difference", "difference_low", "difference_high", "p", "p_holm"]
    assert set(inferred) <= set(found)
    assert_holds_table(found, pd.read_csv(path).drop(columns=inferred))


def assert_holds_run(results, folder, tables=TABLES, but=()):
    """`seconds` are compared too, and no computation would take the same time again."""
    stored = {name: pd.read_parquet(folder / f"{name}.parquet") for name in tables}
    for name, table in (stored | {"summary": pd.read_csv(folder / "summary.csv")}).items():
        columns = [column for column in table if not column.startswith(but)]
        assert_holds_table(_released_methods(getattr(results, name)), table[columns])


def _released_methods(table):
    return table[~table["method"].isin(JOINED_ALL)] if "method" in table else table


def _sorted(table, keys):
    return table.iloc[np.lexsort([table[key].astype(str).to_numpy(str) for key in keys])]


def _values(column):
    """A line for each item, if the cells hold lists."""
    return column.reset_index(drop=True).explode(ignore_index=True).infer_objects()
