"""Every option, declared once. The declarations give the keywords, checks, flags and plan keys."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
