"""Without a GPU, the most that can be checked is that the GPU's code path lowers for one."""

import gc
import inspect
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pytest

import jaxnet as jn

TIMES = np.arange(6.0)

# They return Python objects whose shapes depend on values, or work with files and figures.
# What `run_study` compiles is checked below, and `fit_parts` calls `fit`.
NOT_NUMERICAL = """
    io plot Study run_study load_study nca.decompose nca.fit_parts
    JaxnetError InputError SolveError MissingExtraError Status Method Dictionary
    AugmentedResult Calibration Curve Design Fit FittedReaction Progress Reaction Scores Simulation
    Solution StepResult StudyResults TrajectoryResult Trial
    nca.Conditions nca.Decomposition nca.Factorization nca.Part nca.Pattern nca.Recombined
    nca.Verdict nca.ordered.Groups
"""


def network():
    return jn.ReactionNetwork([jn.mass_action("A -> B", 1.0)])


def measurements(key):
    return jn.Trajectories(TIMES, jax.random.uniform(key, (4, 6, 2)), ("A", "B"))


def simulation(key):
    reactions = [jn.michaelis_menten("A -> B", 1, 2), jn.hill("B -> C", 1, "A", 2, 2)]
    model, starts = jn.ReactionNetwork(reactions), jax.random.uniform(key, (2, 3))
    stiff = jn.simulate(model, starts, TIMES, jn.Integrator(stiff=True), inputs={"A": TIMES})
    kinds = "uniform", "gaussian", "multiplicative"
    noisy = [jn.add_noise(stiff, 0.1, kind, key=key) for kind in kinds]
    return noisy, jn.egfr_data(key=key, runs=4, samples=6), jn.egfr().links


def pursuit(key):
    z = jax.random.normal(key, (4, 8))
    return jn.basis_pursuit(z, z[:, 0], jn.ADMMSimplex())


def integral_methods(key):
    blocks = [jn.Monomials(1), jn.Hyperbolic(2), jn.PowerLaws([0.5])]
    blocks.append(jn.OwnTerms([jn.Term.product("A", "B")]))
    data, prior = measurements(key), jn.Prior(forbidden=[("B", "A")])
    methods = jn.AugmentedBP(blocks=blocks), jn.Correlation(blocks=jn.DEFAULT_BLOCKS)
    return [jn.reconstruct(data, method, key=key, prior=prior) for method in methods]


def ranking(key):
    scores = jax.random.uniform(key, (8, 8))
    limits = [rule(scores) for rule in (jn.RuleE(), jn.WaveletMaxima(), jn.FixedK(0.5))]
    return limits, jn.score(jn.Ranking(scores, scores > 0.5, tuple("ABCDEFGH")), np.eye(8))


def methods_with_probabilities(key):
    data = measurements(key)
    methods = jn.StepRegression(), jn.TrajectoryFit(), None
    return [jn.reconstruct(data, method, key=key).scores for method in methods]


def calibration(key):
    data, solver = measurements(key), jn.Integrator(stiff=True)  # one method lowers faster than two
    fit = jn.calibrate(network(), data, tries=2, key=key, solver=solver)
    return fit, jn.design_runs(fit, data, 2, low=0, high=1, key=key, solver=solver)


def gradient(key):
    def loss(starts):
        data = jn.simulate(network(), starts, TIMES)
        exact = jn.reconstruct(data, jn.AugmentedBP(), key=key).scores
        return (exact + jn.smooth_scores(data, key=key)).sum()

    return jax.grad(loss)(jax.random.uniform(key, (3, 2)))


def regulators(key):
    edges = jax.random.bernoulli(key, 0.3, (20, 4))
    fit = jn.nca.fit(jax.random.normal(key, (20, 6)), edges, bootstrap=10, key=key)
    ranks = jn.nca.ranks(jn.nca.as_pattern(edges)), jn.nca.binary_rank(edges)
    return fit, ranks, jn.nca.identify(edges), jn.nca.liao_conditions(fit.weights, fit.activities)


def ordered_matchings(key):
    edges = jax.random.bernoulli(key, 0.3, (20, 4))
    steps = jn.nca.ordered.reduce, jn.nca.ordered.order, jn.nca.ordered.matching
    verdicts = jn.nca.ordered.compatible, jn.nca.ordered.decompose
    return jn.nca.ordered.induced(edges, 0), [work(edges) for work in (*steps, *verdicts)]


CASES = [
    simulation,
    pursuit,
    integral_methods,
    ranking,
    methods_with_probabilities,
    calibration,
    gradient,
    regulators,
    ordered_matchings,
]


def lowered(case):
    """The text of a batch of it. Exporting refuses a host callback."""
    batch = jax.jit(jax.vmap(lambda key: jax.tree.leaves(case(key))))
    keys = jax.random.split(jax.random.key(0), 2)
    return jax.export.export(batch, platforms=["cuda"])(keys).mlir_module()


def lowered_study():
    from jaxnet.studies.devices import sharded

    grid = jn.Study(seed=0, method=jn.Correlation(), runs=4, samples=6).grid()
    leaves, structure = jax.tree.flatten(grid.setups[0])
    trial = grid.cells[0].conditions, np.uint32(0)
    block = jax.tree.map(lambda leaf: np.stack([leaf] * 6)[None], trial)
    program = jax.export.export(sharded(structure, tuple(jax.devices())), platforms=["cuda"])
    return program(leaves, np.int32(1), block).mlir_module()


def checked_on_the_host(key):
    import equinox as eqx

    number = jax.random.normal(key)
    return eqx.error_if(number, number > 0, "Positive.")


def pretend():
    gc.set_threshold(100_000)
    os.environ.pop("EQX_ON_ERROR", None)
    jax.config.update("jax_num_cpu_devices", 2)
    jax.default_backend = lambda: "gpu"


@pytest.fixture(scope="module")
def as_on_a_gpu():
    """A fresh process, since some paths are chosen on import."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), pretend) as process:
        yield lambda work, *args: process.submit(work, *args).result()


@pytest.mark.parametrize("case", CASES)
def test_it_lowers_for_cuda_without_host_callbacks(case, as_on_a_gpu):
    targets = set(re.findall(r"custom_call @(\w+)", as_on_a_gpu(lowered, case)))
    assert not [target for target in targets if "callback" in target or "lapack" in target]


def test_a_study_lowers_for_several_gpus(as_on_a_gpu):
    module = as_on_a_gpu(lowered_study)
    assert "manual_computation" in module
    assert "callback" not in module


def test_a_host_callback_would_be_noticed(as_on_a_gpu):
    with pytest.raises((ValueError, NotImplementedError), match=r"callback|lowering platform"):
        as_on_a_gpu(lowered, checked_on_the_host)


def test_every_public_name_is_in_a_case_or_is_not_numerical():
    ordered = jn.nca.ordered
    public = {*jn.__all__, *(f"nca.{name}" for name in jn.nca.__all__)} - {"nca", "nca.ordered"}
    public |= {
        f"nca.ordered.{name}"
        for name, member in vars(ordered).items()
        if not name.startswith("_") and inspect.getmodule(member) is ordered
    }
    source = "".join(map(inspect.getsource, [network, measurements, *CASES]))
    used = re.findall(r"\bjn\.((?:nca\.)?(?:ordered\.)?\w+)", source)
    assert public - set(used) == set(NOT_NUMERICAL.split())
