"""The EGFR signalling model of Kholodenko et al. (1999), and the benchmark protocol built on it."""

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxnet.core.arrays import require_positive
from jaxnet.core.errors import require
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.noise import NoiseKind, add_noise
from jaxnet.kinetics.reactions import mass_action, michaelis_menten
from jaxnet.kinetics.simulation import Simulation, simulate

# The paper prints the longer window, but its results come from the shorter:
# docs/papers/reconstruction.md.
SHORT_WINDOW, PRINTED_WINDOW = 2.7, 27.0
HIGHEST_START = 40.0
HUB = "RP"  # its equation has 19 terms, so the paper leaves it out of the scores

_SPECIES = """R Ra R2 RP PLCg RPL RPLP PLCgP Grb2 RG SOS RGS GS Shc RSh RShP ShP RShG ShG RShGS ShGS
    PLCgI EGF"""


def egfr() -> ReactionNetwork:
    """The EGFR signalling network of Kholodenko et al., in nM and seconds.

    It has 23 species, in the paper's order x1 to x23, and 47 one-way reactions.
    """
    reactions = [
        mass_action("R + EGF <-> Ra", 0.003, 0.06),
        mass_action("2 Ra <-> R2", 0.01, 0.1),
        mass_action("R2 <-> RP", 1, 0.01),
        michaelis_menten("RP -> R2", vmax=450, km=50),
        mass_action("RP + PLCg <-> RPL", 0.06, 0.2),
        mass_action("RPL <-> RPLP", 1, 0.05),
        mass_action("RPLP <-> RP + PLCgP", 0.3, 0.006),
        michaelis_menten("PLCgP -> PLCg", vmax=1, km=100),
        mass_action("RP + Grb2 <-> RG", 0.003, 0.05),
        mass_action("RG + SOS <-> RGS", 0.01, 0.06),
        mass_action("RGS <-> RP + GS", 0.03, 0.0045),
        mass_action("GS <-> Grb2 + SOS", 0.0015, 0.0001),
        mass_action("RP + Shc <-> RSh", 0.09, 0.6),
        mass_action("RSh <-> RShP", 6, 0.06),
        mass_action("RShP <-> RP + ShP", 0.3, 0.0009),
        michaelis_menten("ShP -> Shc", vmax=1.7, km=340),
        mass_action("Grb2 + RShP <-> RShG", 0.003, 0.1),
        mass_action("RShG <-> RP + ShG", 0.3, 0.0009),
        mass_action("SOS + RShG <-> RShGS", 0.01, 0.0214),
        mass_action("RShGS <-> RP + ShGS", 0.12, 0.00024),
        mass_action("Grb2 + ShP <-> ShG", 0.003, 0.1),
        mass_action("SOS + ShG <-> ShGS", 0.03, 0.064),
        mass_action("ShGS <-> GS + ShP", 0.1, 0.021),
        mass_action("GS + RShP <-> RShGS", 0.009, 0.0429),
        mass_action("PLCgP <-> PLCgI", 1, 0.03),
    ]
    return ReactionNetwork(reactions, _SPECIES.split())


def egfr_data(
    *,
    key: PRNGKeyArray,
    noise: float = 0.15,
    kind: NoiseKind = "uniform",
    runs: int = 100,
    samples: int = 25,
    window: float = SHORT_WINDOW,
) -> Simulation:
    """Simulate noisy runs of `egfr` as the paper does.

    They are sampled evenly, from starts uniform between 0 and 40 nM.
    """
    require(runs >= 1 and samples >= 2, "Ask for at least 1 run and 2 samples.")
    require_positive(window, "The window")
    model = egfr()
    start_key, noise_key = jax.random.split(key)
    starts = jax.random.uniform(start_key, (runs, len(model.species)), maxval=HIGHEST_START)
    clean = simulate(model, starts, jnp.linspace(0, window, samples))
    return add_noise(clean, noise, kind, key=noise_key)
