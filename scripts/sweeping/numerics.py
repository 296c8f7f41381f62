"""The sweep's numerical cases. A large input has ten times the values of a usual one."""

import tempfile
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import jax
import nca_peers
import numpy as np
import peers
import scipy.sparse
import systems
from calibration_figures import Peer
from expression import TIMES, WINDOW, expression
from mixtures import Mixture, mixture, wiring
from sbml_figures import load_runner, simulate_runner
from step_figures import forest

import jaxnet as jn
from sweeping.cases import (
    NUMERICAL,
    PLAIN,
    SEED,
    SIZES,
    Call,
    case,
    operations,
    peer,
    pick,
    result_of,
    traffic,
)

_TIMES = np.linspace(0, 3, 21)


def described(*shape: int) -> str:
    return " x ".join(f"{length:,}" for length in shape)


def network(size: str) -> jn.ReactionNetwork:
    return systems.binding(np.random.default_rng(SEED), pick(size, 6, 18, 18))


def experiment(size: str, usual_runs: int = 44) -> tuple[jn.ReactionNetwork, jn.Trajectories]:
    """By SciPy, so that it compiles nothing."""
    model, rng = network(size), np.random.default_rng(SEED)
    starts = rng.uniform(0, 2, (pick(size, 13, usual_runs, 10 * usual_runs), len(model.species)))
    clean = peers.simulate_with_scipy(model, starts, _TIMES, 1e-7)
    noise = 0.1 * clean.max(axis=1, keepdims=True) * rng.uniform(-1, 1, clean.shape)
    return model, jn.Trajectories(_TIMES, clean + noise, model.species)


def genes(size: str) -> tuple[jn.Trajectories, np.ndarray]:
    made = expression(SEED, pick(size, 9, 60, 600), runs=7)
    return jn.Trajectories(TIMES, made.values, perturbed=WINDOW), made.links


def mixed(size: str) -> Mixture:
    count, regulators, samples = pick(size, (70, 6, 14), (1700, 60, 130), (17_000, 190, 130))
    return mixture(wiring(SEED, count, regulators), samples, 0.4, SEED)


@case("mass_action")
def _mass_action(size: str) -> Call:
    return _reactions(size, lambda i: jn.mass_action(f"x{i} + y <-> x{i + 1}", 1.0, 0.5))


@case("michaelis_menten")
def _michaelis_menten(size: str) -> Call:
    return _reactions(size, lambda i: jn.michaelis_menten(f"x{i} -> x{i + 1}", 1.0, 0.5, "y"))


@case("hill")
def _hill(size: str) -> Call:
    return _reactions(size, lambda i: jn.hill(f"-> x{i}", 1.0, f"x{i + 1}", 0.5, 2))


def _reactions(size: str, make: Callable[[int], Any]) -> Call:
    count = pick(size, 4, 45, 450)
    return Call(
        f"a network of {count}",
        lambda: jn.ReactionNetwork([make(i) for i in range(count)]),
        lambda model: traffic(model.stoichiometry.nbytes),
    )


@case("egfr", ["usual"])
def _egfr(_: str) -> Call:
    return Call("", jn.egfr, lambda model: traffic(model.stoichiometry.nbytes))


def _starts(size: str, model: jn.ReactionNetwork, high: float, usual: int) -> np.ndarray:
    shape = pick(size, 7, usual, 10 * usual), len(model.species)
    return np.random.default_rng(SEED).uniform(0, high, shape)


def _tolerance(size: str) -> float:
    """jaxnet's default, which the peers get too."""
    return 1e-7 if size == "float64" else 1e-5


@case("simulate", SIZES)
def _simulate(size: str) -> Call:
    model = network(size)
    starts = _starts(size, model, 2, 1300)
    theirs = peers.simulate_with_scipy, model, starts, _TIMES, _tolerance(size)
    return Call(
        described(*starts.shape),
        lambda starts: jn.simulate(model, starts, _TIMES),
        lambda _: peer("SciPy, stacked", *theirs),
        (starts,),
    )


@case("simulate:stiff", NUMERICAL)
def _simulate_stiff(size: str) -> Call:
    model = network(size)
    model = model.with_rates(model.rates * np.geomspace(1, 1e6, len(model.rates)))
    starts = _starts(size, model, 2, 130)

    def versus(_: Any) -> Any:
        jn.io.write_sbml(model, "stiff.xml")
        runner = load_runner(Path("stiff.xml"), model.species, _tolerance(size))
        return peer("libroadrunner", simulate_runner, runner, model, starts, _TIMES)

    def work(starts: Any) -> Any:
        return jn.simulate(model, starts, _TIMES, jn.Integrator(stiff=True))

    return Call(described(*starts.shape), work, versus, (starts,))


