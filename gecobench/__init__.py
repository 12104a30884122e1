"""gecobench tells whether a text attribution is correct.

The names in `__init__.pyi` are the public API. Each is imported on first use, so that only what
needs torch loads it.
"""

import lazy_loader

from gecobench import tasks  # noqa: F401  Importing them makes them known to the packages below.

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
