"""The grid, its randomness, failures, summaries and plots."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from study_cases import LINEAR, network, run, small

import jaxnet as jn
from jaxnet.studies import devices
from jaxnet.studies.backlog import Backlog, Finished
from jaxnet.studies.fingerprint import digest
from jaxnet.studies.trial import SCORES


@pytest.fixture(scope="module")
def cutoffs():
    methods = {"low": dataclasses.replace(LINEAR, cutoff=0.2), "high": LINEAR}
    return run(small(method=methods, spread=[0.5, 1], repeats=8))


def test_a_row_is_what_the_public_functions_give():
    study = small()
    table = run(study).table
    assert table[["noise", "repeat"]].values.tolist() == [
        [noise, repeat] for noise in (0.05, 0.5) for repeat in range(6)
    ]
    for row in table.iloc[[0, 4, 11]].itertuples():
        model, data, method, key = study.trial(row.repeat, noise=row.noise)
        scores = jn.score(jn.reconstruct(data, method, key=key), model.links, fpr=0.6)
        for name in SCORES:
            assert getattr(row, name) == pytest.approx(float(getattr(scores, name)), nan_ok=True)
    assert table["threshold_at_fpr"].nunique() == 12


def test_a_trial_follows_the_protocol():
    study = small(noise=[0, 0.1], spread=0.5)
    clean, noisy = (study.trial(2, noise=noise).data for noise in (0, 0.1))
    np.testing.assert_allclose(clean.times, np.linspace(0, 1.5, 6))
    starts = np.asarray(clean.values[:, 0])
    assert 0.5 <= starts.min() < 0.7 < 1.3 < starts.max() <= 1.5
    np.testing.assert_allclose(clean.values[..., 3], starts[:, 3:] * np.exp(-0.7 * clean.run_times))
    error = np.abs(noisy.values - clean.values) / clean.values.max(axis=1, keepdims=True)
    assert 0.09 < error.max() <= 0.1


def test_a_trial_depends_only_on_the_seed_and_on_which_it_is():
    whole = run(small()).table
    part = run(small(noise=[0.9, 0.5], window=[3, 1.5], repeats=3)).table
    pd.testing.assert_frame_equal(
        part.query("noise == 0.5 and window == 1.5").reset_index(drop=True),
        whole.query("noise == 0.5 and repeat < 3").reset_index(drop=True),
        check_exact=True,
    )
    other = run(small(seed=4)).table
    assert not set(other["threshold_at_fpr"]) & set(whole["threshold_at_fpr"])


def test_methods_see_the_same_draws(cutoffs):
    low, high = (cutoffs.table.query(f"method == '{name}'") for name in ("low", "high"))
    np.testing.assert_array_equal(low["threshold_at_fpr"], high["threshold_at_fpr"])
    assert low["fpr"].mean() > high["fpr"].mean()


def test_values_and_seeds_compile_nothing():
    run(small())
    before = devices._compile.cache_info().misses
    run(small(seed=9, noise=0.3, window=2, model=network(0.1), settings={"cutoff": [0.1, 0.9]}))
    assert devices._compile.cache_info().misses == before


def test_trials_side_by_side_fit_the_memory_and_a_failure_spoils_no_other(monkeypatch):
    study = small(model=network(growth=0.4), repeats=20)
    in_turn = run(study)
    # C is infinite at 1 / (0.4 C0), which is within the window from C0 = 5/3 on.
    starts = [small(noise=0).trial(repeat).data.values[:, 0, 2].max() for repeat in range(20)]
    doomed = np.tile(np.array(starts) > 5 / 3, 2)
    assert 0 < doomed.sum() < 40
    np.testing.assert_array_equal(in_turn.table["status"].str.startswith("simulation"), doomed)
    np.testing.assert_array_equal(in_turn.table["aupr"].isna(), doomed)
    summary = in_turn.summary()
    assert summary["failed"].sum() == sum(in_turn.failures.values()) == doomed.sum()
    assert summary["mean"][0] == pytest.approx(in_turn.table["aupr"][:20].dropna().mean())

    job = devices.Job(study.grid().setups[0], 40, None)
    room = 12 * devices._program_for(job).bytes_per_device
    monkeypatch.setattr(devices, "_free_bytes", lambda _: room)
    program = devices._program_for(job)
    assert 1 < program.lanes < 40
    assert program.bytes_per_device < room
    pd.testing.assert_frame_equal(run(study).table, in_turn.table, rtol=1e-6)


def test_a_method_that_refuses_a_cell_stops_nothing():
    methods = {"greedy": dataclasses.replace(LINEAR, rows=50), "modest": LINEAR}
    seen = []
    results = run(small(method=methods), progress=seen.append)
    ((cause, count),) = results.failures.items()
    assert cause.startswith("refused: Too few samples: 50 rows")
    assert count == 12
    assert results.summary()["counted"].tolist() == [0, 0, 6, 6]
    assert seen[-1][:3] == (24, 24, 12)
    assert [state.done for state in seen] == sorted(state.done for state in seen)


def test_own_measures_in_float32():
    mark = 1

    def measure(fit, model):
        return {"called": fit.links.sum(), "best": fit.scores.max(), "mark": mark}

    study = small(measure=measure, dtype="float32", noise=0.1, repeats=2)
    table = run(study).table
    assert table["aupr"].dtype == table["best"].dtype == np.float32
    counts = 16 * (table["tpr"] * table["chance"] + table["fpr"] * (1 - table["chance"]))
    np.testing.assert_allclose(table["called"], counts, rtol=1e-5)
    mark = 2
    assert run(study).table["mark"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("measure", "error", "message"),
    [
        (lambda fit, model: {"all": fit.scores}, TypeError, "one number"),
        (lambda fit, model: {"noise": 1.0}, TypeError, "already has the column noise"),
        (lambda fit, model: jn.score(fit, model.links, fpr=2), ValueError, "The measure failed"),
    ],
)
def test_a_faulty_measure_stops_the_study_and_claims_no_folder(measure, error, message, tmp_path):
    with pytest.raises(error, match=message):
        run(small(measure=measure), tmp_path)
    assert len(run(small(), tmp_path).table) == 12


def test_intervals_are_students(cutoffs):
    summary = cutoffs.summary("threshold_at_fpr", level=0.9)
    assert list(summary)[:3] == ["method", "spread", "noise"]
    values = cutoffs.table["threshold_at_fpr"].to_numpy().reshape(8, 8)
    expected = stats.t.interval(0.9, 7, values.mean(axis=1), stats.sem(values, axis=1))
    np.testing.assert_allclose(summary[["low", "high"]].T, expected)


def test_paired_differences(cutoffs):
    summary = cutoffs.summary("fpr", against="high")
    low, high = cutoffs.table["fpr"].to_numpy().reshape(2, 4, 8)
    assert set(summary["method"]) == {"low"}
    expected = stats.ttest_rel(low, high, axis=1).confidence_interval()
    np.testing.assert_allclose(summary[["low", "high"]].T, expected)


def test_the_plot_shows_the_summary(cutoffs, tmp_path):
    figure = jn.plot.study(cutoffs, "fpr")
    assert [axes.get_title() for axes in figure.axes] == ["spread 0.5", "spread 1"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["low", "high"]
    drawn = [bars.lines[0].get_ydata() for axes in figure.axes for bars in axes.containers]
    expected = cutoffs.summary("fpr").sort_values("spread", kind="stable")["mean"]
    np.testing.assert_allclose(np.concatenate(drawn).astype(float), expected)
    jn.plot.save(jn.plot.study(cutoffs, x="method"), tmp_path / "methods.png")
    with pytest.raises(jn.InputError, match="this study varies"):
        jn.plot.study(cutoffs, x="runs")


def test_settings_reach_the_methods_that_have_them():
    settings = {"blocks.1.attenuation": [0.25, 1], "threshold": [jn.RuleE(), jn.FixedK(0.3)]}
    study = small(method=[jn.AugmentedBP(), jn.Correlation(), None], settings=settings, noise=0)
    cells = pd.DataFrame([cell.labels for cell in study.grid().cells])
    assert cells["method"].tolist() == ["AugmentedBP"] * 4 + ["Correlation"] * 2 + ["auto"]
    assert cells["threshold"][:2].tolist() == ["RuleE()", "FixedK(k=0.3)"]
    method = study.grid().setups[1].method
    assert (method.blocks[1].attenuation, method.threshold.k) == (0.25, 0.3)
    assert method.blocks[2].attenuation == 0.5


def test_a_part_is_set_after_its_owner():
    settings = {"threshold.window": [5, 10], "threshold": [jn.RuleE()]}
    setups = small(method=jn.AugmentedBP(), settings=settings).grid().setups
    assert [setup.method.threshold for setup in setups] == [jn.RuleE(5), jn.RuleE(10)]


def test_arrays_mean_what_lists_do():
    arrays = small(
        seed=jnp.array(3),
        noise=list(jnp.array([0.05, 0.5], jnp.float32)),
        runs=pd.Series([4]),
        starts=np.array([0, 2.0]),
        settings={"rows": [np.int64(10)]},
    ).grid()
    lists = small(settings={"rows": 10}).grid()
    assert arrays.identity == lists.identity
    assert [cell.labels for cell in arrays.cells] == [cell.labels for cell in lists.cells]


def test_models_of_different_sizes():
    pair = jn.ReactionNetwork([jn.mass_action("A -> B", 1.0)], initial=[1, 2])
    results = run(small(model={"four": network(), "": pair}))
    assert results.table.groupby("model")["chance"].mean().to_dict() == {"four": 6 / 16, "": 0.5}


def test_the_built_in_model_brings_the_papers_protocol():
    grid = jn.Study(seed=0).grid()
    ((labels, _, conditions),) = grid.cells
    assert (labels["runs"], labels["samples"], labels["window"]) == (100, 25, 2.7)
    assert ({*conditions.plan.low}, {*conditions.plan.high}) == ({0}, {40})
    assert grid.setups[0].skip_targets == ("RP",)
    assert jn.Study(seed=0, skip_targets=[]).grid().setups[0].skip_targets == ()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise": [0.1, -1]}, "noise must be a fraction"),
        ({"noise": [0.1, 0.1]}, "lists a value twice"),
        ({"noise": []}, "nothing to try"),
        ({"runs": 2.5}, "runs must be a whole number"),
        ({"seed": jax.random.key(0)}, "seed must be a whole number"),
        ({"noise_kind": "pink"}, "noise_kind must be one of"),
        ({"repeats": 10**8}, "The limits are"),
        ({"runs": 10**8}, "is limited to"),
        ({"method": [LINEAR, LINEAR]}, "cannot tell apart"),
        ({"method": jn.TrajectoryFit}, "must be an object like"),
        ({"settings": {"cutof": [1]}}, "no.*setting 'cutof'.*cutoff"),
        ({"settings": {"rows": [1]}}, "rows must be a whole number"),
        ({"starts": None}, "needs a range of starts"),
        ({"starts": (2, 0)}, "low end first"),
        ({"starts": (0, [1, 2])}, "one number or 4"),
        ({"skip_targets": ["E"]}, "no such species"),
        ({"noise": [0, 5, 15]}, "0.15 is 15%"),
        ({"spread": [None, 1]}, "twice"),
        ({"starts": {"A": (0, 1), "B": (0, 2)}}, "a range per species"),
        ({"settings": {"screen": ["off"]}}, "screen must be True or False"),
        ({"settings": {"cutoff": ["high"]}}, "cannot set cutoff"),
        ({"method": jn.AugmentedBP(), "settings": {"solver": ["admm"]}}, "like ADMMSimplex"),
        ({"model": 3}, "A model is"),
    ],
)
def test_bad_studies(changes, message):
    with pytest.raises(jn.InputError, match=f"(?i){message}"):
        small(**changes).grid()


def test_own_functions_are_told_apart_by_their_code_and_values():
    def scaled(by):
        return lambda x: by * jnp.tanh(x)

    def model(function):
        term = jn.Term.custom("f", function, "A")
        return jn.ReactionNetwork([jn.Reaction({"A": -1}, 1.0, term)])

    @dataclasses.dataclass(frozen=True)
    class Law:
        k: float

        def rate(self, x):
            return self.k * x

    def wrapped(by):
        return functools.wraps(jnp.tanh)(scaled(by))

    def functions():
        yield from (scaled(2), scaled(3), lambda x: 2 * jnp.sin(x), lambda x: 3 * jnp.sin(x))
        yield from (Law(1).rate, Law(2).rate, wrapped(4), wrapped(5), jax.jit(scaled(6)))
        yield from (jnp.tanh, jnp.sin, jnp.vectorize(jnp.cos), jnp.vectorize(jax.grad(jnp.cos)))

    digests = [digest(model(function)) for function in functions()]
    assert len(set(digests)) == 13
    assert digests == [digest(model(function)) for function in functions()]


def test_models_that_differ_only_in_their_rules_are_told_apart():
    terms = jn.Term.product("A"), jn.Term.product("B")
    one, other = (
        jn.ReactionNetwork(
            [jn.mass_action("A -> B", 1)], list("ABCD"), rules=dict(zip(names, terms, strict=True))
        )
        for names in ("CD", "DC")
    )
    assert digest(one) != digest(other)


def batches(study, seconds_per_trial, lanes=1):
    """The batches that one worker gets, on a made-up clock."""
    backlog = Backlog(
        study.grid(), np.zeros((len(study.grid().cells), study.repeats), bool), 0, None
    )
    finished = None
    while batch := backlog.next(finished):
        seconds = sum(seconds_per_trial[cell] for cell in batch.cells) / lanes
        columns = {"status": np.full(len(batch.cells), "ok")}
        backlog.note(finished := Finished(batch, devices.Outcome(columns, seconds, 0, lanes, {})))
        yield batch, seconds, backlog.progress


@pytest.mark.parametrize("lanes", [1, 3])
def test_a_slow_cell_after_a_quick_one_puts_little_at_stake(lanes):
    taken, seconds, _ = zip(*batches(small(repeats=500), [1e-4, 3.0], lanes), strict=True)
    assert max(seconds) <= 3
    assert sum(0 in batch.cells for batch in taken) < 10
    trials = [pair for batch in taken for pair in zip(batch.cells, batch.repeats, strict=True)]
    assert trials == [(cell, repeat) for cell in range(2) for repeat in range(500)]


def test_time_left():
    states = [state for *_, state in batches(small(repeats=50, runs=[4, 5]), [0.5] * 4)]
    assert str(states[0]) == "0 of 200 trials, compiling"
    assert all(state.seconds_left == (200 - state.done) / 2 for state in states[1:])
    assert str(states[1]) == "1 of 200 trials, about 0:01:40 left"