@case("egfr_data", NUMERICAL)
def _egfr_data(size: str) -> Call:
    starts, key = _starts(size, jn.egfr(), 40, 130), jax.random.key(SEED)

    def versus(data: Any) -> Any:
        settings = jn.egfr(), starts, np.asarray(data.times), _tolerance(size)
        return peer("SciPy, without noise", peers.simulate_with_scipy, *settings)

    return Call(described(*starts.shape), partial(jn.egfr_data, key=key, runs=len(starts)), versus)


@case("add_noise", SIZES)
def _add_noise(size: str) -> Call:
    data, rng = experiment(size, 1300)[1], np.random.default_rng(SEED)
    values = np.asarray(data.values)
    return Call(
        described(*values.shape),
        partial(jn.add_noise, level=0.1, key=jax.random.key(SEED)),
        lambda _: peer("NumPy", lambda: values + 0.1 * rng.random(values.shape, values.dtype)),
        (data,),
    )


@case("basis_pursuit", SIZES)
def _basis_pursuit(size: str) -> Call:
    rows, columns, count = pick(size, (27, 140, 3), (230, 1600, 17), (230, 1600, 170))
    rng = np.random.default_rng(SEED)
    z, y = rng.normal(size=(rows, columns)), rng.normal(size=(rows, count))
    return Call(
        f"{described(rows, columns)}, {count} problems",
        jn.basis_pursuit,
        lambda _: peer("HiGHS", peers.solve_with_highs, z, y[:, 0], share=1 / count),
        (z, y),
    )


def _on_runs(size: str, work: Callable[..., Any], versus: Callable[[Any], Any]) -> Call:
    data = experiment(size)[1]
    work = partial(work, key=jax.random.key(SEED))
    return Call(described(*data.values.shape), work, lambda _: versus(data), (data,))


def _products_of_terms(data: jn.Trajectories) -> Any:
    runs, samples, species = data.values.shape
    terms = species * (species + 3) / 2
    return operations("the Gram matrix of terms of degree 2", runs * samples * terms**2)


def _products_of_rows(data: jn.Trajectories, each_target: bool = False) -> Any:
    rows, columns = jax.eval_shape(jn.AugmentedBP().problem, data, jax.random.key(SEED))[0].shape
    count = len(data.names) if each_target else 1
    return operations(f"{count} x Z Z', of {described(rows, columns)}", count * rows**2 * columns)


@case("reconstruct:Correlation", SIZES)
def _correlation(size: str) -> Call:
    work = partial(jn.reconstruct, method=jn.Correlation())
    return _on_runs(size, work, lambda data: traffic(data.values.nbytes))


@case("reconstruct:AugmentedBP", SIZES)
def _augmented(size: str) -> Call:
    return _on_runs(size, partial(jn.reconstruct, method=jn.AugmentedBP()), _products_of_rows)


@case("smooth_scores", NUMERICAL)
def _smooth_scores(size: str) -> Call:
    return _on_runs(size, jn.smooth_scores, partial(_products_of_rows, each_target=True))


@case("reconstruct:StepRegression", NUMERICAL, kept=True)
def _step(size: str) -> Call:
    data = genes(size)[0]
    values = np.asarray(data.values)

    def versus(_: Any) -> Any:
        forest(values, 1, 1)  # for its imports
        return peer("forests of 100 trees", forest, values, 100, 3, share=3 / len(data.names))

    work = partial(jn.reconstruct, method=jn.StepRegression(), key=jax.random.key(SEED))
    return Call(described(*values.shape), work, versus, (data,))


# Its compilation is so long that the automatic choice stands for it at the small size.
@case("reconstruct:TrajectoryFit", ["usual", "large", "float64"])
def _trajectory(size: str) -> Call:
    return _on_runs(size, partial(jn.reconstruct, method=jn.TrajectoryFit()), _products_of_terms)


@case("reconstruct", ["small"])
def _automatic(size: str) -> Call:
    return _on_runs(size, jn.reconstruct, _products_of_terms)


@case("score", SIZES)
def _score(size: str) -> Call:
    rng, count = np.random.default_rng(SEED), pick(size, 9, 190, 600)
    truth = rng.random((count, count)) < 0.1
    scores = truth + rng.normal(size=truth.shape)

    def versus(_: Any) -> Any:
        from sklearn.metrics import average_precision_score, roc_auc_score

        areas, flat = (average_precision_score, roc_auc_score), (truth.ravel(), scores.ravel())
        return peer("scikit-learn", lambda: [area(*flat) for area in areas])

    def work(scores: Any) -> Any:
        return jn.score(jn.Ranking(scores), truth)

    return Call(described(count, count), work, versus, (scores,))


