"""gecobench tells whether a text attribution is correct.

The names in `__init__.pyi` are the public API. Each is imported on first use, so that only what
needs torch loads it.
"""

from importlib import import_module

import lazy_loader

# These register the tasks and their data with the packages below them.
import_module("gecobench.tasks")
import_module("gecobench.suite")

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
