"""The simulate command."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Option

import jaxnet as jn
from jaxnet.cli.runtime import Noise, Seed, computing, require_outputs, start_jax
from jaxnet.core.errors import require

_MAX_SAMPLES = 5_000_000


class NoiseKind(enum.StrEnum):
    uniform = "uniform"
    gaussian = "gaussian"
    multiplicative = "multiplicative"


def simulate(
    out: Annotated[Path, Option(help="The table of trajectories to write.")],
    runs: Annotated[int, Option(min=1)] = 100,
    samples: Annotated[int, Option(min=2, help="Per run, evenly spaced.")] = 25,
    window: Annotated[float, Option(help="Seconds. The paper prints 27.")] = 2.7,
    noise: Noise = 0.15,
    noise_kind: NoiseKind = NoiseKind.uniform,
    seed: Seed = 0,
    truth: Annotated[Path | None, Option(help="Also write the true links here.")] = None,
) -> None:
    """Simulate the EGFR network from random starts."""
    require(runs * samples <= _MAX_SAMPLES, f"Runs x samples is limited to {_MAX_SAMPLES:,}.")
    (key,) = start_jax(seed, keys=1)
    require_outputs([out, truth] if truth else [out])
    with computing(f"Simulating {runs:,} runs of EGFR"):
        data = jn.egfr_data(
            key=key, noise=noise, kind=noise_kind.value, runs=runs, samples=samples, window=window
        )
    with computing(f"Writing {out}"):
        jn.io.write_trajectories(data, out)
    if truth:
        jn.io.write_truth(jn.egfr().links, data.names, truth)
