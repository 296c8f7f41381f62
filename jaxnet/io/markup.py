"""What the XML formats share."""

import re
from xml.etree.ElementTree import Element, ElementTree, indent

from jaxnet.io.files import PathLike, atomically

NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_xml(root: Element, path: PathLike) -> None:
    indent(root)
    with atomically(path) as draft:
        ElementTree(root).write(draft, "UTF-8", xml_declaration=True)
