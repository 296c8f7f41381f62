"""Tables joined into trajectories."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, counted, require, shortlist
from jaxnet.core.names import finder
from jaxnet.core.trajectories import Trajectories
from jaxnet.io.tables import Source
from jaxnet.io.tables.table import aligned_empty
from jaxnet.io.trajectories.headings import UNITS
from jaxnet.io.trajectories.runs import ranks
from jaxnet.io.trajectories.samples import Samples, read_samples

MAX_VALUES = 2**28


class TableTrajectories(Trajectories):
    """Trajectories that come from tables.

    Attributes:
        reading: How the tables were read and what they held, in plain sentences.
    """

    reading: str = eqx.field(static=True)

    def __init__(self, *args: Any, reading: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reading = reading


def read_trajectories(
    path: Source, *more_paths: Source, inputs: Sequence[str] = (), perturbed: Any = None
) -> TableTrajectories:
    """Read a wide, long or transposed table, or a matrix of species by times.

    Args:
        path: Delimited text, xlsx or Parquet, or a DataFrame. `book.xlsx#Name` picks a sheet.
        more_paths: Each adds runs of the same species.
        inputs: The species that the experimenter sets, beside those headed "NAME (input)".
        perturbed: (start, end) in the table's time, or one such pair per run.
    """
    require(not isinstance(inputs, str), f"inputs must be a list of names, not {inputs!r}.")
    tables = [read_samples(source, inputs) for source in (path, *more_paths)]
    samples = _joined(tables) if more_paths else tables[0]
    times, values = _by_run(samples)
    if not np.isnan(samples.windows).all():
        require(perturbed is None, f"{samples.path} says itself when its runs were perturbed.")
        perturbed = samples.windows
    try:
        return TableTrajectories(
            times[0] if (times == times[:1]).all() else times,
            values,
            samples.names,
            inputs=[*samples.inputs, *inputs],
            clamped=samples.clamped if samples.clamped.any() else None,
            knocked_out=samples.knocked_out if samples.knocked_out.any() else None,
            perturbed=perturbed,
            reading=f"{_layouts(tables)} {_counts(samples, inputs)}",
        )
    except InputError as error:
        raise InputError(f"{samples.path}: {error}") from None


def _joined(tables: list[Samples]) -> Samples:
    first, pieces, runs = tables[0], [], 0
    unit = next((table.unit for table in tables if table.unit), None)
    for table in tables:
        differ = sorted(set(table.names) ^ set(first.names))
        require(
            not differ,
            f"{first.path} and {table.path} differ in their species: {shortlist(differ)}.",
        )
        order = pd.Index(table.names).get_indexer(pd.Index(first.names))
        scale = UNITS[table.unit][0] / UNITS[unit][0] if unit and table.unit else 1
        pieces.append(
            {
                "run": table.run + runs,
                "times": table.times * scale,
                "windows": table.windows * scale,
            }
            | {key: getattr(table, key)[:, order] for key in ("values", "knocked_out", "clamped")}
        )
        runs += len(table.windows)
    return first._replace(
        path=shortlist([table.path for table in tables]),
        inputs=set().union(*(table.inputs for table in tables)),
        **{key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]},
    )


def _by_run(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Sorted and padded. Replicates at one time keep their order."""
    run, times, values = samples.run, samples.times, samples.values
    lengths = np.bincount(run)
    shape = len(lengths), int(lengths.max()), len(samples.names)
    require(
        np.prod(shape, dtype=float) <= MAX_VALUES,
        f"{samples.path}: {shape[0]:,} runs of up to {shape[1]:,} samples of {shape[2]:,} species "
        f"are over the limit of {MAX_VALUES:,} values.",
    )
    if not ((run[1:] > run[:-1]) | ((run[1:] == run[:-1]) & (times[1:] >= times[:-1]))).all():
        keys = (ranks(times), run)
        order = np.lexsort([key.astype(np.min_scalar_type(key.max())) for key in keys])
        values = values.take(order, axis=0, out=aligned_empty(*values.shape), mode="clip")
        times = times[order]
    if lengths.min() == shape[1]:
        return times.reshape(shape[:2]), values.reshape(shape)
    sampled = np.arange(shape[1]) < lengths[:, None]
    padded_times, padded_values = np.full(shape[:2], np.nan), np.full(shape, np.nan)
    padded_times[sampled], padded_values[sampled] = times, values
    return padded_times, padded_values


def _layouts(tables: list[Samples]) -> str:
    paths: dict[str, list[str]] = {}
    for table in tables:
        paths.setdefault(table.words, []).append(table.path.replace("The DataFrame", "the data"))
    sentences = [f"Read {shortlist(names)} as {words}." for words, names in paths.items()]
    if len(units := list(dict.fromkeys(table.unit for table in tables if table.unit))) > 1:
        sentences.append(f"All times were converted to {units[0]}.")
    return " ".join(sentences)


def _counts(samples: Samples, inputs: Sequence[str]) -> str:
    lengths = np.bincount(samples.run)
    fewest = f"{lengths.min():,} to " * int(lengths.min() < lengths.max())
    text = (
        f"It has {counted(len(lengths), 'run')} of {fewest}{counted(lengths.max(), 'sample')} and "
        f"{len(samples.names):,} species"
    )
    named = list(map(finder(samples.names), (*samples.inputs, *inputs)))
    is_input = np.isin(range(len(samples.names)), named)
    # A blank is no gap where the experimenter set the level.
    imposed = samples.knocked_out | samples.clamped | is_input
    extras = {
        "input": is_input.sum(),
        "knock-out run": samples.knocked_out.any(axis=1).sum(),
        "clamped run": samples.clamped.any(axis=1).sum(),
        "perturbed run": np.count_nonzero(~np.isnan(samples.windows[:, 0])),
        "missing value": np.count_nonzero(np.isnan(samples.values) & ~imposed[samples.run]),
    }
    listed = ", ".join(counted(number, noun) for noun, number in extras.items() if number)
    return f"{text}, with {listed}." if listed else f"{text}."
