"""The trials that are left, handed out in batches of about a second."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from jaxnet.studies.devices import OK, Job, Outcome
from jaxnet.studies.progress import Progress
from jaxnet.studies.study import Grid
from jaxnet.studies.trial import Conditions

_BATCH_SECONDS = 1.0
_GROWTH = 4  # from one batch to the next, in case the first trials were unusually quick


class Batch(NamedTuple):
    setup: int
    cells: Int[np.ndarray, "trials"]
    repeats: Int[np.ndarray, "trials"]


class Finished(NamedTuple):
    batch: Batch
    outcome: Outcome


class Backlog:
    def __init__(
        self, grid: Grid, done: Bool[np.ndarray, "cells repeats"], failed: int, width: int | None
    ) -> None:
        self._grid, self._width, self._shape = grid, width, done.shape
        setups = np.array([cell.setup for cell in grid.cells])
        self._trials = np.bincount(setups) * done.shape[1]
        self._left = np.bincount(setups, (~done).sum(axis=1)).astype(int)  # waiting or in flight
        self._waiting = np.split(np.flatnonzero(~done), self._left.cumsum()[:-1])
        self._methods = np.array([cell.labels["method"] for cell in grid.cells])[
            np.unique(setups, return_index=True)[1]
        ]
        self._run, self._seconds, self._compiling = np.zeros((3, len(self._left)))
        self._failed, self._slots = failed, 1

    def __bool__(self) -> bool:
        return bool(self._left.any())

    def job(self, batch: Batch) -> Job:
        return Job(self._grid.setups[batch.setup], int(self._trials[batch.setup]), self._width)

    def conditions(self, batch: Batch) -> Conditions:
        """A row per trial."""
        if not len(batch.cells):
            return jax.tree.map(lambda leaf: leaf[None][:0], self._grid.cells[0].conditions)
        cells, rows = np.unique(batch.cells, return_inverse=True)
        own = (self._grid.cells[cell].conditions for cell in cells)
        return jax.tree.map(lambda *leaves: np.stack(leaves)[rows], *own)

    def next(
        self, previous: Finished | None, busy: Sequence[Batch] = (), slots: int = 1
    ) -> Batch | None:
        """Work for one of `slots` workers. It keeps to the setup that it has compiled.

        It takes up another with an empty batch, so that no trial waits while it compiles.
        """
        self._slots = slots
        if previous and len(self._waiting[previous.batch.setup]):
            sharing = 1 + sum(batch.setup == previous.batch.setup for batch in busy)
            return self._take(previous.batch.setup, self._size(previous, sharing))
        workers = Counter(batch.setup for batch in busy)
        shares = [len(left) / (1 + workers[setup]) for setup, left in enumerate(self._waiting)]
        return self._take(int(np.argmax(shares)), 0) if max(shares) else None

    def note(self, finished: Finished) -> None:
        (setup, cells, _), outcome = finished
        self._left[setup] -= len(cells)
        self._run[setup] += len(cells)
        self._seconds[setup] += outcome.seconds
        self._compiling[setup] = max(self._compiling[setup], outcome.compiling)
        if len(cells):
            self._failed += int(np.sum(outcome.columns["status"] != OK))

    @property
    def progress(self) -> Progress:
        """A setup that has not begun is taken to be like the others of its method."""
        total, seconds, known = int(self._trials.sum()), 0.0, True
        for method in np.unique(self._methods[self._left > 0]):
            own = self._methods == method
            begun, new = own & (self._run > 0), own & (self._run == 0) & (self._left > 0)
            known &= begun.any()
            if begun.any():
                paces = self._seconds[begun] / self._run[begun]
                seconds += paces @ self._left[begun] + paces.mean() * self._left[new].sum()
                seconds += self._compiling[begun].mean() * new.sum()
        done = total - int(self._left.sum())
        return Progress(done, total, self._failed, float(seconds) / self._slots, bool(known))

    def _size(self, previous: Finished, sharing: int) -> int:
        """Whole blocks, and only one until the cell's pace is known: cells can differ widely."""
        (setup, cells, _), outcome = previous
        waiting, repeats = self._waiting[setup], self._shape[1]
        cell, size = waiting[0] // repeats, 1
        if len(cells) and cells[-1] == cell:
            growth = min(_GROWTH, _BATCH_SECONDS / max(outcome.seconds, 1e-9))
            in_cell = np.searchsorted(waiting, (cell + 1) * repeats)
            size = min(len(cells) * growth, in_cell, len(waiting) / sharing)
        return max(int(size) // outcome.lanes, 1) * outcome.lanes

    def _take(self, setup: int, size: int) -> Batch:
        taken, self._waiting[setup] = np.split(self._waiting[setup], [size])
        cells, repeats = np.divmod(taken, self._shape[1])
        return Batch(setup, cells.astype(np.uint32), repeats.astype(np.uint32))
