"""A DataFrame as a pattern."""

import numpy as np
import pandas as pd

from jaxnet.core.names import SOURCE, distinct, find_column
from jaxnet.nca.inputs.edge_lists import from_edges, is_edge_list
from jaxnet.nca.inputs.labels import labelled
from jaxnet.nca.inputs.pattern import Pattern, from_matrix


def from_table(table: pd.DataFrame) -> Pattern:
    """A list of edges, known by its headings, or else a matrix in which a blank is no edge."""
    if is_edge_list(table):
        return from_edges(table)
    values, genes, regulators, corner = labelled(table, "pattern")
    if find_column([corner], SOURCE) == 0:
        values, genes, regulators = values.T, regulators, genes
    return from_matrix(
        np.where(np.isnan(values), 0, values),
        distinct(genes, "The pattern's genes"),
        distinct(regulators, "The pattern's regulators"),
    )
