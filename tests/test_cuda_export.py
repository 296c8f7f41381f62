"""Without a GPU, the most that can be checked is that the GPU's code path lowers for one."""

import subprocess
import sys

PROGRAM = """
import os
os.environ["EQX_ON_ERROR"] = "nan"
import jax
jax.default_backend = lambda: "gpu"
import jaxnet as jn

def trial(key):
    data = jn.egfr_data(key=key, runs=4, samples=6)
    fits = (jn.reconstruct(data, m, key=key) for m in (jn.AugmentedBP(), None))
    return [jn.score(fit, jn.egfr().links).aupr for fit in fits]

def regulators(key):
    edges = jax.random.bernoulli(key, 0.3, (20, 4))
    fit = jn.nca.fit(jax.random.normal(key, (20, 6)), edges, bootstrap=10, key=key)
    return fit, jn.nca.ordered.decompose(edges), jn.nca.binary_rank(edges)

keys = jax.random.split(jax.random.key(0), 2)
for work in trial, lambda key: jax.tree.leaves(regulators(key)):
    module = jax.export.export(jax.jit(jax.vmap(work)), platforms=["cuda"])(keys).mlir_module()
    print("cusolver" in module or "cu_" in module, "callback" in module)
"""


def test_a_batch_of_trials_lowers_for_cuda_without_host_callbacks():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.stdout.split() == ["True", "False"] * 2, result.stderr
