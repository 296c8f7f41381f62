"""Figures. They need the `plot` extra."""

from jaxnet.plot.summary import overview, save

__all__ = ["overview", "save"]
