"""Slow and plain answers to check `jaxnet.nca` against."""

import numpy as np
import scipy.linalg
import scipy.sparse
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse.csgraph import structural_rank

PAPER = "11010,00110,00110,11010,00111,01011,10101,11101,10001,01101"


def pattern(rows):
    rows = rows.split(",") if isinstance(rows, str) else rows
    return np.array([[int(cell) for cell in row] for row in rows])


def patterns(genes, regulators):
    cells = st.sampled_from([False, False, True])
    return arrays(bool, (genes, regulators), elements=cells, fill=st.nothing())


def structural_ranks(edges):
    matrices = [edges, *(edges * (column == 0)[:, None] for column in edges.T)]
    return [structural_rank(scipy.sparse.csr_array(matrix)) for matrix in matrices]


def by_jacobian(edges, measured):
    """Which activities, which regulators' weights and which fitted values no null vector moves."""
    random = np.random.default_rng(0)
    (genes, samples), (rows, columns) = measured.shape, np.nonzero(edges)
    weights = (edges != 0) * random.normal(size=edges.shape)
    activities = random.normal(size=(edges.shape[1], samples))
    in_weights = np.zeros((genes, samples, len(rows)))
    in_weights[rows, :, np.arange(len(rows))] = activities[columns]
    jacobian = np.c_[in_weights.reshape(genes * samples, -1), np.kron(weights, np.eye(samples))]
    null = scipy.linalg.null_space(jacobian * measured.reshape(-1, 1), 1e-10)
    move = null @ random.normal(size=null.shape[1])

    # What only changes scale moves in proportion to itself.
    ratios = move[len(rows) :].reshape(activities.shape) / activities
    alike = np.sum(np.abs(ratios[:, :, None] - ratios[:, None]) < 1e-7, axis=2)
    seen = np.sum((edges != 0).T @ measured, axis=1, keepdims=True)
    scales = move[: len(rows)] / weights[rows, columns]
    steady = [k in columns and np.ptp(scales[columns == k]) < 1e-7 for k in range(len(ratios))]
    fitted = np.abs(jacobian @ move).reshape(measured.shape) < 1e-8
    return (alike > 1) & (2 * alike > seen), np.array(steady), fitted
