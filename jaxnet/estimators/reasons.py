"""Why a method was picked, as numbers that survive `jit` and as words."""

import enum
from typing import NamedTuple

from jaxtyping import Array, Float, Int


class Ground(enum.IntEnum):
    """Saved fits hold these numbers."""

    PATHS_BETTER = 0
    STEPS_BETTER = 1
    PATHS_FAILED = 2
    PERTURBED = 3
    TOO_WIDE = 4
    TOO_LONG = 5
    TOO_LARGE = 6


class Choice(NamedTuple):
    ground: Int[Array, ""]
    ratio: Float[Array, ""]  # of the errors of whole trajectories and of single steps, or NaN

    def __str__(self) -> str:
        return _WORDS[Ground(int(self.ground))].format(ratio=float(self.ratio))


_COMPARED = (
    "the error of whole fitted trajectories is {ratio:.2f} times that of predicting each sample "
    "from the one before."
)
_WORDS = {
    Ground.PATHS_BETTER: f"TrajectoryFit, since a network explains the runs: {_COMPARED}",
    Ground.STEPS_BETTER: f"StepRegression, since no network explains whole runs: {_COMPARED}",
    Ground.PATHS_FAILED: "StepRegression, since TrajectoryFit found no settled network.",
    Ground.PERTURBED: (
        "StepRegression, since a perturbation covers much of the data, which TrajectoryFit would "
        "leave out."
    ),
    Ground.TOO_WIDE: "StepRegression, since there are too many species for TrajectoryFit.",
    Ground.TOO_LONG: "TrajectoryFit, since there are too many samples for StepRegression.",
    Ground.TOO_LARGE: "AugmentedBP, since the data is too large for the other methods.",
}
