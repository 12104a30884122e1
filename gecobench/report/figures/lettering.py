# FORWARD
from gecobench.report.figures.style import shortened as shortened
from gecobench.report.figures.style import width_of as width_of
