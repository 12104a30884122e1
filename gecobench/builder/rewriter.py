# FORWARD
from gecobench.tasks.gender.builder.rewriter import rewrite  # noqa: F401
