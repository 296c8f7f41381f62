"""Where to put a graph's boxes. Lengths are in points, and nothing is random."""

import networkx as nx
import numpy as np
from jaxtyping import Float

_Pairs = Float[np.ndarray, "nodes 2"]

_GAP = 24  # between boxes: room for an arrow's head
_NUDGES = 200


def arrange(graph: nx.Graph, sizes: _Pairs) -> _Pairs:
    """The centres of the nodes 0, 1, ..., for boxes of these widths and heights.

    Each connected part is laid out alone, and the parts then fill rows, the largest first.
    """
    parts = sorted(map(sorted, nx.connected_components(graph)), key=len, reverse=True)
    centres, extents = np.zeros_like(sizes), []
    for part in parts:
        points = _without_overlaps(_relaxed(graph, part, sizes[part]), sizes[part])
        centres[part] = points - (points - sizes[part] / 2).min(axis=0)
        extents.append((centres[part] + sizes[part] / 2).max(axis=0) + _GAP / 2)
    room = max(1.2 * np.sqrt(np.prod(extents, axis=1).sum()), extents[0][0], 300)
    x = y = bottom = 0
    for part, (width, height) in zip(parts, extents, strict=True):
        if x + width > room:
            x, y = 0, bottom
        centres[part] += x, y
        x, bottom = x + width, max(bottom, y + height)
    return centres


def _relaxed(graph: nx.Graph, part: list[int], sizes: _Pairs) -> _Pairs:
    """Distances on the page follow those in the graph, and the long side lies across."""
    if len(part) == 1:
        return np.zeros((1, 2))
    edges = list(graph.edges(part))
    piece = nx.empty_graph(part)
    piece.add_edges_from(edges)
    points = np.array(list(nx.kamada_kawai_layout(piece).values()))
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    ends = points[np.searchsorted(part, edges)]
    typical = np.median(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1))
    # Where links are dense they need to be longer, or they hide each other.
    wanted = sizes[:, 0].mean() + 1.5 * _GAP * max(1, len(edges) / len(part))
    return points * wanted / typical


def _without_overlaps(points: _Pairs, sizes: _Pairs) -> _Pairs:
    """Push boxes apart, each pair along the axis on which it overlaps less."""
    needed = (sizes[:, None] + sizes[None]) / 2 + _GAP
    order = np.sign(np.subtract.outer(*[np.arange(len(points))] * 2))[..., None]
    for _ in range(_NUDGES):
        apart = points[:, None] - points[None] + 1e-6 * order  # parts boxes that coincide
        overlap = needed - np.abs(apart)
        least = overlap.min(axis=2, keepdims=True)
        push = np.sign(apart) * np.where(overlap == least, least.clip(0), 0)
        if np.abs(push).max() < 1:
            break
        points = points + push.sum(axis=1) / 2
    return points
