# FORWARD
from gecobench.data.values import *  # noqa: F403
