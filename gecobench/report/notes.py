# FORWARD
from gecobench.report.findings import notes as notes
