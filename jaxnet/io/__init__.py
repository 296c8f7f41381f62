"""Files in and out. Each format loads on first use, since SBML needs an extra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
