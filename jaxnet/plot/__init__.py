"""Figures. They need the `plot` extra."""

from jaxnet.core.errors import MissingExtraError

try:
    from jaxnet.plot.nca import activities, parts
    from jaxnet.plot.summary import overview, save
except ModuleNotFoundError as error:
    raise MissingExtraError("plot") from error

__all__ = ["activities", "overview", "parts", "save"]
