"""The models of a study, and the starts and window that each gets unless others are given."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxnet import io
from jaxnet.core.errors import InputError, require
from jaxnet.kinetics.egfr import HIGHEST_START, HUB, SHORT_WINDOW, egfr
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.sampling import SPREAD, Plan, plan_between, plan_runs


class Subject(NamedTuple):
    model: ReactionNetwork
    starts: tuple[Any, Any] | None = None
    window: float | None = None
    skip_targets: tuple[str, ...] = ()

    def plan(self, starts: Any, spread: float | None, window: float | None) -> tuple[Plan, float]:
        """The plan, and the spread that it has."""
        starts, window = starts or self.starts, window or self.window
        if starts is None:
            require(
                self.model.initial is not None,
                "A model without an initial state needs a range of starts, such as starts=(0, 40)."
                ' For EGFR under the paper\'s protocol, use model="egfr".',
            )
            spread = SPREAD if spread is None else spread
            return plan_runs(self.model, spread, window), spread
        spread = 1.0 if spread is None else spread
        return plan_between(self.model, *self._ends(starts), spread, window), spread

    def _ends(self, starts: Any) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.model.species)
        try:
            low, high = (np.broadcast_to(np.asarray(end, float), count) for end in starts)
        except (TypeError, ValueError):
            raise InputError(
                f"A range of starts is (low, high), each one number or {count}: not {starts}."
            ) from None
        valid = np.isfinite([low, high]).all() and (low <= high).all()
        require(valid, f"A range of starts must be finite, with its low end first: {starts}.")
        return low, high


def subject(model: Any, skip_targets: Sequence[str] | None, cast: Callable[[Any], Any]) -> Subject:
    """`skip_targets` may name species that only other models have."""
    if isinstance(model, ReactionNetwork):
        found = Subject(model)
    elif _is_egfr(model):
        found = Subject(egfr(), (0.0, HIGHEST_START), SHORT_WINDOW, (HUB,))
    else:
        found = Subject(io.read_sbml(model))
    found, species = found._replace(model=cast(found.model)), found.model.species
    if skip_targets is not None:
        found = found._replace(skip_targets=tuple(n for n in species if n in skip_targets))
    scored = [name not in found.skip_targets for name in species]
    require(np.asarray(found.model.links)[scored].any(), f"{name_of(model)} has no link to find.")
    return found


def name_of(model: Any) -> str:
    require(
        isinstance(model, ReactionNetwork | str | os.PathLike),
        f'A model is "egfr", an SBML file or a ReactionNetwork, not {type(model).__name__}.',
    )
    if isinstance(model, ReactionNetwork):
        return "model"
    return "egfr" if _is_egfr(model) else Path(model).stem


def _is_egfr(model: Any) -> bool:
    return isinstance(model, str) and model.lower() == "egfr"
