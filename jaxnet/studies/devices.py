"""Run a batch of trials as one program, on all of this process's devices.

The program loops over blocks of trials. How many is an argument, so that batches of any size share
one compilation, and a trial's arithmetic does not depend on the size of its batch.
"""

import functools
import platform
import threading
import time
from importlib.metadata import version
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Int

from jaxnet import __version__
from jaxnet.core.errors import InputError
from jaxnet.core.status import Status
from jaxnet.kinetics.sampling import Plan
from jaxnet.studies.trial import SCORES, Conditions, Marks, Setup, mark

OK = "ok"

_CAPACITY = 1024  # trials per device and call, unless one block is wider
_WIDEST = 4096
_MEMORY_SHARE = 0.7
_in_use = threading.Lock()  # a batch takes all the devices, whichever of a worker's threads runs it


class Job(NamedTuple):
    setup: Setup
    trials: int  # in all of its batches
    width: int | None  # trials side by side on a device; None to fit its memory


class Outcome(NamedTuple):
    columns: dict[str, np.ndarray]
    seconds: float  # without compiling
    compiling: float
    lanes: int  # fewer trials than this take as long
    environment: dict[str, str]


def run_batch(job: Job, conditions: Conditions, repeats: Int[np.ndarray, "trials"]) -> Outcome:
    """`conditions` has a row per trial. An empty batch only compiles."""
    with _in_use, jax.enable_x64(job.setup.fpr.dtype == np.float64):
        start = time.perf_counter()
        try:
            program = _program_for(job)
        except InputError as error:
            refusals = {"status": np.full(len(repeats), f"refused: {error}", object)}
            return Outcome(refusals, 0.0, 0.0, job.trials, _environment())
        ready = time.perf_counter()
        size = program.blocks * program.lanes
        calls = [
            program(job.setup, *jax.tree.map(lambda a, i=i: a[i : i + size], (conditions, repeats)))
            for i in range(0, len(repeats), size)
        ]
    columns = _columns(jax.tree.map(lambda *parts: np.concatenate(parts), *calls)) if calls else {}
    seconds = time.perf_counter() - ready
    return Outcome(columns, seconds, ready - start, program.lanes, _environment())


