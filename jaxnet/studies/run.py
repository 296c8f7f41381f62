"""Run a study, or what is left of it."""

import dataclasses
import warnings
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from jaxnet.core.console import inform
from jaxnet.core.errors import require, require_count
from jaxnet.io.files import PathLike
from jaxnet.studies.backlog import Backlog, Finished
from jaxnet.studies.devices import OK, run_batch
from jaxnet.studies.progress import Report, reporter
from jaxnet.studies.results import StudyResults, write_tables
from jaxnet.studies.store import Store, joined, opened
from jaxnet.studies.study import Grid, Study


def run_study(
    study: Study,
    folder: PathLike | None = None,
    *,
    client: Any = None,
    width: int | None = None,
    progress: bool | Report = True,
) -> StudyResults:
    """Run every trial that `folder` does not hold yet, and return them all.

    Args:
        study: What to run.
        folder: Where trials are stored as they finish, and `results.csv` and `summary.csv` at the
            end. One that holds another study is refused. None stores nothing.
        client: A Dask client, or a scheduler's address. By default all local devices are used.
        width: Trials side by side on a device. By default one on a CPU, and elsewhere as many as
            its memory holds.
        progress: Whether to show it, or a function that is given each `Progress`.
    """
    require(isinstance(study, Study), f"study must be a jaxnet.Study, not {type(study).__name__}.")
    require_count(width, "width")
    grid, path = study.grid(), None if folder is None else Path(folder)
    labels = [cell.labels for cell in grid.cells]
    with opened(path, grid.identity, labels, inform if progress else lambda _: None) as store:
        backlog = _backlog(grid, study.repeats, store, width)
        if backlog:
            with reporter(progress) as report:
                _work_off(backlog, store, client, report)
        results = StudyResults.of(joined(store.chunks), store.manifest)
        if path is not None:
            write_tables(results, path)
    if len(versions := {one["jaxnet"] for one in results.manifest["environments"]}) > 1:
        warnings.warn(f"These trials come from jaxnet {sorted(versions)}.", stacklevel=2)
    asked = results.table["repeat"] < study.repeats
    if asked.all():
        return results
    return dataclasses.replace(results, table=results.table[asked].reset_index(drop=True))


def _backlog(grid: Grid, count: int, store: Store, width: int | None) -> Backlog:
    done, failed = np.zeros((2, len(grid.cells), count), bool)
    stored = joined(store.chunks)
    cells, repeats, status = (stored[name].to_numpy() for name in ("cell", "repeat", "status"))
    asked = repeats < count
    done[cells[asked], repeats[asked]] = True
    failed[cells[asked], repeats[asked]] = status[asked] != OK
    return Backlog(grid, done, int(failed.sum()), width)


def _work_off(backlog: Backlog, store: Store, client: Any, report: Report) -> None:
    report(backlog.progress)
    try:
        with closing(_run_here(backlog) if client is None else _run_on(client, backlog)) as rounds:
            for finished in rounds:
                for (_, cells, repeats), outcome in finished:
                    if len(cells):
                        keys = {"cell": cells, "repeat": repeats}
                        store.add(keys | outcome.columns, outcome.environment)
                store.save_if_due()
                report(backlog.progress)
    finally:
        store.save()


def _run_here(backlog: Backlog) -> Generator[list[Finished], None, None]:
    finished = None
    while batch := backlog.next(finished):
        outcome = run_batch(backlog.job(batch), backlog.conditions(batch), batch.repeats)
        backlog.note(finished := Finished(batch, outcome))
        yield [finished]


def _run_on(client: Any, backlog: Backlog) -> Generator[list[Finished], None, None]:
    from jaxnet.studies import cluster

    with cluster.connect(client) as connected:
        yield from cluster.run_on(connected, backlog)
