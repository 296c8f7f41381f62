"""Which rows belong to one run. A grouping is a number per row, counted as the groups come."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxnet.core.errors import InputError, require
from jaxnet.io.tables import Table
from jaxnet.io.tables.cells import is_number
from jaxnet.io.trajectories.columns import Columns
from jaxnet.io.trajectories.headings import SAMPLE

_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average|median|s[de]m?", re.IGNORECASE)


def find_runs(
    table: Table, columns: Columns, times: np.ndarray, species: np.ndarray | None
) -> tuple[np.ndarray, Columns]:
    """Each row's run, and the columns less those labels that turn out to name no runs.

    Args:
        species: Each row's, in a long table.
    """
    coded = {i: table.codes(i) for i in columns.runs}
    coded = {i: (codes, texts) for i, (codes, texts) in coded.items() if texts.any()}
    labels = {i: _filled_down(*coded[i]) for i in coded}
    columns = columns._replace(runs=list(labels))
    for column, label in list(labels.items()):
        if (part := _other_part(table, column, label, times, len(labels) > 1)) is not None:
            del labels[column]
            others = sorted([*getattr(columns, part), column])
            columns = columns._replace(runs=list(labels), **{part: others})
    labelled = crossed(np.zeros(len(times), int), *labels.values())
    for column in labels:
        others = [label for i, label in labels.items() if i != column]
        others += [] if species is None else [species]
        refuse_slips(table, column, *coded[column], times, others)
        _refuse_totals(table, column, *coded[column])
    conditions = (_unmerged(*table.codes(i), labelled, times) for i in columns.conditions)
    run = crossed(labelled, *conditions)
    return run if labels else _split_at_restarts(table, times, run, species), columns


def crossed(*groupings: np.ndarray) -> np.ndarray:
    """Rows stay together if they are together in each."""
    first, *others = [groups for groups in groupings if groups.any()] or groupings[:1]
    for groups in others:
        first = pd.factorize(first * (groups.max() + 1) + groups)[0]
    return first


def ranks(times: np.ndarray, run: np.ndarray | None = None) -> np.ndarray:
    """Each row's place among the distinct times, or among the distinct pairs of run and time."""
    encoded = pa.array(times + 0.0).dictionary_encode()  # -0.0 + 0.0 is 0.0
    places = np.argsort(np.argsort(encoded.dictionary))[encoded.indices]
    if run is None:
        return places
    pairs = run * len(encoded.dictionary) + places
    if pairs.max() > 8 * len(pairs):
        return pd.factorize(pairs, sort=True)[0]
    present = np.zeros(pairs.max() + 1, bool)
    present[pairs] = True
    return pairs if present.all() else (np.cumsum(present) - 1)[pairs]


def first_rows(groups: np.ndarray) -> np.ndarray:
    """Each group's."""
    rows = np.empty(groups.max() + 1, int)
    rows[groups[::-1]] = np.arange(len(groups))[::-1]
    return rows


def refuse_slips(
    table: Table,
    column: int,
    codes: np.ndarray,
    texts: np.ndarray,
    times: np.ndarray,
    others: list[np.ndarray],
) -> None:
    """Ctrl and ctrl may be two things, like AA and Aa, but not if they fill each other's gaps."""
    if table.is_numeric(column):
        return
    folded = [unicodedata.normalize("NFKC", text).casefold().rstrip(".") for text in texts]
    alike = pd.factorize(np.array(folded, object))[0]
    if alike.max() + 1 == len(texts):
        return
    apart, merged = crossed(codes, *others), crossed(alike[codes], *others)
    if merged.max() < apart.max() and ranks(times, merged).max() == ranks(times, apart).max():
        slips = codes != codes[first_rows(merged)][merged]
        other = texts[codes[first_rows(merged)[merged[np.argmax(slips)]]]]
        table.refuse(slips, column, f"is spelled {other!r} above; spell them alike")


def _refuse_totals(table: Table, column: int, codes: np.ndarray, texts: np.ndarray) -> None:
    if _SUMMARY.fullmatch(str(texts[codes[-1]])) and np.count_nonzero(codes == codes[-1]) == 1:
        table.refuse(codes == codes[-1], column, "sums up the table and is no run; remove the row")


