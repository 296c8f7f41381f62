"""What a study asks for, and the grid of cells that follows."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.core.errors import require
from jaxnet.kinetics.sampling import require_size
from jaxnet.studies.axes import checked, labelled, listed, range_name, ranges
from jaxnet.studies.fingerprint import describe, own_code
from jaxnet.studies.subjects import Subject, name_of, subject
from jaxnet.studies.trial import Conditions, Measure, Setup, Trial, draw
from jaxnet.studies.variants import Variant, method_name, variants

MAX_CELLS, MAX_TRIALS = 100_000, 20_000_000


class Cell(NamedTuple):
    labels: dict[str, Any]
    setup: int
    conditions: Conditions


class Grid(NamedTuple):
    setups: list[Setup]
    cells: list[Cell]  # those of a setup are neighbours
    identity: dict[str, Any]  # all that the results depend on, except the number of repeats


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Study:
    """A grid of simulated experiments, each cell of which is reconstructed `repeats` times.

    Each attribute from `model` to `starts` takes one value, or a list to try. Models, methods
    and starts can also be a dict from your own labels.

    Attributes:
        seed: With the number of a repeat, the only source of its randomness.
        repeats: Trials per cell.
        model: An SBML file, a `ReactionNetwork`, or "egfr", which brings the paper's protocol.
        method: None is the automatic choice of `reconstruct`.
        noise: The level, as in `add_noise`.
        noise_kind: Its kind.
        runs: Per trial.
        samples: Per run, evenly spaced.
        window: How long a run lasts. By default it is chosen for the model.
        spread: The share of the range of starts that is used, about its middle. Without a range,
            the fraction by which starts differ from the model's own. By default 1 and 0.5.
        starts: A range (low, high) to draw them from. An end is a number, or one per species.
        settings: {setting: values to try}, for the methods that have that setting.
        fpr: As in `score`.
        skip_targets: As in `score`. By default none, or the hub of "egfr".
        measure: A JAX function `(fit, model) -> {name: number}`, for columns of your own.
        dtype: "float32" or "float64". By default JAX's own.
    """

    seed: int
    repeats: int = 20
    model: Any = "egfr"
    method: Any = None
    noise: Any = 0.15
    noise_kind: Any = "uniform"
    runs: Any = 100
    samples: Any = 25
    window: Any = None
    spread: Any = None
    starts: Any = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fpr: float = 0.1
    skip_targets: Sequence[str] | None = None
    measure: Measure | None = None
    dtype: Any = dataclasses.field(default_factory=lambda: jnp.result_type(float).name)

    def __post_init__(self) -> None:
        for name in "seed", "repeats", "fpr", "dtype", "skip_targets", "measure", "settings":
            object.__setattr__(self, name, checked(name, getattr(self, name)))
        axes = *self._axes.values(), *self._settings.values(), self._models, self._methods
        cells = math.prod(map(len, axes)) * len(self._starts)
        require(
            cells <= MAX_CELLS and cells * self.repeats <= MAX_TRIALS,
            f"This study has {cells:,} cells and {cells * self.repeats:,} trials. The limits are "
            f"{MAX_CELLS:,} and {MAX_TRIALS:,}.",
        )
        _ = self._variants

    def trial(self, repeat: int = 0, **labels: Any) -> Trial:
        """The data and key of one trial, to look into. `labels` pick its cell, as in the table."""
        grid = self.grid()
        cells = [cell for cell in grid.cells if labels.items() <= cell.labels.items()]
        require(len(cells) == 1, f"{labels} must pick one cell, but picks {len(cells)}.")
        with jax.enable_x64(np.dtype(self.dtype) == np.float64):
            setup = jax.tree.map(jnp.asarray, grid.setups[cells[0].setup])
            return draw(setup, cells[0].conditions, checked("repeat", repeat))

    def grid(self) -> Grid:
        """Made afresh each time, since files and the user's functions may have changed."""
        with jax.enable_x64(np.dtype(self.dtype) == np.float64):
            subjects = {
                name: subject(model, self.skip_targets, self._cast)
                for name, model in self._models.items()
            }
            self._check_names({name for one in subjects.values() for name in one.model.species})
            setups, cells = [], []
            for name, one in subjects.items():
                all_conditions = self._conditions(one)
                for labels, setup in self._setups(one):
                    cells += [
                        Cell({"model": name} | labels | more, len(setups), conditions)
                        for more, conditions in all_conditions
                    ]
                    setups.append(setup)
        return Grid(setups, cells, self._identity(subjects))

    def _check_names(self, species: set[str]) -> None:
        unknown = [name for name in self.skip_targets or () if name not in species]
        require(not unknown, f"Cannot skip {unknown}: no such species.")
        require(
            not self._starts.keys() <= species,
            "A dict of starts labels ranges to try. For a range per species, give "
            "starts=(lows, highs), in the order of the species.",
        )

    def _setups(self, one: Subject) -> list[tuple[dict[str, Any], Setup]]:
        shared = {"seed": np.uint32(self.seed), "fpr": self._cast(self.fpr)}
        shared |= {"model": one.model, "skip_targets": one.skip_targets, "measure": self.measure}
        code, found, axes = own_code((one.model, self._variants, self.measure)), [], self._axes
        for (labels, method), kind, runs, samples in itertools.product(
            self._variants, axes["noise_kind"], axes["runs"], axes["samples"]
        ):
            require_size(runs, samples, len(one.model.species))
            shape = {"noise_kind": kind, "runs": runs, "samples": samples}
            setup = Setup(method=self._cast(method), own_code=code, **shared, **shape)
            found.append((labels | shape, setup))
        return found

    def _conditions(self, one: Subject) -> list[tuple[dict[str, Any], Conditions]]:
        plans, axes = {}, self._axes
        for (name, starts), spread, window in itertools.product(
            self._starts.items(), axes["spread"], axes["window"]
        ):
            plan, spread = one.plan(starts, spread, window)
            name = name if starts else range_name(one.starts)
            labels = ("starts", name), ("spread", spread), ("window", plan.window)
            require(labels not in plans, f"With its defaults, this study has {dict(labels)} twice.")
            plans[labels] = plan
        return [
            (dict(labels) | {"noise": noise}, self._cast(Conditions(plan, noise)))
            for (labels, plan), noise in itertools.product(plans.items(), axes["noise"])
        ]

    def _identity(self, subjects: Mapping[str, Subject]) -> dict[str, Any]:
        return describe(
            {
                "seed": self.seed,
                "model": {name: one.model for name, one in subjects.items()},
                "method": self._methods,
                "settings": self._settings,
                **self._axes,
                "starts": self._starts,
                "fpr": self.fpr,
                "skip_targets": {name: one.skip_targets for name, one in subjects.items()},
                "measure": self.measure,
                "dtype": np.dtype(self.dtype).name,
            }
        )

    def _cast(self, tree: Any) -> Any:
        """As NumPy arrays, which keep their precision on the way to any worker."""

        def cast(leaf: Any) -> np.ndarray:
            keeps = eqx.is_array(leaf) and not eqx.is_inexact_array(leaf)
            return np.asarray(leaf, None if keeps else self.dtype)

        return jax.tree.map(cast, tree)

    @cached_property
    def _axes(self) -> dict[str, list[Any]]:
        kinds = {"noise": float, "noise_kind": str, "runs": int, "samples": int}
        axes = {}
        for name, kind in (kinds | {"window": float, "spread": float}).items():
            values = [checked(name, value) for value in listed(getattr(self, name), name)]
            require(len(set(values)) == len(values), f"{name} lists a value twice: {values}.")
            axes[name] = [None if value is None else kind(value) for value in values]
        return axes

    @cached_property
    def _settings(self) -> dict[str, list[Any]]:
        return {name: listed(values, name) for name, values in self.settings.items()}

    @cached_property
    def _models(self) -> dict[str, Any]:
        return labelled(self.model, "model", name_of)

    @cached_property
    def _methods(self) -> dict[str, Any]:
        return labelled(self.method, "method", method_name)

    @cached_property
    def _starts(self) -> dict[str, Any]:
        return ranges(self.starts)

    @cached_property
    def _variants(self) -> list[Variant]:
        return variants(self._methods, self._settings)
