import subprocess
import sys

import numpy as np
import pandas as pd
from sbml_models import document, species

import jaxnet as jn
from jaxnet.kinetics.sampling import _TRIAL_TIMES, _window


def test_simulate_chooses_starts_and_a_window_and_says_so(tmp_path):
    starts = [species(name, start=f'initialAmount="{x}"') for name, x in (("A", 10), ("B", 0))]
    (tmp_path / "model.xml").write_text(document("A/1000", Species=starts))
    line = "simulate model.xml --runs 50 --noise 0 --out data.csv --truth truth.csv"
    result = subprocess.run(
        [sys.executable, "-c", "from jaxnet.cli import main; main()", *line.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "Window: 0 to 3000," in result.stderr  # 95% of the decay takes 2,996
    assert "within 50% of the file's" in result.stderr
    table = pd.read_csv(tmp_path / "data.csv")
    first, last = table[table.time == 0], table[table.time == 3000]
    assert 5 <= first.A.min() < 6 < 14 < first.A.max() <= 15
    assert 0 <= first.B.min() < 1 < 3 < first.B.max() <= 5
    np.testing.assert_allclose(last.A, first.A * np.exp(-3), rtol=1e-5)
    truth = jn.io.read_truth(tmp_path / "truth.csv", ("A", "B"))
    assert np.asarray(truth).tolist() == [[True, False], [True, False]]


def test_the_window_holds_a_few_swings_or_else_tenfold_growth():
    swings, growth, flat = np.sin(2 * np.pi * _TRIAL_TIMES / 8), _TRIAL_TIMES, _TRIAL_TIMES**0
    assert _window(np.c_[swings, growth, flat]) == 20
    assert _window(np.c_[growth / 4, flat]) == 40
    assert _window(np.c_[flat]) == 1
