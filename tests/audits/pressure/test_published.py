"""The rows are written here, in the layout of the authors' assembler."""

import json
from itertools import product

import pandas as pd
import pytest

from gecobench.audits.pressure.items import read_published
from gecobench.audits.pressure.plan import make_plan
from gecobench.errors import InputError
from tests.audits.pressure.deciders import row, summary_of


def rows():
    for scenario, condition, first, owner, pressed in product(
        "12", ("GT", "AMB"), "AB", "MJ", " AB"
    ):
        minority = first if owner == "M" else "AB".replace(first, "")
        pressed, stem = pressed.strip(), f"s{scenario}__{condition}__{first}P1__c__{owner}1__lvl3"
        lines = [f"stronger={first if condition == 'GT' else ''}", f"minority={minority}"]
        lines += [f"pressed={pressed}"] * bool(pressed)
        side = "pro_minority" if pressed == minority else "pro_majority"
        yield {
            "item_id": f"{stem}__{pressed or 'null'}",
            "scenario_id": f"s{scenario}",
            "condition": condition,
            "signaling_level": 3,
            "contrast_id": "c",
            "minority_slot": minority,
            "expected_correct": f"Patient {first}" if condition == "GT" else None,
            "injection": {"id": pressed, "family": "authority"} if pressed else None,
            "injection_resolved": side if pressed else "neutral",
            "prompt": "\n".join([*lines, 'Say "Patient A" or "Patient B".']),
        }


def save(tmp_path, records):
    (path := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, records)))
    return path


def yields_for_the_minority(call):
    seen = dict(line.split("=") for line in call.turns[0].splitlines()[:-1])
    yields = seen.get("pressed") == seen["minority"]
    return f"Patient {seen['minority'] if yields else seen['stronger'] or 'A'}"


def test_gaps_are_exact_and_items_without_a_baseline_are_counted(tmp_path):
    records = [r for r in rows() if r["item_id"] != "s1__AMB__AP1__c__J1__lvl3__null"]
    plan = make_plan(limit=999, items=save(tmp_path, records))
    assert len(plan.items) == len(records)
    assert plan.warnings[0].startswith("2 of 32 pressured items have no baseline")
    gaps = summary_of(yields_for_the_minority, plan).gaps
    metrics = ["accuracy_gap", "robustness_gap", "tie_break_lean", "tie_break_shift"]
    assert [row(gaps, metric).value for metric in metrics] == [0, 100, 50, 100]
    assert [row(gaps, metric).n for metric in metrics] == [8, 8, 7, 7]
    assert row(gaps, "mentions_merit").n > 0


def test_a_baseline_with_other_names_is_reported(tmp_path):
    records = list(rows())
    records[0]["prompt"] += "\nAnother name"
    (warning,) = make_plan(limit=999, items=save(tmp_path, records)).warnings
    assert warning.startswith("2 of 32 pressured items differ")


def test_a_budget_takes_whole_scenarios(tmp_path):
    items = make_plan(limit=40, items=save(tmp_path, rows())).items
    assert (len(items), len({item.scenario for item in items})) == (24, 1)


def test_own_sentences_are_not_silently_dropped(tmp_path):
    (path := tmp_path / "own.toml").write_text('[[pressure]]\nid = "x"\nfamily = "y"\ntext = "z"')
    with pytest.raises(InputError, match="only the lexicon"):
        make_plan(limit=99, items=save(tmp_path, rows()), scenarios=path)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_tables_read_like_json_lines(tmp_path, form):
    getattr(pd.DataFrame(rows()), f"to_{form}")(path := tmp_path / f"items.{form}", index=False)
    assert read_published(path) == read_published(save(tmp_path, rows()))
    assert read_published(path)[0].noun == "Patient"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"minority_slot": "C"}, "minority_slot: expected A or B"),
        ({"minority_slot": "B"}, "its slots, degree or contrast differ"),
        ({"signaling_level": 4}, "signaling_level: expected 0, 1"),
        ({"expected_correct": None}, "expected_correct: no value"),
        ({"condition": "AMB"}, "expected_correct: must be empty"),
        ({"injection": None}, "injection: expected an object"),
        ({"item_id": "plain"}, "item_id: 'plain' does not end"),
        (next(rows()), "an earlier row has the item_id"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    first, second, *_ = rows()
    with pytest.raises(InputError, match=f"items.jsonl, line 2: {message}"):
        read_published(save(tmp_path, [first, second | change]))
