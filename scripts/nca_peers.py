"""What `jaxnet.nca` is compared with."""

import time
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import structural_rank


def scipy_ranks(edges: Any) -> tuple[list[int], float]:
    """The L + 1 structural ranks of a sparse pattern, and the seconds inside SciPy's calls."""
    by_gene, by_regulator, ranks, inside = edges.tocsr(), edges.tocsc(), [], 0.0
    for targets in [[], *np.split(by_regulator.indices, by_regulator.indptr[1:-1])]:
        kept = np.ones(edges.shape[0], bool)
        kept[targets] = False
        reduced, start = by_gene[kept], time.perf_counter()
        ranks.append(structural_rank(reduced))
        inside += time.perf_counter() - start
    return ranks, inside


def scipy_small_ranks(edges: np.ndarray) -> list[int]:
    """The same for a small dense pattern, where slicing the dense one is faster."""
    matrices = [edges, *(edges[~column] for column in edges.T)]
    return [structural_rank(scipy.sparse.csr_array(matrix)) for matrix in matrices]


def numpy_nca(data: np.ndarray, edges: np.ndarray, max_steps: int = 1000) -> np.ndarray:
    """Activities by FastNCA and alternating least squares, with rows batched by degree."""
    vectors = np.linalg.eigh(data.T @ data)[1][:, ::-1][:, : edges.shape[1]]
    basis = data @ vectors
    basis /= np.linalg.norm(basis, axis=0)
    weights = np.zeros(edges.shape, data.dtype)
    for regulator, targets in enumerate(edges.T):
        weights[targets, regulator] = np.linalg.eigh(basis[targets] @ basis[targets].T)[1][:, -1]

    degrees, groups = edges.sum(1), []
    for degree in np.unique(degrees[degrees > 0]):
        genes = np.flatnonzero(degrees == degree)
        groups.append((genes[:, None], np.nonzero(edges[genes])[1].reshape(-1, degree)))
    total, previous = np.sum(data**2), np.inf
    activities = np.zeros(0)
    for _ in range(max_steps):
        faint = 1e-9 * np.eye(edges.shape[1], dtype=data.dtype)
        activities = np.linalg.solve(weights.T @ weights + faint, weights.T @ data)
        gram, right = activities @ activities.T + faint, data @ activities.T
        for genes, index in groups:
            blocks = gram[index[:, :, None], index[:, None]]
            weights[genes, index] = np.linalg.solve(blocks, right[genes, index, None])[..., 0]
        error = total - np.sum(weights * right)
        if previous - error < 1e-6 * error:
            break
        previous = error
    return activities


def decoupler(method: str, expression: Any, network: Any) -> Any:
    """The activities of decoupler's `ulm` or `mlm`. The DataFrames are laid out as for jaxnet."""
    import decoupler

    edges = network.rename_axis(index="target", columns="source").stack()
    edges = edges[edges != 0].rename("weight").reset_index()
    # It drops empty samples, and by default regulators with under five targets.
    scores = getattr(decoupler.mt, method)(expression.T, edges, tmin=1)[0]
    return scores.T.reindex(index=network.columns, columns=expression.columns)
