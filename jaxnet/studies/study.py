"""What a study asks for, and the grid of cells that follows."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.core.errors import InputError, require
from jaxnet.kinetics.noise import NoiseKind
from jaxnet.kinetics.sampling import require_size
from jaxnet.studies.fingerprint import describe
from jaxnet.studies.subjects import Subject, name_of, subject
from jaxnet.studies.trial import Conditions, Measure, Setup, Trial, draw
from jaxnet.studies.variants import Variant, variants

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
            _check(name, getattr(self, name))
        sizes = [*map(len, self._axes.values()), *map(len, self._settings.values())]
        cells = math.prod(sizes) * len(self._models) * len(self._methods) * len(self._starts)
        require(
            cells <= MAX_CELLS and cells * self.repeats <= MAX_TRIALS,
            f"This study has {cells:,} cells and {cells * self.repeats:,} trials. The limits are "
            f"{MAX_CELLS:,} and {MAX_TRIALS:,}.",
        )
        _ = self._variants

    def trial(self, repeat: int = 0, **labels: Any) -> Trial:
        """The data and key of one trial, to look into. `labels` pick its cell, as in the table."""
        cells = [cell for cell in self.grid.cells if labels.items() <= cell.labels.items()]
        require(len(cells) == 1, f"{labels} must pick one cell, but picks {len(cells)}.")
        require(_is_whole(repeat, 0), f"repeat must be a whole number, not {repeat!r}.")
        with jax.enable_x64(np.dtype(self.dtype) == np.float64):
            setup = jax.tree.map(jnp.asarray, self.grid.setups[cells[0].setup])
            return draw(setup, cells[0].conditions, repeat)

    @cached_property
    def grid(self) -> Grid:
        with jax.enable_x64(np.dtype(self.dtype) == np.float64):
            subjects = {
                n: subject(model, self.skip_targets, self._cast)
                for n, model in self._models.items()
            }
            known = {name for one in subjects.values() for name in one.model.species}
            unknown = [name for name in self.skip_targets or () if name not in known]
            require(not unknown, f"Cannot skip {unknown}: no such species.")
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

    def _setups(self, one: Subject) -> list[tuple[dict[str, Any], Setup]]:
        model, seed, fpr = one.model, np.uint32(self.seed), self._cast(self.fpr)
        found, axes = [], self._axes
        for (labels, method), kind, runs, samples in itertools.product(
            self._variants, axes["noise_kind"], axes["runs"], axes["samples"]
        ):
            require_size(runs, samples, len(model.species))
            shape = {"noise_kind": kind, "runs": runs, "samples": samples}
            rest = {"skip_targets": one.skip_targets, "measure": self.measure}
            found.append(
                (labels | shape, Setup(model, self._cast(method), seed, fpr, **shape, **rest))
            )
        return found

    def _conditions(self, one: Subject) -> list[tuple[dict[str, Any], Conditions]]:
        found, axes = [], self._axes
        for (name, starts), spread, window in itertools.product(
            self._starts.items(), axes["spread"], axes["window"]
        ):
            plan, spread = one.plan(starts, spread, window)
            name = name if starts else _range_name(one.starts)
            labels = {"starts": name, "spread": spread, "window": plan.window}
            found += [
                (labels | {"noise": noise}, self._cast(Conditions(plan, noise)))
                for noise in axes["noise"]
            ]
        return found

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
            values = _listed(getattr(self, name), name)
            for value in values:
                _check(name, value)
            axes[name] = [None if value is None else kind(value) for value in values]
            require(len(set(values)) == len(values), f"{name} lists a value twice: {values}.")
        return axes

    @cached_property
    def _settings(self) -> dict[str, list[Any]]:
        return {name: _listed(values, name) for name, values in self.settings.items()}

    @cached_property
    def _models(self) -> dict[str, Any]:
        return _labelled(self.model, "model", name_of)

    @cached_property
    def _methods(self) -> dict[str, Any]:
        return _labelled(self.method, "method", lambda m: "auto" if m is None else type(m).__name__)

    @cached_property
    def _starts(self) -> dict[str, Any]:
        # A pair is one range, unless it is a list of two ranges.
        several = isinstance(self.starts, Mapping) or (
            isinstance(self.starts, list) and not all(isinstance(e, Real) for e in self.starts)
        )
        return _labelled(self.starts if several else [self.starts], "starts", _range_name)

    @cached_property
    def _variants(self) -> list[Variant]:
        return variants(self._methods, self._settings)


def _listed(values: Any, name: str) -> list[Any]:
    if eqx.is_array(values):
        # By way of text, 0.1 in float32 stays 0.1, and 0.15000000000000002 becomes 0.15.
        digits = 6 if values.dtype == np.float32 else 12
        values = np.ravel(values).tolist()
        values = [float(f"{v:.{digits}g}") if isinstance(v, float) else v for v in values]
    values = list(values) if isinstance(values, list | tuple | range) else [values]
    require(values, f"{name} lists nothing to try.")
    return values


def _labelled(items: Any, name: str, label: Callable[[Any], str]) -> dict[str, Any]:
    if isinstance(items, Mapping):
        pairs = [(str(own), item) for own, item in _listed(list(items.items()), name)]
        for _, item in pairs:
            label(item)  # it refuses what cannot be one
    else:
        pairs = [(label(item), item) for item in _listed(items, name)]
    if len(dict(pairs)) < len(pairs):
        raise InputError(
            f"{name} lists {[own for own, _ in pairs]}, which a table cannot tell apart. "
            "Leave out what is repeated, or give a dict from labels."
        )
    return dict(pairs)


def _range_name(starts: Any) -> str:
    if starts is None:
        return "initial"
    valid = isinstance(starts, list | tuple) and len(starts) == 2
    require(valid, f"A range of starts is (low, high), not {starts!r}.")
    numbers = all(isinstance(end, Real) for end in starts)
    return f"{starts[0]:g} to {starts[1]:g}" if numbers else "by species"


def _is_whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) < 2**32


def _is_within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "seed": ("a whole number from 0 to 2**32 - 1", lambda v: _is_whole(v, 0)),
    "repeats": ("a whole number, 1 or more", lambda v: _is_whole(v, 1)),
    "runs": ("a whole number, 1 or more", lambda v: _is_whole(v, 1)),
    "samples": ("a whole number, 2 or more", lambda v: _is_whole(v, 2)),
    "noise": ("a fraction, 0 or more", lambda v: _is_within(v, 0, 1e30)),
    "noise_kind": (f"one of {get_args(NoiseKind)}", lambda v: v in get_args(NoiseKind)),
    "window": ("a number above 0", lambda v: v is None or _is_within(v, 1e-30, 1e30)),
    "spread": ("a number from 0 to 1", lambda v: v is None or _is_within(v, 0, 1)),
    "fpr": ("a number from 0 to 1", lambda v: _is_within(v, 0, 1)),
    "dtype": ('"float32" or "float64"', lambda v: v in ("float32", "float64", *_FLOATS)),
    "skip_targets": ("a list of names", lambda v: v is None or isinstance(v, list | tuple)),
    "measure": ("a function of the fit and the model", lambda v: v is None or callable(v)),
    "settings": ("a dict such as {'rows': [100, 500]}", lambda v: isinstance(v, Mapping)),
}
_FLOATS = np.float32, np.float64


def _check(name: str, value: Any) -> None:
    wanted, holds = _RULES[name]
    require(holds(value), f"{name} must be {wanted}, not {value!r}.")
