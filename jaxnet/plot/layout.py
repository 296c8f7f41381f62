"""Where to put a graph's boxes and links. Lengths are in points, and nothing is random."""

import networkx as nx
import numpy as np
from jaxtyping import Float

_Pairs = Float[np.ndarray, "nodes 2"]

_GAP = 24  # between boxes: room for an arrow's head
_NUDGES = 200
_BENDS = np.array([0, 0.08, -0.08, 0.16, -0.16, 0.24, -0.24, 0.34, -0.34, 0.46, -0.46])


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
    room = max(1.2 * np.sqrt(np.prod(extents[1:], axis=-1).sum()), extents[0][0], 300)
    x = y = bottom = 0
    for part, (width, height) in zip(parts, extents, strict=True):
        if x + width > room:
            x, y = 0, bottom
        centres[part] += x, y
        x, bottom = x + width, max(bottom, y + height)
    return centres


def bend(start: int, end: int, centres: _Pairs, sizes: _Pairs, two_way: bool) -> float:
    """The least bend that keeps a link clearest of other boxes, as Matplotlib's `arc3` takes it.

    A link that ran behind a box would seem to start there. The links of a two-way pair each keep
    to their own side.
    """
    a, b = centres[start], centres[end]
    bends = _BENDS[_BENDS > 0].clip(_GAP / 2 / np.linalg.norm(b - a)) if two_way else _BENDS
    # The page's y runs down, which turns the normal about.
    control = (a + b) / 2 + np.outer(bends, (a[1] - b[1], b[0] - a[0]))
    t = np.linspace(0, 1, 50)[:, None, None]
    curves = (1 - t) ** 2 * a + 2 * t * (1 - t) * control + t**2 * b
    inside = (np.abs(curves[:, :, None] - centres) < sizes / 2 + 4).all(axis=3)
    crossings = np.delete(inside.any(axis=0), [start, end], axis=1).sum(axis=1)
    return float(bends[crossings.argmin()])


def _relaxed(graph: nx.Graph, part: list[int], sizes: _Pairs) -> _Pairs:
    """Distances on the page follow those in the graph, and the long side lies across."""
    if len(part) == 1:
        return np.zeros((1, 2))
    edges = np.array(list(graph.edges(part)))
    # Links between busy nodes need to be longer, or they hide each other.
    degrees = np.array([len(graph[node]) for node in part])
    rows = np.searchsorted(part, edges)
    lengths = sizes[rows, 0].mean(axis=1) + _GAP * (1 + degrees[rows].prod(axis=1) ** 0.36)
    piece = nx.empty_graph(len(part))
    piece.add_weighted_edges_from(zip(*rows.T.tolist(), lengths / lengths.mean(), strict=True))
    points = np.array(list(nx.kamada_kawai_layout(piece).values()))
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    found = np.linalg.norm(points[rows[:, 0]] - points[rows[:, 1]], axis=1)
    return points * np.median(lengths / found)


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
