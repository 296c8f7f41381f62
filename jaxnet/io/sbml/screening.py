"""A first pass over the XML, since libsbml crashes on deep nesting and is slow on long lists."""

import re
from collections import Counter
from pathlib import Path
from xml.parsers import expat

from jaxnet.core.errors import InputError, require

MAX_BYTES = 20_000_000
MAX_ELEMENTS = 300_000
MAX_NESTING = 200
MAX_FORMULA = 5_000  # libsbml nests a long sum as deeply as it is long
MAX_ATTRIBUTES = 100
MAX_COUNTS = {"species": 1_000, "reaction": 5_000}

_CORE = re.compile(r"http://www\.sbml\.org/sbml/level(2(/version\d)?|3/version\d/core)")
_PACKAGE = re.compile(r"http://www\.sbml\.org/sbml/level3/version\d/(\w+)/version\d")
_PRESENTATION = ("layout", "render", "groups")  # these packages leave the dynamics alone


def screened(path: Path) -> str:
    """The text, unless it is not SBML of Level 2 or 3, is beyond a limit, or uses a package."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    require(len(content) <= MAX_BYTES, f"The file is over the limit of {MAX_BYTES // 10**6} MB")
    parser, census = expat.ParserCreate(namespace_separator=" "), _Census()
    parser.StartElementHandler, parser.EndElementHandler = census.start, census.end
    parser.StartNamespaceDeclHandler = census.declare
    parser.StartDoctypeDeclHandler = _refuse_doctype
    try:
        parser.Parse(text := content.decode("utf-8-sig"), True)
    except InputError as error:
        place = f"line {parser.CurrentLineNumber}, column {parser.CurrentColumnNumber + 1}"
        raise InputError(f"{error} ({place})") from None
    except (expat.ExpatError, UnicodeDecodeError) as error:
        raise InputError(f"This is not an SBML file, which is XML in UTF-8: {error}") from None
    return text


class _Census:
    def __init__(self) -> None:
        self.open: list[int] = []  # for each open element, how many came before it
        self.math: int | None = None  # likewise, for the open formula
        self.elements = self.namespaces = 0
        self.counts: Counter[str] = Counter()

    def declare(self, prefix: str, uri: str) -> None:
        self.namespaces += 1

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        namespace, _, name = tag.rpartition(" ")
        core = _CORE.fullmatch(namespace)
        if not self.elements:
            require(name == "sbml", f"This is not an SBML file: it starts with <{name}>")
            known = core and attributes.get("level") != "1"
            require(known, "Only SBML Levels 2 and 3 are supported, in their own namespaces")
        for used in (tag, *attributes) if self.elements else ():
            if (package := _PACKAGE.match(used)) and package[1] not in _PRESENTATION:
                raise InputError(f"The SBML package {package[1]} is not supported")
        if name == "math" and self.math is None:
            self.math = self.elements
        self.open.append(self.elements)
        self.elements += 1
        _limit(self.elements, MAX_ELEMENTS, "elements")
        _limit(len(self.open), MAX_NESTING, "levels of nesting")
        _limit(len(attributes) + self.namespaces, MAX_ATTRIBUTES, "attributes on one element")
        self.namespaces = 0
        if self.math is not None:
            _limit(self.elements - self.math, MAX_FORMULA, "elements in one formula")
        if core and name in MAX_COUNTS:
            self.counts[name] += 1
            _limit(self.counts[name], MAX_COUNTS[name], f"<{name}> elements")

    def end(self, tag: str) -> None:
        if self.open.pop() == self.math:
            self.math = None


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"The file is over the limit of {most:,} {what}")


def _refuse_doctype(*_: object) -> None:
    raise InputError("SBML has no DOCTYPE, whose entities could expand without limit")