class _Program(NamedTuple):
    compiled: Any
    blocks: int
    lanes: int

    def __call__(self, setup: Setup, conditions: Conditions, repeats: np.ndarray) -> Marks:
        count = len(repeats)
        places = np.minimum(np.arange(self.blocks * self.lanes), count - 1)
        places = places.reshape(self.blocks, self.lanes)
        trials = jax.tree.map(lambda leaf: leaf[places], (conditions, repeats))
        marks = self.compiled(jax.tree.leaves(setup), np.int32(-(-count // self.lanes)), trials)
        return jax.tree.map(lambda leaf: np.asarray(leaf).ravel()[:count], marks)

    @property
    def bytes_per_device(self) -> int:
        sizes = self.compiled.memory_analysis()
        return sizes.temp_size_in_bytes + sizes.argument_size_in_bytes + sizes.output_size_in_bytes


def _program_for(job: Job) -> _Program:
    leaves, structure = jax.tree.flatten(job.setup)
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    devices = tuple(jax.local_devices())
    widest = -(-job.trials // len(devices))
    if job.width:
        return _compile(structure, shapes, devices, min(job.width, widest))
    if _free_bytes(devices) is None:
        return _on_cores(structure, shapes, devices, psutil.virtual_memory().total)
    return _fitted(structure, shapes, devices, min(widest, _WIDEST))


def _free_bytes(devices: tuple[Any, ...]) -> int | None:
    """On the fullest device. A CPU does not say."""
    reports = [device.memory_stats() for device in devices]
    return min(r["bytes_limit"] - r["bytes_in_use"] for r in reports) if all(reports) else None


@functools.lru_cache(maxsize=4)
def _on_cores(structure: Any, shapes: Any, devices: tuple[Any, ...], memory: int) -> _Program:
    """One trial each, which stays in cache, on as many devices as their shared memory holds."""
    program = _compile(structure, shapes, devices, 1)
    count = max(int(_MEMORY_SHARE * memory / program.bytes_per_device), 1)
    return program if count >= len(devices) else _compile(structure, shapes, devices[:count], 1)


@functools.lru_cache(maxsize=4)
def _fitted(structure: Any, shapes: Any, devices: tuple[Any, ...], widest: int) -> _Program:
    """The widest that fits, by the compiler's count of its memory."""
    room, width = _MEMORY_SHARE * (_free_bytes(devices) or 0), widest
    need = width * _compile(structure, shapes, devices, 1).bytes_per_device
    while True:
        # Halving keeps the width, and with it the rounding, the same when the room shifts a little.
        while need > room and width > 1:
            width, need = -(-width // 2), need / 2
        program = _compile(structure, shapes, devices, width)
        if (need := program.bytes_per_device) <= room or width == 1:
            return program


# Few are kept, since each takes hundreds of the memory maps that Linux allows a process.
@functools.lru_cache(maxsize=4)
def _compile(structure: Any, shapes: Any, devices: tuple[Any, ...], width: int) -> _Program:
    blocks, lanes = max(_CAPACITY // width, 1), width * len(devices)
    setup = jax.tree.unflatten(structure, shapes)
    if setup.own_code:
        jax.clear_caches()  # earlier traces hold the values that those functions read back then
    number: Any = jax.ShapeDtypeStruct((blocks, lanes), setup.fpr.dtype)
    ends = number.update(shape=(blocks, lanes, len(setup.model.species)))
    trials = Conditions(Plan(ends, ends, number), number), number.update(dtype=np.uint32)
    count = jax.ShapeDtypeStruct((), np.int32)
    compiled = sharded(structure, devices).lower(list(shapes), count, trials).compile()
    return _Program(compiled, blocks, lanes)


def sharded(structure: Any, devices: tuple[Any, ...]) -> Any:
    """(leaves of a setup, blocks to run, trials) -> marks, with the lanes split among `devices`."""

    def on_device(leaves: list[Any], count: Any, trials: tuple[Conditions, Any]) -> Marks:
        one = functools.partial(mark, jax.tree.unflatten(structure, leaves))
        blocks, width = trials[1].shape

        def block(place: Any) -> Marks:
            if width == 1:  # under `vmap`, every branch would run
                return one(*jax.tree.map(lambda leaf: leaf[place, 0], trials))
            return jax.vmap(one)(*jax.tree.map(lambda leaf: leaf[place], trials))

        def fill(place: Any, marks: Marks) -> Marks:
            return jax.tree.map(lambda rows, row: rows.at[place].set(row), marks, block(place))

        shapes = jax.eval_shape(block, count)
        empty = jax.tree.map(lambda leaf: jnp.zeros((blocks, width), leaf.dtype), shapes)
        return jax.lax.fori_loop(np.int32(0), count, fill, empty)

    whole, split = PartitionSpec(), PartitionSpec(None, "lanes")
    mesh, specs = Mesh(devices, "lanes"), (whole, whole, split)
    return jax.jit(
        jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    )


def _columns(marks: Marks) -> dict[str, np.ndarray]:
    """A failed trial has a cause, and no numbers."""
    status = np.full(len(marks.fit), OK, object)
    for stage, codes in ("fit", marks.fit), ("simulation", marks.simulation):
        for code in np.unique(codes[np.asarray(codes) != Status.OK]):
            status[codes == code] = f"{stage}: {Status(code).name.lower().replace('_', ' ')}"
    numbers = dict(zip(SCORES, marks.scores, strict=True)) | marks.own
    return {"status": status} | {n: np.where(status == OK, v, np.nan) for n, v in numbers.items()}


@functools.cache
def _environment() -> dict[str, str]:
    return {
        "python": platform.python_version(),
        "jaxnet": __version__,
        **{library: version(library) for library in ("jax", "jaxlib", "diffrax")},
        "device": jax.local_devices()[0].device_kind,
    }
