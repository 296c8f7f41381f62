"""The links called, as a diagram."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.legend_handler import HandlerPatch
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Patch
from matplotlib.textpath import text_to_path

from jaxnet.core.errors import require_count
from jaxnet.core.names import places_of
from jaxnet.estimators.fit import Fit
from jaxnet.io.graphs import INTERACTIONS, Link, called_links
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.plot.figure import Figure
from jaxnet.plot.layout import arrange, bend
from jaxnet.plot.style import SIGN_COLOURS, add_legend, printable, share

_HEADS = {1: "-|>", -1: "|-|,widthA=0,widthB=0.35", 0: "->"}
_FILL, _FONT_SIZE = "#f4f4f4", 10
_MOST_UNLINKED = 20
_LEAST_PAGE, _MARGIN, _HEADER, _FOOTER = (470, 130), 20, 30, 50  # points


def network(
    fit: Fit | ReactionNetwork, around: Sequence[str] | None = None, *, most: int = 250
) -> Figure:
    """Draw the links called as a diagram.

    An arrow activates and a bar inhibits. A link is the bolder, the surer it is.

    A species that acts on itself has an outline in that link's colour.

    Args:
        fit: A fit, or a known network.
        around: Draw only the links to and from these species.
        most: Draw at most this many links, the best ones.
    """
    require_count(most, "most")
    called = called_links(fit)
    own = {link.source: link for link in called if link.source == link.target}
    between = [link for link in called if link.source != link.target]
    wanted = set(fit.species)
    if around is not None:
        wanted = {fit.species[place] for place in places_of(around, fit.species, "around")}
    links = [link for link in between if link.source in wanted or link.target in wanted][:most]
    shown = {name for link in links for name in (link.source, link.target)}
    unlinked = wanted - {name for link in between for name in (link.source, link.target)}
    if len(unlinked) <= _MOST_UNLINKED or not links:
        shown |= set([name for name in fit.species if name in unlinked][:most])
    names = [name for name in fit.species if name in shown]

    place = {name: index for index, name in enumerate(names)}
    graph = nx.empty_graph(len(names))
    graph.add_edges_from((place[link.source], place[link.target]) for link in links)
    sizes = np.array([_box_size(name) for name in names])
    centres = arrange(graph, sizes)
    figure, axes = _page(centres, sizes)
    boxes = [
        _draw_species(axes, name, centre, size, own.get(name))
        for name, centre, size in zip(names, centres, sizes, strict=True)
    ]
    pairs = {(link.source, link.target) for link in links}
    confidences, scale = _confidences(links)
    for link, confidence in reversed(list(zip(links, confidences, strict=True))):
        start, end = place[link.source], place[link.target]
        rad = bend(start, end, centres, sizes, two_way=(link.target, link.source) in pairs)
        route = {"patchA": boxes[start], "patchB": boxes[end], "connectionstyle": f"arc3,rad={rad}"}
        axes.add_artist(_arrow(centres[start], centres[end], link.sign, confidence, **route))

    title = f"{share(len(links), len(between))} link{'s' * (len(between) != 1)}"
    title += f" among {share(len(names), len(fit.species))} species"
    axes.set_title(f"{fit.method}: {title}" if isinstance(fit, Fit) else title, parse_math=False)
    _add_key(figure, links, [own[name] for name in names if name in own], scale)
    return figure


def _confidences(links: Sequence[Link]) -> tuple[Sequence[Any], dict[str, float]]:
    """From 0 to 1 for each link, and some of these values in words."""
    if links and links[0].probability is not None:
        return [link.probability for link in links], {f"p = {p:g}": p for p in (1, 0.75, 0.5)}
    # Scores have no scale, so their ranks stand in.
    scores, ranks = np.unique([link.score or 0 for link in links], return_inverse=True)
    if len(scores) < 2:
        return [0.8] * len(links), {}
    scale = {f"score {scores[-1]:.2g}": 1, f"score {scores[0]:.2g}": 0.4}
    return (0.4 + 0.6 * ranks / ranks.max()).tolist(), scale


def _arrow(start: Any, end: Any, sign: int, confidence: float, **route: Any) -> FancyArrowPatch:
    style = {"arrowstyle": _HEADS[sign], "color": SIGN_COLOURS[sign], **_stroke(confidence)}
    return FancyArrowPatch(start, end, shrinkB=5, mutation_scale=12, **style, **route)


def _stroke(confidence: float) -> dict[str, Any]:
    return {"linewidth": 0.6 + confidence**3, "alpha": 0.3 + 0.65 * float(confidence) ** 2}


def _box_size(name: str) -> tuple[float, float]:
    font = FontProperties(size=_FONT_SIZE)
    width, *_ = text_to_path.get_text_width_height_descent(printable(name), font, ismath=False)
    return max(width + 10, 20.0), _FONT_SIZE + 8.0


def _page(centres: np.ndarray, sizes: np.ndarray) -> tuple[Figure, Axes]:
    """Its axes measure points, so that a box fits its name however large the network is."""
    low, high = (centres - sizes / 2).min(axis=0), (centres + sizes / 2).max(axis=0)
    width, height = np.maximum(high - low + 2 * _MARGIN, _LEAST_PAGE)
    whole, (x, y) = height + _HEADER + _FOOTER, (low + high) / 2
    figure = Figure(figsize=(width / 72, whole / 72))
    axes = figure.add_axes((0, _FOOTER / whole, 1, height / whole))
    axes.set(xlim=(x - width / 2, x + width / 2), ylim=(y + height / 2, y - height / 2))
    axes.set_axis_off()
    return figure, axes


def _draw_species(
    axes: Axes, name: str, centre: np.ndarray, size: np.ndarray, own: Link | None
) -> Patch:
    box = FancyBboxPatch(
        tuple(centre - size / 2),
        *size,
        boxstyle="round,pad=0,rounding_size=5",
        facecolor=_FILL,
        edgecolor=SIGN_COLOURS[own.sign] if own else "0.85",
        linewidth=0.8,
        zorder=2,
    )
    x, y = centre
    style = {"ha": "center", "va": "center_baseline", "fontsize": _FONT_SIZE}
    axes.text(x, y, printable(name), parse_math=False, **style)
    return axes.add_patch(box)


def _add_key(
    figure: Figure, links: Sequence[Link], own: Sequence[Link], scale: dict[str, float]
) -> None:
    marks: dict[str, Any] = {}
    for sign, colour in SIGN_COLOURS.items():
        if any(link.sign == sign for link in links):
            marks[INTERACTIONS[sign]] = _arrow((0, 0), (1, 0), sign, 1)
        if any(link.sign == sign for link in own):
            marks["decays" if sign < 0 else f"{INTERACTIONS[sign]} itself"] = Patch(
                facecolor=_FILL, edgecolor=colour
            )
    marks |= {text: Line2D([], [], color="0.2", **_stroke(p)) for text, p in scale.items()}
    if marks:
        style = {"loc": "lower center", "ncols": -(-len(marks) // 2), "fontsize": 9}
        handlers = {FancyArrowPatch: HandlerPatch(_arrow_in_key)}
        add_legend(figure, marks, handler_map=handlers, **style)


def _arrow_in_key(orig_handle: FancyArrowPatch, width: float, height: float, **_: Any) -> Patch:
    ends, head = ((0, height / 2), (width, height / 2)), orig_handle.get_arrowstyle()
    return FancyArrowPatch(*ends, arrowstyle=head, shrinkA=0, shrinkB=0, mutation_scale=12)
