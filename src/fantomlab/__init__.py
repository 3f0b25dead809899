"""A side-channel evaluation lab.

The names in `__all__`, here and in each module whose name has no leading underscore, are the public
interface. They load on first use, so that importing the package costs nothing.
"""

import lazy_loader

from fantomlab._core import register_former_modules as _register_former_modules

_MODULES = ("analysis", "capture", "ciphers", "datasets", "firmware", "masking")

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in _MODULES]

_register_former_modules()
