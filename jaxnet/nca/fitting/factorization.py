"""What `fit` returns."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnet.core.errors import InputError, counted, require, require_single, shortlist
from jaxnet.core.status import Status
from jaxnet.core.summary import summary
from jaxnet.core.trajectories import Trajectories, as_times
from jaxnet.nca.algebra.wiring import Activities, Expression
from jaxnet.nca.identification.verdict import Verdict
from jaxnet.nca.inputs.pattern import Names, name_of

if TYPE_CHECKING:
    import pandas as pd

_MOSTLY_BASELINE = 0.8
_FAINT = 1


class Factorization(eqx.Module):
    """Expression as weights x activities. Whatever the data do not determine is NaN.

    Each activity has a root mean square of 1, so the weights are in the units of the data. Its
    sign makes its weights agree with the pattern's values on balance. Fixed weights stay as given.

    Attributes:
        fitted: The model's values, in the gaps of the data too.
        shrinkage: How far the weights were drawn to the pattern's: 0 is free and 1 is fixed.
        noise: The standard deviation of a measurement, as estimated from the residuals.
        explained: The share of the data's sum of squares that the fit explains.
        baseline: The share of it that lies in the genes' means.
        signal: Per regulator, what it explains over what it would explain of pure noise.
        steps: The rounds of alternation.
        activity_errors: Standard errors, if a bootstrap was asked for.
        weight_errors: Likewise.
        genes: Those that the data and the pattern share, in the order of the data.
    """

    weights: Float[Array, "genes regulators"]
    activities: Activities
    fitted: Expression
    verdict: Verdict
    shrinkage: Float[Array, ""]
    noise: Float[Array, ""]
    explained: Float[Array, ""]
    baseline: Float[Array, ""]
    signal: Float[Array, " regulators"]
    steps: Int[Array, ""]
    status: Int[Array, ""]
    activity_errors: Activities | None
    weight_errors: Float[Array, "genes regulators"] | None
    samples: Names = eqx.field(static=True)
    centered: bool = eqx.field(static=True)

    @property
    def genes(self) -> Names:
        return self.verdict.pattern and self.verdict.pattern.genes

    @property
    def regulators(self) -> Names:
        """The names, or None."""
        return self.verdict.regulators

    @property
    def notes(self) -> list[str]:
        """What a user should know before trusting the result."""
        verdict, notes = self.verdict, []
        require_single(self.activities.ndim == 2, "fits")
        if verdict.unmeasured and len(verdict.unmeasured.rows):
            total, lacking = verdict.unmeasured.shape[0], len(np.unique(verdict.unmeasured.rows))
            notes.append(f"{total - lacking:,} of the network's {total:,} genes are in the data.")
        if lost := int(np.sum(~verdict.activities)):
            notes.append(f"{lost:,} of {len(verdict.activities):,} activities are undetermined.")
        if gaps := int(np.isnan(self.activities)[np.asarray(verdict.activities)].sum()):
            notes.append(
                f"Gaps in the data leave {gaps:,} values of determined activities unknown."
            )
        if len(faint := np.flatnonzero(verdict.activities & (self.signal < _FAINT))):
            names = shortlist([name_of(self.regulators, index) for index in faint])
            notes.append(f"These activities do not rise above the noise: {names}.")
        if self.baseline > _MOSTLY_BASELINE and self.activities.shape[1] > 3:
            notes.append(
                f"The genes' means make up {self.baseline:.0%} of the data, and the model has no "
                "term for them. Give log ratios to a control, or center the data, unless the "
                "activities are concentrations."
            )
        return notes

    def intervals(self, level: float = 0.95) -> tuple[Activities, Activities]:
        """The lower and upper ends of the activities' bootstrap intervals."""
        if self.activity_errors is None:
            raise InputError("Intervals need a bootstrap: fit(..., bootstrap=200, key=key).")
        require(0 < level < 1, f"level must lie between 0 and 1, not {level}.")
        reach = NormalDist().inv_cdf((1 + level) / 2) * self.activity_errors
        return self.activities - reach, self.activities + reach

    def trajectories(
        self, times: Any, names: Sequence[str] | None = None, **experiment: Any
    ) -> Trajectories:
        """The activities as concentrations, for `reconstruct`: each with a positive mean.

        The samples must be in the order of their runs, and within each in that of `times`. The
        names default to the regulators', and the other arguments are those of `Trajectories`.
        """
        require_single(self.activities.ndim == 2, "fits")
        require(not self.centered, "Concentrations need their means, so fit without center=True.")
        (count, samples), length = self.activities.shape, as_times(times).shape[-1]
        require(not samples % length, f"{samples:,} samples do not make runs of {length:,} times.")
        signs = jnp.where(jnp.nansum(self.activities, 1, keepdims=True) < 0, -1, 1)
        values = (signs * self.activities).T.reshape(-1, length, count)
        return Trajectories(
            times, values, self.regulators if names is None else names, **experiment
        )

    def activity_table(self, values: Any = None) -> "pd.DataFrame":
        """The activities, or other values of their shape, with names: regulators x samples."""
        import pandas as pd

        values = np.asarray(self.activities if values is None else values)
        table = pd.DataFrame(
            values, self.regulators and list(self.regulators), self.samples and list(self.samples)
        )
        return table.rename_axis("regulator")

    def weight_table(self) -> "pd.DataFrame":
        """A row per edge: source, target, weight, and its error after a bootstrap."""
        import pandas as pd

        pattern = self.verdict.pattern
        if pattern is None:
            raise InputError("A fit of a traced pattern does not list its edges; use .weights.")
        ends = {
            "source": (pattern.columns, pattern.regulators),
            "target": (pattern.rows, pattern.genes),
        }
        table = {
            end: np.array(names)[index] if names else index for end, (index, names) in ends.items()
        }
        for heading, matrix in ("weight", self.weights), ("error", self.weight_errors):
            if matrix is not None:
                table[heading] = np.asarray(matrix)[pattern.rows, pattern.columns]
        return pd.DataFrame(table)

    def __repr__(self) -> str:
        def words() -> str:
            (genes, regulators), samples = self.weights.shape, self.activities.shape[1]
            outcome = f"It explains {self.explained:.1%} of the data"
            if self.status != Status.OK:
                outcome = f"It {Status(int(self.status)).explanation}"
            title = (
                f"Factorization of {counted(genes, 'gene')} in {counted(samples, 'sample')} by "
                f"{counted(regulators, 'regulator')}. {outcome}."
            )
            return "\n".join([title, *self.notes, "See .activity_table() and .weight_table()."])

        return summary("Factorization", self.status, 0, words)
