"""Options that several commands take."""

import enum
from typing import Annotated, Any

from typer import Option

import jaxnet as jn

PICTURES = ".png", ".svg", ".pdf"
Noise = Annotated[float, Option(min=0, help="As a fraction: 0.15 is 15%.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]


class NoiseKind(enum.StrEnum):
    uniform = "uniform"
    gaussian = "gaussian"
    multiplicative = "multiplicative"


class Dtype(enum.StrEnum):
    float32 = "float32"
    float64 = "float64"


class MethodName(enum.StrEnum):
    auto = "auto"
    trajectory = "trajectory"
    step = "step"
    augmented = "augmented"
    paper = "paper"
    correlation = "correlation"

    def build(self) -> Any:
        """What `reconstruct` takes as its method."""
        return {
            "auto": lambda: None,
            "trajectory": jn.TrajectoryFit,
            "step": jn.StepRegression,
            "augmented": jn.AugmentedBP,
            "paper": jn.AugmentedBP.paper,
            "correlation": jn.Correlation,
        }[self]()