def _filled_down(codes: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """A spreadsheet's merged cell names a run in its first row only."""
    if "" not in texts:
        return codes
    named = np.where((texts != "")[codes], np.arange(len(codes)), 0)
    return pd.factorize(codes[np.maximum.accumulate(named)])[0]


def _unmerged(
    codes: np.ndarray, texts: np.ndarray, run: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """A blank condition means none, unless conditions stand only in the first rows of runs."""
    given, steps = (texts != "")[codes], np.diff(times, prepend=np.inf)
    opens = np.diff(run, prepend=-1) != 0
    if not run.any() or opens.sum() > run.max() + 1 or (given & ~opens).any():
        opens |= steps < 0
        if (given & ~opens).any() or (steps[1:][given[:-1]] <= 0).any():
            return codes
    return pd.factorize(codes[opens][np.cumsum(opens) - 1])[0]


def _other_part(
    table: Table, column: int, label: np.ndarray, times: np.ndarray, has_others: bool
) -> str | None:
    """Labels that each go with one time name no runs: they are ids, or they may be a species."""
    # In a large table, the first labels tell.
    count, heading = min(label.max() + 1, max(3, 10**8 // len(label))), table.header[column]
    if count < 3:
        return None
    rows = np.flatnonzero(label < count)
    label, times = label[rows], times[rows]
    some_time, lasting = np.empty(count), np.zeros(count, bool)
    some_time[label] = times
    lasting[label[some_time[label] != times]] = True
    if 2 * lasting.sum() >= count:
        return None
    if SAMPLE.fullmatch(heading):
        return None if lasting.any() else "notes"
    texts = table.codes(column)[1]
    numbers = all(map(is_number, texts))
    fractions = numbers and not all(map(str.isdigit, texts))
    measured = (numbers and heading.lower() == "population") or (fractions and has_others)
    # pandas turns the labels 2, 2, 2 in a transposed table's header into 2, 2.1, 2.2.
    if measured and not (table.turned and column == 0):
        return "species"
    require(
        lasting.any() and not fractions,
        f"{table.path}: nearly every {heading!r} has a single time, and would be a run of its own. "
        f"If it is a species, head it '{heading} (species)'; if not, remove it.",
    )
    return None


def _split_at_restarts(
    table: Table, times: np.ndarray, groups: np.ndarray, species: np.ndarray | None
) -> np.ndarray:
    """A new run starts where time falls back. In a long table each species has its own falls."""
    series = groups if species is None else crossed(groups, species)
    order = np.argsort(series.astype(np.min_scalar_type(series.max())), kind="stable")
    restarts, counts = np.empty_like(series), {}
    for rows in np.split(order, np.cumsum(np.bincount(series))[:-1]):
        restarts[rows], unclear = _restarts(times[rows])
        if unclear.any():
            raise InputError(
                f"{table.where(rows[unclear][0])}: time falls, but not back to its start. That "
                "may be a new run or a row out of order; add a run column."
            )
        count = restarts[rows[-1]] + 1
        require(
            counts.setdefault(groups[rows[0]], count) == count,
            f"{table.path}: time starts afresh more often for some species than for others, so the "
            "runs cannot be told apart; add a run column.",
        )
    return crossed(groups, restarts)


def _restarts(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often time has fallen by each row, and the falls that may be rows out of order."""
    falls = np.diff(times, prepend=times[0]) < 0
    run, unclear = np.cumsum(falls), falls & (times != times[0])
    if not unclear.any():
        return run, unclear
    lengths = np.bincount(run)
    if lengths.min() < 3 and len(np.unique(times)) == len(times):
        return np.zeros_like(run), np.zeros_like(falls)
    if lengths.min() >= 3:
        # A run may start at a time of its own, if it then covers the one before again.
        starts = np.flatnonzero(falls)
        first, last = times[np.r_[0, starts]], times[np.r_[starts - 1, -1]]
        early = first[1:] < (2 * first[:-1] + last[:-1]) / 3 + np.diff(times)[starts]
        again = (times[starts + 2] <= last[:-1]) & (last[1:] > first[:-1])
        unclear[starts[early & again]] = False
    return run, unclear
