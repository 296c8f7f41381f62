"""Trajectories to and from tables. See docs/reference/tables.md."""

from jaxnet.io.trajectories.reading import TableTrajectories, read_trajectories
from jaxnet.io.trajectories.writing import write_trajectories

__all__ = ["TableTrajectories", "read_trajectories", "write_trajectories"]
