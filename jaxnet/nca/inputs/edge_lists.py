"""A DataFrame with a row per edge, as a pattern."""

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import SOURCE, TARGET, find_column
from jaxnet.nca.inputs.labels import as_texts
from jaxnet.nca.inputs.pattern import Pattern

_SIGN, _WEIGHT = r"signs?|mor|effect", r"weights?|link|value"
_EFFECTS = {
    1.0: r"\+|activat\w*|induc\w*|stimulat\w*|up|positive|true|yes",
    -1.0: r"-|repress\w*|inhibit\w*|down|negative",
    0.0: r"false|no",
    np.nan: r"|\?|\+/?-|-/?\+|±|dual|both|unknown|na|n/a|nan|none",
}


def is_edge_header(header: list[str] | pd.Index) -> bool:
    return min(find_column(as_texts(header), kind) for kind in (SOURCE, TARGET)) >= 0


def is_edge_list(table: pd.DataFrame) -> bool:
    """Its headings say so, and it is no matrix with a regulator that is called TF."""
    header = as_texts(table.columns)
    if not is_edge_header(table.columns) or header[0].lower() != "gene":
        return is_edge_header(table.columns)
    values, numeric = read_effects(table.iloc[:, find_column(header, SOURCE)])
    are_ids = np.all(values % 1 == 0) and np.any(values > 1)
    return not numeric.all() or bool(are_ids)


def from_edges(table: pd.DataFrame) -> Pattern:
    header, table = as_texts(table.columns), table.dropna(how="all")
    require(len(table), "The network lists no edges.")
    # A column called "gene" may describe either end, so one called "target" comes first.
    target = find_column(header, rf"(?!gene)({TARGET})")
    ends = find_column(header, SOURCE), target if target >= 0 else find_column(header, TARGET)
    (columns, regulators), (rows, genes) = (_factorize(table.iloc[:, end]) for end in ends)
    values = _values(table.iloc[:, [i for i in range(len(header)) if i not in ends]])

    pairs = rows.astype(np.int64) * len(regulators) + columns
    by_pair = pd.Series(values).groupby(pairs, sort=False)
    lowest, highest = by_pair.min(), by_pair.max()  # both pass over unknown signs
    clashes = [
        f"{regulators[pair % len(regulators)]} -> {genes[pair // len(regulators)]}"
        for pair in lowest.index[lowest < highest]
    ]
    require(
        not clashes,
        f"These edges are listed with different signs or weights: {shortlist(clashes)}. "
        "Keep one row of each, with ? if the sign is unknown.",
    )
    edges = lowest[lowest != 0]
    require(len(edges), "The network lists no edges: every weight is 0.")
    rows, columns = np.divmod(edges.index.to_numpy(), len(regulators))
    shape = len(genes), len(regulators)
    pattern = Pattern.from_edges(shape, rows, columns, edges.to_numpy(), genes, regulators)
    # A name that comes only in rows of weight 0 is not in the network.
    return pattern.select(np.unique(rows), np.unique(columns))


def read_effects(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Numbers, with NaN where the sign is unknown, and which cells were understood."""
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
        return values, ~np.isinf(values)
    codes, spellings = pd.factorize(cells, use_na_sentinel=False)
    words = pd.Series(as_texts(spellings)).str.lower().str.replace("\N{MINUS SIGN}", "-")
    values = np.array(pd.to_numeric(words.str.replace(",", "."), errors="coerce"), float)
    understood = np.isfinite(values)
    for effect, spelling in _EFFECTS.items():
        matches = words.str.fullmatch(spelling).to_numpy(bool)
        values[matches], understood[matches] = effect, True
    return values[codes], understood[codes]


def _values(table: pd.DataFrame) -> np.ndarray:
    """The signs times the sizes of the weights, from whichever of the two the table has."""
    header = as_texts(table.columns)
    sign, weight, up, down = (
        find_column(header, kind) for kind in (_SIGN, _WEIGHT, "is_stimulation", "is_inhibition")
    )
    if sign < 0:
        others = (i for i, name in enumerate(header) if i != weight and name.lower() != "strand")
        sign = next((i for i in others if _looks_like_signs(table.iloc[:, i])), -1)
    weights = _effects(table.iloc[:, weight]) if weight >= 0 else np.ones(len(table))
    if sign >= 0:
        signs = _effects(table.iloc[:, sign])
    elif min(up, down) >= 0:
        signs = _effects(table.iloc[:, up]) - _effects(table.iloc[:, down])
        signs[signs == 0] = np.nan
    else:
        return weights
    return np.where(weights == 0, 0, signs * np.abs(np.nan_to_num(weights, nan=1)))


def _looks_like_signs(cells: pd.Series) -> bool:
    """Whatever its heading, since passing over repressors would turn activities upside down."""
    if cells.nunique() > 20:
        return False
    values, understood = read_effects(cells)
    return bool(np.any(values == -1) and np.mean(understood & ~(np.abs(values) > 1)) > 0.5)


def _effects(cells: pd.Series) -> np.ndarray:
    values, understood = read_effects(cells)
    for row, cell in cells[~understood].items():
        raise InputError(
            f"The network has {cell!r} in row {row}, column {cells.name}. Write a number, + or -, "
            "activation or repression, or ? if the sign is unknown."
        )
    return values


def _factorize(cells: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """A number for each name, in the order in which they first come."""
    codes, spellings = pd.factorize(cells, use_na_sentinel=False)
    merged, names = pd.factorize(np.array(as_texts(spellings), object))
    for row in cells.index[names[merged[codes]] == ""][:1]:
        raise InputError(f"The network has no name in row {row}, column {cells.name}.")
    return merged[codes], tuple(names)
