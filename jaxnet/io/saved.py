"""A whole fit as versioned JSON. docs/reference/exports.md describes the format."""

import dataclasses
import json
import math
import operator
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet.core.dictionary import Dictionary
from jaxnet.core.errors import InputError, JaxnetError, require
from jaxnet.core.formulas import Call, Expression
from jaxnet.core.terms import Custom, Factor, Formula, Hill, Power, Term
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.augmented import AugmentedResult
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.preparation import Findings
from jaxnet.estimators.reasons import Choice
from jaxnet.estimators.step.result import StepResult
from jaxnet.estimators.trajectory.readout import Slots
from jaxnet.estimators.trajectory.result import TrajectoryResult
from jaxnet.io.files import PathLike, atomically
from jaxnet.solvers.basis_pursuit import Solution

FORMAT, VERSION = "jaxnet fit", 1
MAX_BYTES, MAX_NUMBERS = 2**31, 2**29

# Changing one of these keys, or a field's name, makes a new version that needs a migration.
_RECORDS: dict[str, Any] = {
    "Fit": Fit,
    "AugmentedFit": AugmentedResult,
    "StepResult": StepResult,
    "TrajectoryResult": TrajectoryResult,
    "Choice": Choice,
    "Findings": Findings,
    "Slots": Slots,
    "Solution": Solution,
    "Trajectories": Trajectories,
}
_DTYPES = {name: np.dtype(name) for name in ("bool", "int32", "int64", "float32", "float64")}

Functions = Mapping[str, Callable[..., Any]]


def save_fit(fit: Fit, path: PathLike) -> None:
    """Write everything that a fit holds as JSON. Of a custom term, that is its name."""
    require(isinstance(fit, Fit), f"Only a fit can be saved, not {type(fit).__name__}.")
    fit.require_single()
    document = {"format": FORMAT, "version": VERSION, "fit": _encoded(fit)}
    with atomically(path) as draft:
        draft.write_text(json.dumps(document, allow_nan=False) + "\n", encoding="utf-8")


def load_fit(path: PathLike, functions: Functions | None = None) -> Any:
    """Read what `save_fit` wrote. `functions` gives each custom term's function, by name."""
    try:
        require(Path(path).stat().st_size <= MAX_BYTES, "it is over the limit of 2 GiB.")
        document = json.loads(Path(path).read_bytes())
        require(isinstance(document, dict) and document.get("format") == FORMAT, "it is no fit.")
        require(
            operator.index(document["version"]) <= VERSION,
            f"its format has version {document['version']}, which needs a newer jaxnet.",
        )
        fit = _Decoder(functions or {})(document["fit"])
        _check(fit)
    except (JaxnetError, OSError) as error:
        raise InputError(f"Cannot load {path}: {getattr(error, 'strerror', error)}") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as e:
        raise InputError(f"Cannot load {path}: it is no saved fit, or is damaged ({e}).") from None
    return fit


def _encoded(value: Any) -> Any:
    if isinstance(value, jax.Array | np.ndarray):
        return _encoded_array(np.asarray(value))
    if isinstance(value, Dictionary):
        terms = [list(map(_encoded_factor, term.factors)) for term in value.terms]
        return {"type": "Dictionary", "species": value.species, "terms": terms}
    for name, kind in _RECORDS.items():
        if type(value) is kind:
            fields = getattr(kind, "_fields", None) or [f.name for f in dataclasses.fields(kind)]
            return {"type": name} | {field: _encoded(getattr(value, field)) for field in fields}
    return value


def _encoded_array(array: np.ndarray) -> dict[str, Any]:
    record: dict[str, Any] = {"type": "array", "dtype": array.dtype.name, "shape": array.shape}
    values = array.ravel()
    if 2 * len(places := np.flatnonzero(values)) < array.size:
        record["places"], values = places.tolist(), values[places]
    # JSON has no numbers for NaN and the infinities.
    return record | {"values": [v if math.isfinite(v) else str(v) for v in values.tolist()]}


def _encoded_factor(factor: Factor) -> dict[str, Any]:
    match factor.law:
        case Power(exponent):
            law = {"law": "power", "exponent": exponent}
        case Hill(exponent, represses):
            law = {"law": "hill", "exponent": exponent, "represses": represses, "half": factor.half}
        case Custom(name):
            law = {"law": "custom", "name": name}
        case _:
            law = {"law": "formula", "tree": _listed(factor.law.tree)}
    return law | {"species": factor.species}


@dataclasses.dataclass
class _Decoder:
    functions: Functions
    numbers: int = 0

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return tuple(value) if isinstance(value, list) else value
        kind = value.pop("type")
        if kind == "array":
            return self.array(**value)
        if kind == "Dictionary":
            terms = [Term(tuple(self.factor(**part) for part in term)) for term in value["terms"]]
            return Dictionary(terms, value["species"])
        return _RECORDS[kind](**{field: self(part) for field, part in value.items()})

    def array(self, dtype: str, shape: list[int], values: list, places: Any = None) -> jax.Array:
        self.numbers += (size := math.prod(shape))
        require(size >= 0 and self.numbers <= MAX_NUMBERS, f"it has over {MAX_NUMBERS:,} numbers.")
        array = given = np.array(values, _DTYPES[dtype])
        if places is not None:
            array = np.zeros(size, given.dtype)
            array[places] = given.reshape(len(places))
        return jnp.asarray(array.reshape(shape))

    def factor(self, law: str, species: list[str], **given: Any) -> Factor:
        if law == "custom":
            name = given["name"]
            require(name in self.functions, f"pass its custom term as functions={{{name!r}: ...}}.")
            return Factor(Custom(name, self.functions[name]), tuple(species))
        if law == "formula":
            return Factor(Formula(_tree(given["tree"])), tuple(species))
        half = given.pop("half", None)
        return Factor({"power": Power, "hill": Hill}[law](**given), tuple(species), half)


def _listed(node: Expression) -> Any:
    return [node.operator, list(map(_listed, node.operands))] if isinstance(node, Call) else node


def _tree(node: Any) -> Expression:
    return Call(node[0], tuple(map(_tree, node[1]))) if isinstance(node, list) else node


def _check(fit: Fit) -> None:
    count = len(fit.species)
    whole = fit.scores.shape == fit.links.shape == (count, count)
    matrices = fit.probabilities, fit.signs
    whole &= all(matrix is None or matrix.shape == (count, count) for matrix in matrices)
    whole &= fit.coefficients is None or fit.coefficients.shape == (count, len(fit.dictionary))
    whole &= (fit.coefficients is None) == (fit.signs is None)
    require(whole, f"it is damaged: its arrays do not suit its {count} species.")
    _ = fit.reason, fit.notes  # they read all the rest
