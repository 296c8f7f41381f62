"""Figures. They need the `plot` extra."""

from jaxnet.core.errors import MissingExtraError

try:
    from jaxnet.plot.graph import network
    from jaxnet.plot.nca import activities, parts
    from jaxnet.plot.ranking import curves
    from jaxnet.plot.series import trajectories
    from jaxnet.plot.studies import study
    from jaxnet.plot.summary import overview, save
    from jaxnet.plot.terms import coefficients
except ModuleNotFoundError as error:
    raise MissingExtraError("plot") from error

__all__ = [
    "activities",
    "coefficients",
    "curves",
    "network",
    "overview",
    "parts",
    "save",
    "study",
    "trajectories",
]
