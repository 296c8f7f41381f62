"""Network Component Analysis: which hidden regulators can be recovered, and what they do."""

from jaxnet.nca import ordered
from jaxnet.nca.conditions import Conditions, binary_rank, liao_conditions
from jaxnet.nca.fitting.factorization import Factorization
from jaxnet.nca.fitting.fit import fit
from jaxnet.nca.identification.structure import ranks
from jaxnet.nca.identification.verdict import Verdict, identify
from jaxnet.nca.inputs.conversion import as_pattern
from jaxnet.nca.inputs.pattern import Pattern
from jaxnet.nca.parts import Decomposition, Part, Recombined, decompose, fit_parts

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
