from captum.attr import DeepLift

import gecobench


def test_a_study_records_what_each_rule_misses_on_each_classifier(run):
    methods = ["saliency", {"variant": "deeplift"}, gecobench.captum_method(DeepLift, name="mine")]
    found = run(regimes=["c", "ola"], methods=methods, limit=2).description.unreached
    assert [(each.regime, each.method, each.steps) for each in found] == [
        ("c", "variant", ["gelu"]),
        ("c", "mine", ["gelu"]),
    ]
