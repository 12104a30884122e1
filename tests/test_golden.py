import numpy as np

from tests.golden import outputs, recorded


def test_results_change_only_with_their_version(tmp_path):
    found, known = outputs(tmp_path), recorded()
    assert [name for name in found if name not in known] == [], "run python -m tests.golden"
    changed = [name for name in found if not np.allclose(found[name], known[name], 0, 5e-4)]
    assert changed == [], "raise their versions, then run python -m tests.golden"
