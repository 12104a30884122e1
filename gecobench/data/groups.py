# FORWARD
from gecobench.data.dataset import hold_out, sample_groups  # noqa: F401
