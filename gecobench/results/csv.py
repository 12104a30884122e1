# FORWARD
from gecobench.results.folder import as_csv as as_csv
