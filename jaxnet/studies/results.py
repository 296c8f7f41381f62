"""A study's trials as a tidy table, and their means and intervals."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtrit

from jaxnet.core.errors import require
from jaxnet.io.files import PathLike
from jaxnet.io.tables import escaped, write_table
from jaxnet.studies import store
from jaxnet.studies.devices import OK
from jaxnet.studies.trial import SCORES

_SHARES = tuple(name for name in SCORES if name != "threshold_at_fpr")  # from 0 to 1


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class StudyResults:
    """What a study found.

    Attributes:
        table: A row per trial: its cell's labels, `repeat`, `status`, the scores, and your own
            measures. `status` is "ok", or else says what failed, and the numbers are NaN.
        axes: The columns that label a cell.
        manifest: The study's settings, and the versions that ran it.
    """

    table: pd.DataFrame
    axes: tuple[str, ...]
    manifest: dict[str, Any]

    @classmethod
    def of(cls, trials: pa.Table, manifest: dict[str, Any]) -> "StudyResults":
        cells, repeats = (trials[name].to_numpy().astype(np.int64) for name in ("cell", "repeat"))
        # In order, and once each, even where a file system's locks did not keep two runs apart.
        _, rows = np.unique(cells << 32 | repeats, return_index=True)
        labels = pd.DataFrame(manifest["cells"])
        own = sorted({*trials.column_names} - {"cell", "repeat", "status", *SCORES})
        columns = {name: labels[name].array.take(cells[rows]) for name in labels}
        columns |= {"repeat": repeats[rows], "status": trials["status"].take(rows).to_pandas()}
        for name in *SCORES, *own:
            known = name in trials.column_names
            # A measure may have a setting's name.
            columns[name + " measured" * (name in labels)] = (
                trials[name].to_numpy()[rows] if known else np.full(len(rows), np.nan)
            )
        return cls(pd.DataFrame(columns, copy=False), tuple(labels.columns), manifest)

    @property
    def measures(self) -> list[str]:
        """The columns that `summary` can take."""
        return [name for name in self.table.columns if name not in (*self.axes, "repeat", "status")]

    @property
    def varied(self) -> list[str]:
        """The axes on which the cells differ."""
        return [name for name in self.axes if self.table[name].nunique(dropna=False) > 1]

    @property
    def failures(self) -> dict[str, int]:
        """How many trials failed, by cause."""
        counts = self.table["status"].value_counts()
        return {str(cause): int(count) for cause, count in counts.items() if cause != OK}

    def summary(
        self, measure: str = "aupr", *, level: float = 0.95, against: str | None = None
    ) -> pd.DataFrame:
        """A row per cell: its varied labels, `trials`, `failed`, `mean`, `sd`, `low` and `high`.

        Args:
            measure: A column of the table. Its mean is over the `counted` trials that have it.
            level: Of Student's interval for the mean.
            against: A method. Each trial then counts by how far it exceeds that method on the
                same data, which tells close methods apart far better than their own intervals.
        """
        require(measure in self.measures, f"No measure {measure!r}: use one of {self.measures}.")
        require(0 < level < 1, f"level must lie between 0 and 1, not {level}.")
        axes = self.varied or ["method"]
        table = self.table[axes].assign(
            value=self.table[measure].astype(float), failed=self.table["status"] != OK
        )
        if against is not None:
            table["value"] -= self._baseline(measure, against)
            table = table[self.table["method"] != against]
        cells = table.groupby(axes, sort=False, dropna=False).agg(
            trials=("failed", "size"),
            failed=("failed", "sum"),
            counted=("value", "count"),
            mean=("value", "mean"),
            sd=("value", "std"),
        )
        counted = cells["counted"].where(cells["counted"] > 1)
        reach = stdtrit(counted - 1, (1 + level) / 2) * cells["sd"] / np.sqrt(counted)
        limits = (0, 1) if measure in _SHARES and against is None else (None, None)
        low, high = ((cells["mean"] + sign * reach).clip(*limits) for sign in (-1, 1))
        return cells.assign(low=low, high=high).reset_index()

    def __repr__(self) -> str:
        shown = self.summary().to_string(index=False, max_rows=60, float_format="{:.3g}".format)
        return f"AUPR in {len(self.table):,} trials:\n{shown}"

    def _baseline(self, measure: str, method: str) -> np.ndarray:
        methods = self.table["method"].unique().tolist()
        require(method in methods, f"No method {method!r}: use one of {methods}.")
        require(len(methods) > 1, f"This study has no method to compare with {method}.")
        others = "method", *self.manifest["study"]["settings"]
        draws = [name for name in (*self.axes, "repeat") if name not in others]
        own = self.table.loc[self.table["method"] == method, [*draws, measure]]
        require(not own.duplicated(draws).any(), f"{method} ran under several settings.")
        return self.table[draws].merge(own, "left", draws)[measure].to_numpy(float)


def load_study(folder: PathLike) -> StudyResults:
    """Read all the trials that a folder holds, even while its study runs."""
    manifest = store.read_manifest(Path(folder))
    return StudyResults.of(store.read_chunks(Path(folder)), manifest)


def write_tables(results: StudyResults, folder: Path) -> None:
    summaries = {measure: results.summary(measure) for measure in results.measures}
    summary = pd.concat(summaries, names=["measure"]).reset_index("measure")
    for name, table in (store.SUMMARY, summary), (store.RESULTS, results.table):
        write_table(folder / name, list(table.columns), [_cells(table[column]) for column in table])


def _cells(column: Any) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy()
    codes, texts = pd.factorize(column)
    return np.append(escaped(list(texts)), [None])[codes]  # pyright: ignore
