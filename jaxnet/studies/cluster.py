"""Run batches on the workers of a Dask cluster. It needs the `cluster` extra.

Dask places the batches, and runs again those of a worker that dies. Workers need no shared disk.
"""

import functools
import pickle
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from jaxnet.core.errors import InputError, MissingExtraError, SolveError, require
from jaxnet.studies.backlog import Backlog, Batch, Finished
from jaxnet.studies.devices import Outcome, run_batch

try:
    import cloudpickle
    from distributed import Client, Future, KilledWorker, get_worker, wait
    from distributed.client import ClosedClientError
except ModuleNotFoundError as error:
    raise MissingExtraError("cluster") from error

_PATIENCE = 1.0  # seconds between looks for new workers

# A job's own functions must stay the same objects from batch to batch, or each would compile.
_unpacked = functools.lru_cache(maxsize=8)(pickle.loads)


def connect(client: Any) -> AbstractContextManager[Client]:
    """The user's client stays open, and one made here is closed."""
    if isinstance(client, Client):
        return nullcontext(client)
    require(
        isinstance(client, str),
        f"client must be a dask.distributed.Client or a scheduler's address, not {client!r}.",
    )
    try:
        return Client(client, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {client}: {error}") from None


def run_on(client: Client, backlog: Backlog) -> Iterator[list[Finished]]:
    """Keep each worker on one batch, and yield what has finished at least every second."""
    flying: dict[Future, tuple[str, Batch]] = {}
    latest: dict[str, Finished] = {}
    finished: list[Finished] = []
    packed: dict[int, bytes] = {}

    def submit(batch: Batch, worker: str) -> Future:
        if batch.setup not in packed:
            packed[batch.setup] = cloudpickle.dumps(backlog.job(batch))
        work = packed[batch.setup], pickle.dumps((backlog.conditions(batch), batch.repeats))
        return client.submit(_run, *work, pure=False, workers=worker, allow_other_workers=True)

    try:
        while backlog:
            workers: Any = client.nthreads()
            for worker in workers.keys() - {worker for worker, _ in flying.values()}:
                busy = [batch for _, batch in flying.values()]
                if batch := backlog.next(latest.get(worker), busy, len(workers)):
                    flying[submit(batch, worker)] = worker, batch
            yield finished  # stored while the workers go on
            finished = []
            for future in _await_some(client, list(flying)):
                worker, outcome = _result(future)
                latest[worker] = Finished(flying.pop(future)[1], outcome)
                backlog.note(latest[worker])
                finished.append(latest[worker])
        yield finished
    except (CancelledError, OSError, ClosedClientError) as error:
        raise SolveError(
            f"Lost touch with the Dask scheduler ({error}). Run the study again to resume."
        ) from error
    finally:
        if client.status == "running":
            client.cancel(list(flying))


def _await_some(client: Client, futures: list[Future]) -> list[Future]:
    """Those that raised wait their turn, so that the others are stored first."""
    if not futures:
        time.sleep(_PATIENCE)
        return []
    with client.as_current(), suppress(TimeoutError):
        wait(futures, timeout=_PATIENCE, return_when="FIRST_COMPLETED")
    done = [future for future in futures if future.done()]
    return [future for future in done if future.status == "finished"] or done


def _result(future: Future) -> tuple[str, Outcome]:
    try:
        return future.result()
    except KilledWorker as error:
        raise SolveError(
            "Every worker that took one of the batches died, perhaps for lack of memory. "
            "Give them more, and run the study again."
        ) from error


def _run(job: bytes, trials: bytes) -> tuple[str, Outcome]:
    return get_worker().address, run_batch(_unpacked(job), *pickle.loads(trials))
