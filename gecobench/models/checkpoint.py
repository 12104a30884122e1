# FORWARD
from gecobench.models.pretrained import Pretrained as Checkpoint  # noqa: F401
from gecobench.models.pretrained import find_pretrained as find_checkpoint  # noqa: F401
