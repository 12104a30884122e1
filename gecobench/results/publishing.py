# FORWARD
from gecobench.results.folder import publish as publish
