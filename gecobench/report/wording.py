# FORWARD: the audits import these from here.
from gecobench.results.wording import *  # noqa: F403
