# FORWARD
from gecobench.report.wording import *  # noqa: F403
