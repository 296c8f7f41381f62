"""The links called, in the formats that Cytoscape imports."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from jaxnet.core.errors import require, shortlist
from jaxnet.estimators.fit import Fit
from jaxnet.io.files import PathLike, atomically
from jaxnet.io.markup import NOT_IN_XML, write_xml
from jaxnet.kinetics.network import ReactionNetwork

INTERACTIONS = {1: "activates", -1: "inhibits", 0: "affects"}

_GRAPHML_TYPES = {
    "name": "string",
    "interaction": "string",
    "sign": "int",
    "probability": "double",
    "score": "double",
}
_NOT_IN_GRAPHML = re.compile(rf"\A\Z|{NOT_IN_XML.pattern}")
_NOT_IN_SIF = re.compile(r"\A\Z|\A\s|\s\Z|[\x00-\x1f\ud800-\udfff]")


class Link(NamedTuple):
    """`sign` is 0 where it is not known."""

    source: str
    target: str
    sign: int
    probability: float | None
    score: float | None

    @property
    def interaction(self) -> str:
        # A fit cannot tell self-repression from decay, which every species has.
        return "decays" if self.source == self.target and self.sign < 0 else INTERACTIONS[self.sign]


def called_links(network: Fit | ReactionNetwork) -> list[Link]:
    """Best first. The links of a `ReactionNetwork` have no sign, probability or score."""
    matrices = None, None, None
    if isinstance(network, Fit):
        network.require_single()
        matrices = network.signs, network.probabilities, network.scores
    pairs, names = np.nonzero(np.asarray(network.links)), network.species
    columns = [[None] * len(pairs[0]) if m is None else np.asarray(m)[pairs] for m in matrices]
    links = [
        Link(names[source], names[target], int(sign or 0), probability, score)
        for target, source, sign, probability, score in zip(*pairs, *columns, strict=True)
    ]
    return sorted(links, key=lambda link: -(link.score or 0))


def write_graphml(network: Fit | ReactionNetwork, path: PathLike) -> None:
    """Write the species and the links called as GraphML.

    A link has its interaction, sign, probability and score.
    """
    rule = "GraphML cannot hold a name that is empty or has a control character"
    _refuse_names(network.species, _NOT_IN_GRAPHML, path, rule)
    edges = [(link, _attributes(link)) for link in called_links(network)]
    root = Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    for key in edges[0][1] if edges else ():
        declaration = {"id": key, "for": "edge", "attr.name": key, "attr.type": _GRAPHML_TYPES[key]}
        SubElement(root, "key", declaration)
    graph = SubElement(root, "graph", id="network", edgedefault="directed")
    for name in network.species:
        SubElement(graph, "node", id=name)  # Cytoscape names a node by its id
    for link, attributes in edges:
        edge = SubElement(graph, "edge", source=link.source, target=link.target)
        for key, text in attributes.items():
            SubElement(edge, "data", key=key).text = text
    write_xml(root, path)


def write_sif(network: Fit | ReactionNetwork, path: PathLike) -> None:
    """Write the links called as Cytoscape's SIF, and then each species that has none."""
    rule = (
        "SIF cannot hold a name that is empty, starts or ends with a space, or has a tab or "
        "another control character"
    )
    _refuse_names(network.species, _NOT_IN_SIF, path, rule)
    links = called_links(network)
    linked = {name for link in links for name in (link.source, link.target)}
    lines = [f"{link.source}\t{link.interaction}\t{link.target}\n" for link in links]
    # Without a tab in the first line, Cytoscape would split names at their spaces.
    ending = "\n" if links else "\t\n"
    lines += [name + ending for name in network.species if name not in linked]
    with atomically(path) as draft:
        draft.write_text("".join(lines), encoding="utf-8", newline="\n")


def _attributes(link: Link) -> dict[str, str]:
    interaction = link.interaction
    numbers = {"sign": link.sign, "probability": link.probability, "score": link.score}
    return {
        "name": f"{link.source} ({interaction}) {link.target}",
        "interaction": interaction,
        # Cytoscape reads numbers as Java spells them.
        **{
            key: str(number).replace("inf", "Infinity").replace("nan", "NaN")
            for key, number in numbers.items()
            if number is not None
        },
    }


def _refuse_names(names: Sequence[str], faulty: re.Pattern[str], path: PathLike, rule: str) -> None:
    refused = [repr(name) for name in names if faulty.search(name)]
    require(not refused, f"Cannot write {path}: {rule}. Rename {shortlist(refused)}.")
