"""Tables in and out."""

from jaxnet.io.files import require_writable
from jaxnet.io.links import read_links, read_truth, write_links, write_truth
from jaxnet.io.nca import read_expression, read_network, write_factorization, write_verdict
from jaxnet.io.trajectories import read_trajectories, write_trajectories

__all__ = [
    "read_expression",
    "read_links",
    "read_network",
    "read_trajectories",
    "read_truth",
    "require_writable",
    "write_factorization",
    "write_links",
    "write_trajectories",
    "write_truth",
    "write_verdict",
]