@case("calibrate", NUMERICAL, kept=True)
def _calibrate(size: str) -> Call:
    model, data = experiment(size)
    factors = 3 ** np.random.default_rng(SEED).uniform(-1, 1, len(model.rates))
    guess, runs = model.with_rates(model.rates * factors), min(len(data.values), 44)

    def versus(_: Any) -> Any:
        with jax.enable_x64(True):
            some = jn.Trajectories(_TIMES, np.asarray(data.values[:runs], float), data.names)
            theirs = Peer(guess, some).fit
        return peer("SciPy over libroadrunner", theirs, share=runs / len(data.values))

    return Call(described(*data.values.shape), partial(jn.calibrate, guess), versus, (data,))


@case("design_runs", ["usual", "large", "float64"])
def _design_runs(size: str) -> Call:
    fit, data, runs = result_of("calibrate", size), experiment(size)[1], pick(size, 2, 4, 40)
    _, samples, species = data.values.shape
    products = 50 * runs * samples * species * (species + len(fit.rates)) ** 2
    return Call(
        f"{runs} after {described(*data.values.shape)}",
        partial(jn.design_runs, fit, data, runs, low=0, high=2, key=jax.random.key(SEED)),
        lambda _: operations("the information of each of 50 steps", products),
    )


@case("run_study", NUMERICAL, kept=True)
def _run_study(size: str) -> Call:
    """Its result is the study's folder."""
    settings = {"model": network("small"), "runs": 13, "samples": 21, "starts": (0, 2), "window": 3}
    repeats, method = pick(size, 6, 60, 600), jn.Correlation()
    study = jn.Study(seed=SEED, repeats=repeats, method=method, noise=[0.05, 0.1], **settings)

    def work() -> Path:
        folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
        jn.run_study(study, folder, progress=False)
        return folder

    def versus(_: Any) -> Any:
        fit = partial(jn.reconstruct, experiment("small")[1], method, key=jax.random.key(SEED))
        fit()
        return peer("its warm fits alone", fit, share=1 / (2 * repeats))

    return Call(f"{2 * repeats:,} trials of Correlation", work, versus)


def _on_pattern(name: str, versus: Callable[[Any], Any], size: str, **settings: Any) -> Call:
    edges, work = mixed(size).weights != 0, partial(attrgetter(name)(jn.nca), **settings)
    return Call(described(*edges.shape), work, lambda _: versus(edges), (edges,))


def _scipy_ranks(edges: np.ndarray) -> Any:
    return peer("SciPy's ranks", nca_peers.scipy_ranks, scipy.sparse.csr_array(edges))


def _pattern_bytes(edges: np.ndarray) -> Any:
    return traffic(edges.nbytes)


_TRACED = (*PLAIN, "vmap")
for _name, _versus, _sizes in (
    ("as_pattern", partial(peer, "SciPy", scipy.sparse.csr_array), PLAIN),
    ("ranks", _scipy_ranks, _TRACED),
    ("identify", _scipy_ranks, _TRACED),
    ("decompose", _scipy_ranks, PLAIN),
    ("binary_rank", partial(peer, "NumPy", np.linalg.matrix_rank), _TRACED),
    ("ordered.reduce", _pattern_bytes, _TRACED),
    ("ordered.order", _pattern_bytes, _TRACED),
    ("ordered.matching", _pattern_bytes, _TRACED),
    ("ordered.compatible", _scipy_ranks, PLAIN),
    ("ordered.decompose", _scipy_ranks, _TRACED),
):
    case(f"nca.{_name}", _sizes)(partial(_on_pattern, _name, _versus))
case("nca.ordered.induced", _TRACED)(
    partial(_on_pattern, "ordered.induced", _pattern_bytes, regulator=1)
)


@case("nca.liao_conditions", SIZES)
def _liao_conditions(size: str) -> Call:
    truth = mixture(wiring(SEED, pick(size, 70, 400, 4000), pick(size, 6, 60, 60)), 130, seed=SEED)
    share = 1 / (len(truth.activities) + 1)
    return Call(
        described(*truth.weights.shape),
        jn.nca.liao_conditions,
        lambda _: peer("NumPy", np.linalg.matrix_rank, truth.weights, share=share),
        truth[:2],
    )


def _on_mixture(name: str, size: str) -> Call:
    truth = mixed(size)
    edges, values = truth.weights != 0, np.asarray(jax.device_put(truth.expression))
    return Call(
        described(*edges.shape, values.shape[1]),
        partial(getattr(jn.nca, name), pattern=edges),
        lambda _: peer("NumPy", nca_peers.numpy_nca, values, edges),
        (values,),
    )


case("nca.fit", SIZES, kept=True)(partial(_on_mixture, "fit"))
case("nca.fit_parts", NUMERICAL)(partial(_on_mixture, "fit_parts"))
