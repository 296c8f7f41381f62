"""What `TrajectoryFit` returns, and how it reads."""

from collections.abc import Mapping
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.errors import shortlist
from jaxnet.core.terms import Hill, Term
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.bayesian import BayesianFit
from jaxnet.estimators.trajectory.diagnostics import conserved_totals
from jaxnet.estimators.trajectory.readout import Slots
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.reactions import Reaction

_POOR_PREDICTION = 1.5  # times the noise, beside what chance adds to a few held-out steps


class FittedReaction(NamedTuple):
    """A reaction, or a free term if it changes one species. Errors are standard errors.

    Attributes:
        half: The term's half-saturation constant, if it has one. `rate` is then Vmax, or kcat.
        probability: That the network holds this very reaction, with this rate law.
    """

    change: Mapping[str, float]
    rate: float
    term: Term
    rate_error: float
    half: float | None
    half_error: float | None
    probability: float

    @property
    def scheme(self) -> str:
        """The net change. A catalyst shows in the term alone."""
        used = {name: -by for name, by in self.change.items() if by < 0}
        made = {name: by for name, by in self.change.items() if by > 0}
        return f"{weighted_sum(used)} -> {weighted_sum(made)}".strip()

    def __repr__(self) -> str:
        rate = f"{self.rate:.4g} ± {self.rate_error:.2g}"
        law = f"({rate})*{self.term.label(4)}" if self.term.factors else rate
        if self.half is not None:
            law += f"; Vmax {self.rate:.4g}, Km {self.half:.4g} ± {self.half_error:.2g}"
        return f"{self.scheme} at {law}, p = {self.probability:.2f}"


class TrajectoryResult(BayesianFit):
    """A fit by `TrajectoryFit`. Its `scores` are -log(1 - probabilities).

    Attributes:
        denoised: The fitted states at every sample, measured or not.
        held_out_error: Each species' root mean square error on every fifth run, predicted by a
            network that had not seen them, from fitted starts. A right network leaves about
            `noise`. NaN with fewer than five runs.
        path_error: The mean absolute error of those trajectories, on all runs.
        look_alikes: Pairs of species that the data cannot tell apart.
    """

    denoised: Trajectories = eqx.field(kw_only=True)
    path_error: Float[Array, "species"] = eqx.field(kw_only=True)
    held_out_error: Float[Array, "species"] = eqx.field(kw_only=True)
    look_alikes: Bool[Array, "species species"] = eqx.field(kw_only=True)
    slots: Slots = eqx.field(kw_only=True)

    @property
    def reactions(self) -> list[FittedReaction]:
        """In the order of the species that they change, so that reverses are neighbours."""
        self.require_single()
        slots, terms, found = jax.device_get(self.slots), self.dictionary.terms, []
        used = np.flatnonzero(slots.changes.any(axis=1))
        for slot in sorted(
            used, key=lambda s: (*np.flatnonzero(slots.changes[s]), -1, slots.terms[s])
        ):
            place, change, rate, error, log_error, probability = (c[slot].tolist() for c in slots)
            term = terms[place]
            half = next((f.half for f in term.factors if isinstance(f.law, Hill)), None)
            change = {name: by for name, by in zip(self.species, change, strict=True) if by}
            half_error = None if half is None else half * log_error
            found.append(FittedReaction(change, rate, term, error, half, half_error, probability))
        return found

    @property
    def model(self) -> ReactionNetwork:
        """The fitted reactions, ready for `simulate`."""
        return ReactionNetwork([Reaction(*found[:3]) for found in self.reactions], self.species)

    @property
    def conserved(self) -> list[dict[str, float]]:
        """Independent totals that the fitted reactions conserve, as each species' weight."""
        return [
            {self.species[i]: float(f"{weights[i]:.4g}") for i in np.flatnonzero(weights)}
            for weights in conserved_totals(self.model.stoichiometry.T)
        ]

    @property
    def held_out_ratio(self) -> float:
        """The mean of `held_out_error` / `noise`, over the species that vary."""
        return float(jnp.mean(self.held_out_error / self.noise, where=self.noise > 0))

    @property
    def notes(self) -> list[str]:
        notes, names = super().notes, np.array(self.species)
        if self.findings.runs < len(names):
            notes.append(
                f"Fewer runs ({self.findings.runs}) than species ({len(names)}): other networks "
                "may fit such data about equally well."
            )
        notes += [f"Conserved total: {weighted_sum(total)}." for total in self.conserved]
        if pairs := [" and ".join(names[p]) for p in np.argwhere(np.triu(self.look_alikes))]:
            notes.append(
                f"These move together, so either may stand for the other: {shortlist(pairs)}."
            )
        limit = _POOR_PREDICTION + 2 * (1 + self.findings.steps / 5) ** -0.5
        poor = np.asarray((self.held_out_error > limit * self.noise) & (self.noise > 0))
        if poor.any():
            notes.append(
                "Held-out runs are predicted well outside the noise, so the equations are "
                f"incomplete for: {shortlist(names[poor].tolist())}."
            )
        return notes


def weighted_sum(weights: Mapping[str, float]) -> str:
    parts = (name if by == 1 else f"{by:.4g} {name}" for name, by in weights.items())
    return " + ".join(parts).replace("+ -1 ", "- ").replace("+ -", "- ")
