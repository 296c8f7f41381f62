"""Without a GPU, the most that can be checked is that the GPU's code path lowers for one."""

import subprocess
import sys

PROGRAM = """
import os
os.environ["EQX_ON_ERROR"] = "nan"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
import jax
import numpy as np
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

def gradient(key):
    model = jn.ReactionNetwork([jn.mass_action("A -> B", 1.0)])

    def loss(starts):
        data = jn.simulate(model, starts, np.arange(6.0))
        exact = jn.reconstruct(data, jn.AugmentedBP(), key=key).scores
        return (exact + jn.smooth_scores(data, key=key)).sum()

    return jax.grad(loss)(jax.random.uniform(key, (3, 2)))

keys = jax.random.split(jax.random.key(0), 2)
for work in trial, gradient, lambda key: jax.tree.leaves(regulators(key)):
    module = jax.export.export(jax.jit(jax.vmap(work)), platforms=["cuda"])(keys).mlir_module()
    print("cusolver" in module or "cu_" in module, "callback" in module)

from jaxnet.studies.devices import sharded

grid = jn.Study(seed=0, method=jn.Correlation(), runs=4, samples=6).grid()
leaves, structure = jax.tree.flatten(grid.setups[0])
block = jax.tree.map(lambda a: np.stack([a] * 6)[None], (grid.cells[0].conditions, np.uint32(0)))
program = jax.export.export(sharded(structure, tuple(jax.devices())), platforms=["cuda"])
module = program(leaves, np.int32(1), block).mlir_module()
print("manual_computation" in module, "callback" in module)
"""


def test_a_batch_of_trials_lowers_for_cuda_without_host_callbacks():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.stdout.split() == ["True", "False"] * 4, result.stderr
