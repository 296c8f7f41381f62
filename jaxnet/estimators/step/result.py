"""What `StepRegression` returns, and how it reads."""

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.errors import shortlist
from jaxnet.estimators.bayesian import BayesianFit


class StepResult(BayesianFit):
    """A fit by `StepRegression`. Its `noise` is the error of predicting the next sample.

    Attributes:
        step_error: Its mean absolute value.
        shared_noise: Whether the species' noise was found to rise and fall together.
        pushed: The probability that something besides the network acted on a species in a run.
        push_end: Where no perturbation was named, how long after a run's start most such pushes
            end. NaN if one was named, or if hardly any are found.
        lag: How long a source takes to act. The equations leave it out.
        crowded: The targets that have as many drivers and pushes as the search can hold.
    """

    step_error: Float[Array, "species"] = eqx.field(kw_only=True)
    shared_noise: Bool[Array, ""] = eqx.field(kw_only=True)
    pushed: Float[Array, "runs species"] = eqx.field(kw_only=True)
    push_end: Float[Array, ""] = eqx.field(kw_only=True)
    lag: Float[Array, ""] = eqx.field(kw_only=True)
    crowded: Bool[Array, "species"] = eqx.field(kw_only=True)

    @property
    def notes(self) -> list[str]:
        notes = super().notes
        if self.shared_noise:
            notes.append(
                "All species rise and fall together from sample to sample, as with uneven loading. "
                "The fit allows for that, but normalising the samples would help."
            )
        if np.isfinite(self.push_end):
            notes.append(
                "Something that the network does not explain acts on single species in single runs "
                f"({np.sum(np.asarray(self.pushed) > 0.5)} cases), mostly for the first "
                f"{self.push_end:.4g} units of time. The fit allows for that."
            )
        if self.lag > 0:
            notes.append(
                f"The fit lets drivers act with a lag of {self.lag:.2g}; the equations omit it."
            )
        if self.crowded.any():
            names = np.array(self.species)[np.asarray(self.crowded)].tolist()
            notes.append(f"These may have more drivers than the search holds: {shortlist(names)}.")
        return notes
