# FORWARD
from gecobench.results.results import Results as Results
