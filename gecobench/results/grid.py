# FORWARD
from typing import Any

Run = dict[str, Any]
