"""Infer biological networks from noisy trajectories, in JAX."""

import lazy_loader

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
