"""A side-channel evaluation lab.

The names in `__all__`, here and in each module whose name has no leading underscore, are the public
interface. They load on first use, so that importing the package costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
