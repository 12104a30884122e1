"""The tasks that gecobench knows. Each declares, generates and builds its own data."""

from gecobench.data.task import TASKS, Task
from gecobench.tasks.agreement import AGREEMENT
from gecobench.tasks.gender import GENDER
from gecobench.tasks.planted import PLANTED_CONTEXT, PLANTED_ORDER, PLANTED_WORD

PAIRS = Task("pairs", version=1, mask="any")
"""A user's own minimal pairs, masked where their variants differ."""

TASKS.extend([GENDER, PLANTED_WORD, PLANTED_ORDER, PLANTED_CONTEXT, AGREEMENT, PAIRS])
