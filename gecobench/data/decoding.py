# FORWARD
from gecobench.files import decode, read_bytes  # noqa: F401
