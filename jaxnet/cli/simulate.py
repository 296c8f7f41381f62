"""The simulate command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.options import Noise, NoiseKind, Seed
from jaxnet.cli.runtime import computing, require_outputs, start_jax
from jaxnet.core.console import inform
from jaxnet.core.errors import require

if TYPE_CHECKING:
    from jaxnet import ReactionNetwork, Simulation

_MAX_SAMPLES = 5_000_000


def simulate(
    out: Annotated[Path, Option(help="The table of trajectories to write.")],
    model: Annotated[Path | None, Argument(help="An SBML file. The default is EGFR.")] = None,
    runs: Annotated[int, Option(min=1)] = 100,
    samples: Annotated[int, Option(min=2, help="Per run, evenly spaced.")] = 25,
    window: Annotated[
        float | None,
        Option(help="In the model's unit of time. By default chosen for it; 2.7 for EGFR."),
    ] = None,
    spread: Annotated[
        float | None,
        Option(help="Of the starts about the file's, as a fraction.  [default: 0.5]"),
    ] = None,
    noise: Noise = 0.15,
    noise_kind: NoiseKind = NoiseKind.uniform,
    seed: Seed = 0,
    truth: Annotated[Path | None, Option(help="Also write the true links here.")] = None,
) -> None:
    """Simulate an SBML model, or the EGFR network, from random starts."""
    require(runs * samples <= _MAX_SAMPLES, f"Runs x samples is limited to {_MAX_SAMPLES:,}.")
    require(model or spread is None, "--spread needs an SBML file. EGFR starts from 0 to 40 nM.")
    key, start_key, noise_key = start_jax(seed, keys=3)
    require_outputs([out, truth] if truth else [out], [model] if model else [])
    if model:
        network = jn.io.read_sbml(model)
        clean = _from_file(network, model.name, runs, samples, window, spread, start_key)
        data = jn.add_noise(clean, noise, noise_kind.value, key=noise_key)
    else:
        from jaxnet.kinetics.egfr import SHORT_WINDOW

        network, window = jn.egfr(), SHORT_WINDOW if window is None else window
        with computing(f"Simulating {runs:,} runs of EGFR"):
            data = jn.egfr_data(
                key=key,
                noise=noise,
                kind=noise_kind.value,
                runs=runs,
                samples=samples,
                window=window,
            )
    with computing(f"Writing {out}"):
        jn.io.write_trajectories(data, out)
    if truth:
        jn.io.write_truth(network.links, data.names, truth)


def _from_file(
    network: "ReactionNetwork",
    name: str,
    runs: int,
    samples: int,
    window: float | None,
    spread: float | None,
    key: Any,
) -> "Simulation":
    import numpy as np

    from jaxnet.kinetics.sampling import SPREAD, plan_runs, require_size

    count, spread = len(network.species), SPREAD if spread is None else spread
    require_size(runs, samples, count)
    with computing(f"Trying {name}, with {count} species, on one run"):
        plan = plan_runs(network, spread, window)
    inform(
        f"Starts: within {spread:.0%} of the file's, or from 0 to {spread:.0%} of its peak for a "
        "species that starts at 0 (--spread)."
    )
    if window is None:
        inform(
            f"Window: 0 to {plan.window:g}, from how soon the species settle, swing or grow in a "
            "trial run (--window)."
        )
    with computing(f"Simulating {runs:,} runs of {name}"):
        starts = plan.starts(runs, key=key)
        return jn.simulate(network, starts, np.linspace(0, plan.window, samples))
