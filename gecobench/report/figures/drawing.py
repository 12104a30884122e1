# FORWARD
from gecobench.report.saving import Picture as Picture
