"""What results look like at a prompt."""

import dataclasses
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxnet as jn
from jaxnet.estimators.preparation import prepare

STORED = Path(__file__).parent / "stored"


def stored(method):
    return jn.io.load_fit(STORED / f"{method}.v1.json")


def driven():
    return jn.Trajectories(np.arange(4.0), np.ones((3, 4, 2)), ["A", "B"], inputs=["A"])


def factorization():
    verdict = jn.nca.identify(np.eye(2))
    fields = {field.name: np.zeros(()) for field in dataclasses.fields(jn.nca.Factorization)}
    fields |= dict.fromkeys(["weights", "activities"], np.eye(2)) | {"signal": np.ones(2)}
    return jn.nca.Factorization(**fields | {"verdict": verdict, "samples": None, "centered": False})


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: stored("TrajectoryFit"), "1 self-link, and 1 link between species: A -> B"),
        (lambda: stored("StepRegression"), "Fit by StepRegression of 2 species (A, B)"),
        (jn.egfr, "R + EGF -> Ra: 0.003"),
        (driven, "(A, B): 3 runs of 4 samples. Inputs: A"),
        (lambda: jn.nca.identify(np.eye(2)), "The network is identifiable."),
        (factorization, "2 genes in 2 samples by 2 regulators"),
    ],
)
def test_a_result_is_summed_up_whatever_its_leaves(make, words):
    text = repr(result := make())
    assert words in text
    assert len(text) < 600
    batch = jax.tree.map(lambda leaf: np.stack([leaf] * 3), result)
    assert repr(batch).endswith("in a batch of shape (3,)")
    seen = []
    shapes = eqx.filter_eval_shape(lambda traced: seen.append(repr(traced)) or traced, result)
    assert seen[0].endswith("traced")
    assert repr(shapes).endswith("without values")


def test_an_input_has_no_equation():
    findings = jax.jit(lambda data: prepare(data).findings)(driven())
    fit = dataclasses.replace(stored("StepRegression"), findings=findings)
    assert fit.equations() == f"A is an input\n{fit.model.equations(['B'])}"
    assert fit.equations(["a"]) == "A is an input"
