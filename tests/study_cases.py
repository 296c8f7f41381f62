"""One small study, so that the tests of studies share its compiled program."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import jaxnet as jn

LINEAR = jn.Correlation(blocks=[jn.Monomials(1)], screen=False)


def network(growth=0.0):
    """With growth, C reaches infinity within the window from some starts."""
    reactions = [
        jn.mass_action("A -> B", 1.0),
        jn.mass_action("B + C -> C", 0.5),
        jn.mass_action("2 C -> 3 C", growth),
        jn.mass_action("D -> A", 0.7),
    ]
    return jn.ReactionNetwork(reactions, list("ABCD"))


def small(**changes):
    study = jn.Study(
        seed=3,
        repeats=6,
        model=network(),
        method=LINEAR,
        noise=[0.05, 0.5],
        runs=4,
        samples=6,
        starts=(0, 2),
        window=1.5,
        fpr=0.6,
        dtype="float64",
    )
    return dataclasses.replace(study, **changes)


def run(study, folder=None, **options):
    return jn.run_study(study, folder, **{"progress": False} | options)


def start(program, cache, **environment):
    """Another Python process, which has these names. Such processes share what they compile."""
    settings = {
        "PYTHONPATH": str(Path(__file__).parent),
        "JAX_ENABLE_X64": "1",
        "EQX_ON_ERROR": "nan",
        "JAX_COMPILATION_CACHE_DIR": str(cache),
    }
    return subprocess.Popen(
        [sys.executable, "-c", f"from study_cases import *\n{program}"],
        env=os.environ | settings | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
