"""Network Component Analysis: which hidden regulators can be recovered, and what they do."""

from jaxnet.nca import ordered
from jaxnet.nca.conditions import Conditions, binary_rank, liao_conditions
from jaxnet.nca.conversion import as_pattern
from jaxnet.nca.factorization import Factorization
from jaxnet.nca.fitting import fit
from jaxnet.nca.parts import Decomposition, Part, Recombined, decompose, fit_parts
from jaxnet.nca.pattern import Pattern
from jaxnet.nca.structure import ranks
from jaxnet.nca.verdict import Verdict, identify

__all__ = [
    "Conditions",
    "Decomposition",
    "Factorization",
    "Part",
    "Pattern",
    "Recombined",
    "Verdict",
    "as_pattern",
    "binary_rank",
    "decompose",
    "fit",
    "fit_parts",
    "identify",
    "liao_conditions",
    "ordered",
    "ranks",
]
