"""The examples in the manual run."""

import numpy as np
import pytest
from examples import WITH_PAGES, check_example, name_of

import jaxnet as jn


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("path", WITH_PAGES, ids=name_of)
def test_examples_run(path, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_example(path, capsys)


@pytest.mark.usefixtures("float32")
def test_units_do_not_stand_in_for_a_saturating_step(key):
    # The example of TrajectoryFit, whose program is compiled by now.
    steps = [jn.mass_action("A + B <-> C", 0.9, 0.4), jn.michaelis_menten("C -> D", 1.0, 0.5)]
    starts = np.random.default_rng(0).uniform(0, 2, (20, 4))
    clean = jn.simulate(jn.ReactionNetwork(steps), starts, np.linspace(0, 3, 25))
    fit = jn.reconstruct(jn.add_noise(clean, 0.1, key=key), jn.TrajectoryFit(), key=key)
    likely = {reaction.scheme for reaction in fit.reactions if reaction.probability > 0.5}
    assert likely == {"A + B -> C", "C -> A + B", "C -> D"}
