import json
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnet as jn
from jaxnet.core.formulas import call

STORED = Path(__file__).parent / "stored"
NAMES, TIMES = ("=A1", "NF-κB <b>"), np.linspace(0, 3, 13)


@pytest.fixture(scope="module")
def fit():
    a = np.random.default_rng(0).uniform(1, 2, (6, 1)) * np.exp(-0.8 * TIMES)
    data = jn.Trajectories(TIMES, np.stack([a, 3 - a], axis=-1), NAMES)
    own = [jn.Term.custom("wave", jnp.sin, NAMES[0]), jn.Term.formula(call("plus", NAMES[1], 9.0))]
    method = jn.AugmentedBP(blocks=[*jn.DEFAULT_BLOCKS, jn.OwnTerms(own)])
    return jn.reconstruct(data, method, key=jax.random.key(0))


def test_a_fit_comes_back_whole(fit, tmp_path):
    fit = eqx.tree_at(lambda fit: fit.k, fit, jnp.array([jnp.nan, -jnp.inf]))
    jn.io.save_fit(fit, tmp_path / "fit.json")
    json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)
    loaded = jn.io.load_fit(tmp_path / "fit.json", {"wave": jnp.sin})
    assert jax.tree.structure(loaded) == jax.tree.structure(fit)
    jax.tree.map(np.testing.assert_array_equal, loaded, fit)
    with pytest.raises(jn.InputError, match=r"functions=.'wave'"):
        jn.io.load_fit(tmp_path / "fit.json")


def test_a_new_process_simulates_the_same(fit, tmp_path):
    jn.io.save_fit(fit, tmp_path / "fit.json")
    program = (
        "import jax.numpy as jnp, jaxnet as jn\n"
        "model = jn.io.load_fit('fit.json', {'wave': jnp.sin}).model\n"
        "print(*jn.simulate(model, [1.0, 2.0], [0, 2]).values[0, 1])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    expected = jn.simulate(fit.model, [1.0, 2.0], [0, 2]).values[0, 1]
    np.testing.assert_allclose(np.array(printed.split(), float), expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["TrajectoryFit", "StepRegression", "AugmentedBP"])
def test_version_1_keeps_opening(method, tmp_path):
    """Each was fitted to A -> B at rate 0.8."""
    fit = jn.io.load_fit(STORED / f"{method}.v1.json")
    assert fit.reason.startswith(method)
    assert fit.links.tolist() == [[True, False], [True, False]]
    np.testing.assert_allclose(fit.model(np.ones(2)), [-0.8, 0.8], atol=0.05)
    jn.io.save_fit(fit, tmp_path / "again.json")
    assert jn.io.load_fit(tmp_path / "again.json").notes == fit.notes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[1]", "no fit"),
        (lambda text: "[" * 10**5, "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer jaxnet"),
        (lambda text: text.replace('"Findings"', '"os.system"'), "damaged"),
        (lambda text: text.replace('"shape": [2, 2]', '"shape": [4]'), "do not suit"),
        (lambda text: text.replace('"shape": [2, 2]', '"shape": [999999, 999999]'), "numbers"),
    ],
)
def test_a_bad_file_is_refused(change, message, tmp_path):
    (tmp_path / "fit.json").write_text(change((STORED / "StepRegression.v1.json").read_text()))
    with pytest.raises(jn.InputError, match=f"fit.json.*{message}"):
        jn.io.load_fit(tmp_path / "fit.json")
