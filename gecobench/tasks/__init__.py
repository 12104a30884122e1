"""The tasks that gecobench knows. Each declares, generates and builds its own data.

`import gecobench` imports them, so they import what is slow, such as NumPy, only to use it.
"""

from gecobench.data.task import register
from gecobench.tasks import agreement, context, gender, pairs, planted, shortcut

register(gender.GENDER)  # First, as it lends its prompts to classes of no task.
register(*planted.PLANTED)
register(agreement.AGREEMENT)
register(*context.CONTEXT)
register(pairs.PAIRS)
register(shortcut.SHORTCUT)
