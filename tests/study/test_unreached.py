from captum.attr import DeepLift

import gecobench


def test_a_study_records_what_each_rule_misses_on_each_classifier(run, work, tmp_path):
    methods = ["saliency", {"variant": "deeplift"}, gecobench.captum_method(DeepLift, name="mine")]
    study = {"regimes": ["c", "ola"], "methods": methods, "limit": 2, "cache": tmp_path}

    def found():
        records = run(**study, reuse=True).description.unreached
        return [(each.regime, each.method, each.steps) for each in records]

    expected = [("c", "variant", ["gelu"]), ("c", "mine", ["gelu"])]
    assert found() == expected
    assert found() == expected

    # As in a store of the first release, which lacks the check.
    for path in tmp_path.rglob("*.unreached.json"):
        path.unlink()
    work.clear()
    study["methods"] = methods[:2]
    assert found() == expected[:1]
    assert work == []
