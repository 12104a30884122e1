# FORWARD
from gecobench.report.scorecard import score as score
