"""Fast, exact evolutionary-robotics studies in JAX.

Each name is imported when it is first used, so that importing the package starts nothing.
"""

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
