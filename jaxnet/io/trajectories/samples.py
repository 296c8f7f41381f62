"""One table's samples: a run, a time and a value per species for each."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import distinct
from jaxnet.io.tables import Source, Table
from jaxnet.io.tables.limits import require_shape
from jaxnet.io.trajectories.columns import Columns, assign_columns
from jaxnet.io.trajectories.conditions import species_by_run, windows_by_run
from jaxnet.io.trajectories.headings import ABOUT_VALUES, Role, role, species_name
from jaxnet.io.trajectories.layouts import read_upright
from jaxnet.io.trajectories.runs import crossed, find_runs, first_rows, ranks, refuse_slips
from jaxnet.io.trajectories.times import read_times


class Samples(NamedTuple):
    """In any order. `knocked_out`, `clamped` and `windows` have a row per run."""

    path: str
    words: str
    names: tuple[str, ...]
    inputs: set[str]
    unit: str | None
    run: np.ndarray
    times: np.ndarray
    values: np.ndarray
    knocked_out: np.ndarray
    clamped: np.ndarray
    windows: np.ndarray


def read_samples(source: Source, inputs: Collection[str]) -> Samples:
    table, layout = read_upright(source)
    columns = assign_columns(table, inputs)
    clock = read_times(table, columns.time)
    species, listed = (None, []) if columns.names is None else table.codes(columns.names)
    run, columns = find_runs(table, columns, clock.values, species)
    times = clock.on_clock_of(run)

    if species is None:
        measured, rows = sorted(columns.species + columns.inputs), slice(None)
        require(measured, f"{table.path} has no species columns.")
        headings = [table.header[i] for i in measured]
        values = _measurements(table, measured)
    else:
        assert columns.names is not None
        refuse_slips(table, columns.names, species, np.asarray(listed), times, [run])
        headings = [*listed, *(table.header[i] for i in columns.inputs)]
        rows, values = _pivot(table, columns, ranks(times, run), species, listed)
        columns = columns._replace(notes=sorted(columns.notes + columns.species))
    names = distinct(tuple(map(species_name, headings)), f"The species of {table.path}")
    layout = layout or f"a {'wide' if species is None else 'long'} table"
    return Samples(
        table.path,
        _describe(table, columns, layout, clock.words, several=bool(run.any())),
        names,
        {species_name(heading) for heading in headings if role(heading) is Role.INPUT},
        clock.unit,
        run[rows],
        times[rows],
        values,
        species_by_run(table, columns.conditions, Role.KNOCKOUT, run, names),
        species_by_run(table, columns.conditions, Role.CLAMP, run, names),
        windows_by_run(table, columns.conditions, run),
    )


def _measurements(table: Table, columns: list[int]) -> np.ndarray:
    try:
        return table.matrix(columns)
    except InputError as error:
        if worded := [repr(table.header[i]) for i in columns if table.holds_names(i)]:
            raise InputError(
                f"{error} Words fill {shortlist(worded)}: head such a column 'condition' if it "
                "tells runs apart, and else 'notes'."
            ) from None
        raise


def _pivot(
    table: Table, columns: Columns, sample: np.ndarray, species: np.ndarray, names: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """A row of the long table for each sample, and the samples' values."""
    assert columns.names is not None
    assert columns.values is not None
    if "" in names:
        table.refuse(species == list(names).index(""), columns.names, "is no name")
    require_shape(table.path, int(sample.max()) + 1, len(names))
    cell = sample * len(names) + species
    filled = np.zeros((sample.max() + 1) * len(names), bool)
    filled[cell] = True
    if np.count_nonzero(filled) < len(cell):
        # Replicates at one time: each species' second value goes into a second sample.
        _refuse_hidden_labels(table, columns.species, cell)
        sample = crossed(sample, pd.Series(cell).groupby(cell).cumcount().to_numpy())
        require_shape(table.path, int(sample.max()) + 1, len(names))
        cell = sample * len(names) + species

    values = np.full((sample.max() + 1, len(names)), np.nan)
    values.reshape(-1)[cell] = table.numbers(columns.values)
    inputs = [_by_sample(table, column, sample) for column in columns.inputs]
    return first_rows(sample), np.column_stack([values, *inputs]) if inputs else values


def _refuse_hidden_labels(table: Table, others: list[int], cell: np.ndarray) -> None:
    """Rows that differ in an unfamiliar column may be of different runs, and no replicates."""
    cell = pd.factorize(cell)[0]
    for column in others:
        if not ABOUT_VALUES.fullmatch(table.header[column]):
            codes = table.codes(column)[0]
            complaint = (
                "is all that tells this row from another of the same run, time and species. If "
                "it names runs, head the column 'condition'; if not, remove it"
            )
            table.refuse(codes != codes[first_rows(cell)][cell], column, complaint)


def _by_sample(table: Table, column: int, sample: np.ndarray) -> np.ndarray:
    values, levels = table.numbers(column), np.full(sample.max() + 1, np.nan)
    known = ~np.isnan(values)
    levels[sample[known]] = values[known]
    table.refuse(known & (levels[sample] != values), column, "differs within one run and time")
    return levels


def _describe(table: Table, columns: Columns, layout: str, time: str, several: bool) -> str:
    def quoted(places: Collection[int]) -> list[str]:
        return [repr(table.header[i]) for i in places]

    labels = quoted([*columns.runs, *columns.conditions])
    parts = [time.replace("'time'", "the headings") if "matrix" in layout else time]
    if labels:
        parts.append(f"runs from {shortlist(labels)}".replace("'run name'", "the headings"))
    if several and not columns.runs:
        parts.append("a new run where time falls back")
    if columns.names is not None and columns.values is not None and "matrix" not in layout:
        names, values = quoted([columns.names, columns.values])
        parts.append(f"species from {names} and values from {values}")
    notes = [f"the column {name}" for name in quoted(columns.notes) if name not in time]
    if skipped := [*table.skipped, *notes]:
        parts.append(f"skipped {shortlist(skipped)}")
    return f"{layout} ({table.form}): {'; '.join(parts)}"
