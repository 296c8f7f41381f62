import dataclasses
from itertools import combinations
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.patches import ArrowStyle, FancyArrowPatch
from matplotlib.text import Text

import jaxnet as jn
from jaxnet.core.dictionary import Dictionary
from jaxnet.core.errors import InputError
from jaxnet.core.terms import Term
from jaxnet.estimators.fit import Fit
from jaxnet.plot.style import SIGN_COLOURS

TIMES = np.linspace(0, 2, 5)


class DetailedFit(Fit):
    denoised: jn.Trajectories | None = None
    coefficient_errors: jax.Array | None = None


def linear_fit(rates, names=("A", "B"), **changes):
    """dx/dt = rates @ x"""
    rates = np.asarray(rates, float)
    fit = DetailedFit(
        method="ByHand",
        scores=jnp.asarray(np.abs(rates)),
        links=jnp.asarray(rates != 0),
        status=jnp.asarray(np.zeros(len(names), int)),
        dictionary=Dictionary([Term.product(name) for name in names], names),
        findings=None,
        coefficients=jnp.asarray(rates),
        signs=jnp.asarray(np.sign(rates).astype(int)),
    )
    return dataclasses.replace(fit, **changes)


def chain(**changes):
    """A decays, and makes B."""
    return linear_fit([[-1, 0], [1, 0]], **changes)


def ones(times=TIMES, names=("A", "B"), **experiment):
    return jn.Trajectories(times, np.ones((2, len(TIMES), 2)), names, **experiment)


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def model_lines(axes):
    return [line.get_xydata().T for line in axes.lines if line.get_marker() == "None"]


def test_network_tells_signs_and_confidence():
    probabilities = jnp.array([[1, 0.6], [0.99, 0]])
    figure = jn.plot.network(linear_fit([[-1, -1], [2, 0]], probabilities=probabilities))
    bar, arrow = figure.axes[0].findobj(FancyArrowPatch)
    assert isinstance(bar.get_arrowstyle(), ArrowStyle.BarAB)
    assert isinstance(arrow.get_arrowstyle(), ArrowStyle.CurveFilledB)
    assert to_hex(bar.get_edgecolor()) == SIGN_COLOURS[-1]
    assert arrow.get_linewidth() > bar.get_linewidth()
    assert {"ByHand: 2 links among 2 species", "decays", "p = 0.5"} <= texts(figure)


def test_network_layout_repeats_and_keeps_names_apart():
    rates = np.random.default_rng(0).uniform(size=(40, 40)) < 0.03
    rates[:15, 0] = True
    fit = linear_fit(rates, [f"gene number {i}" for i in range(40)])
    first, second = (jn.plot.network(fit).axes[0].texts for _ in range(2))
    assert [text.get_position() for text in first] == [text.get_position() for text in second]
    boxes = [text.get_window_extent() for text in first]
    assert len(boxes) == 40
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("options", "shown", "title"),
    [
        ({"most": 1}, "CD", "1 of 3 links among 2 of 4 species"),
        ({"around": ["A"]}, "AB", "1 of 3 links among 2 of 4 species"),
        ({}, "ABCD", "3 links among 4 species"),
    ],
)
def test_network_says_what_it_leaves_out(options, shown, title):
    (axes,) = jn.plot.network(linear_fit(np.diag([1, 2, 3], -1), list("ABCD")), **options).axes
    assert "".join(text.get_text() for text in axes.texts) == shown
    assert axes.get_title() == f"ByHand: {title}"


def test_network_takes_a_known_network_or_no_links():
    model = jn.ReactionNetwork([jn.mass_action("A -> B", 1.0)])
    assert "1 link among 2 species" in texts(jn.plot.network(model))
    assert {"A", "B"} <= texts(jn.plot.network(linear_fit(np.zeros((2, 2)))))


def test_the_model_starts_from_denoised_states_unless_told_otherwise():
    data = ones()
    fit = chain(denoised=data.with_values(1.2 * data.values))
    for options, start in ({}, 1.2), ({"from_data": True}, 1):
        for times, values in model_lines(jn.plot.trajectories(data, fit, **options).axes[0]):
            np.testing.assert_allclose(values, start * np.exp(-times), rtol=1e-4)
    other_runs = jn.plot.trajectories(ones(2 * TIMES), fit)
    assert [values[0] for _, values in model_lines(other_runs.axes[0])] == [1, 1]


def test_gaps_and_short_runs_are_simulated():
    values = [np.full((5, 2), 2.0), np.ones((3, 2))]
    values[0][0, 0] = values[1][:, 1] = np.nan
    figure = jn.plot.trajectories(jn.Trajectories([TIMES, TIMES[:3]], values, ["A", "B"]), chain())
    (long, made), (short, unmeasured) = model_lines(figure.axes[1])
    assert (long[-1], short[-1]) == (2, 1)
    np.testing.assert_allclose(made, 4 - 2 * np.exp(-long), rtol=1e-4)
    np.testing.assert_allclose(unmeasured, 3 - np.exp(-short), rtol=1e-4)


def test_inputs_and_clamps_drive_the_model():
    values = np.zeros((2, 5, 2))
    values[:, :, 0] = 0, np.nan, 3, np.nan, np.nan
    data = jn.Trajectories(TIMES, values, ["A", "B"], inputs=["A"], clamped={"B": [1]})
    figure = jn.plot.trajectories(data, chain())
    (times, driven), (_, clamped) = model_lines(figure.axes[1])
    np.testing.assert_allclose(driven, 3 * (times - 1).clip(0), atol=1e-4)
    assert not clamped.any()
    assert {"A (input)", "B (knocked out in run 1)"} <= texts(figure)
    styles = [{line.get_drawstyle() for line in axes.lines} for axes in figure.axes]
    assert styles == [{"steps-post"}, {"default"}]
    assert "B (clamped in run 0)" in texts(jn.plot.trajectories(ones(clamped={"B": [0]})))


def test_a_notebook_shows_a_figure_without_pyplot():
    assert jn.plot.network(chain())._repr_png_().startswith(b"\x89PNG")


def test_a_perturbation_is_shaded_and_the_model_restarts_after_it():
    axes = jn.plot.trajectories(ones(perturbed=(-5, 0.8)), chain(), ["A"], [1]).axes[0]
    assert [(shade.get_x(), shade.get_width()) for shade in axes.patches] == [(0, 0.8)]
    (during, _), (after, values) = model_lines(axes)
    assert (during[0], during[-1], after[0], after[-1]) == (0, 1, 1, 2)
    np.testing.assert_allclose(values, np.exp(1 - after), rtol=1e-4)


def test_a_diverging_model_is_named_and_leaves_the_data_in_view():
    figure = jn.plot.trajectories(ones(), linear_fit([[1000, 0], [1, 0]]))
    assert "run 0: the model breaks down" in texts(figure)
    np.testing.assert_allclose(figure.axes[0].get_ylim(), 1, atol=0.2)


def test_data_is_drawn_alone_with_few_panels():
    figure = jn.plot.trajectories(jn.Trajectories(TIMES, np.ones((5, 5, 30))))
    assert [len(axes.lines) for axes in figure.axes] == [3] * 12


def test_curves_enclose_the_scores():
    rng = np.random.default_rng(0)
    scores = jn.score(rng.integers(0, 5, (8, 8)), rng.uniform(size=(8, 8)) < 0.3)
    roc, precision_recall = jn.plot.curves(scores).axes
    fpr, tpr = roc.lines[0].get_xydata().T
    assert np.trapezoid(tpr, fpr) == pytest.approx(scores.auroc)
    steps, _, chance = precision_recall.lines
    recall, precision = steps.get_path().vertices.T
    assert np.trapezoid(precision, recall) == pytest.approx(scores.aupr)
    np.testing.assert_allclose(chance.get_ydata(), scores.chance)
    label = f"_mine: AUROC {scores.auroc:.2f}, AUPR {scores.aupr:.2f}"
    assert label in texts(jn.plot.curves({"_mine": scores, "other": scores}))


def test_coefficients_are_grouped_by_kind_of_term():
    terms = {
        "constant": Term(),
        "linear": Term.product("A"),
        "quadratic": Term.product("A", "B"),
        "higher order": Term.product("A", "A", "B"),
        "power law": Term.power("A", 0.5),
        "saturating": Term.product("B") * Term.saturation("A", 2.0),
        "repressing": Term.saturation("A", 2.0, 4, represses=True),
        "custom": Term.custom("sin", jnp.sin, "A"),
    }
    values = jnp.array([[0, -1, 2, 3, 4, 5, 6, 7, 0.0]] * 2)
    dictionary = Dictionary([*terms.values(), Term.product("B")], ["A", "B"])
    fit = chain(dictionary=dictionary, coefficients=values, coefficient_errors=abs(values) / 10)
    figure = jn.plot.coefficients(fit, "B")
    assert [axes.get_title("left").split(":")[0] for axes in figure.axes] == list(terms)
    assert [bar.get_width() for axes in figure.axes for bar in axes.patches] == [-1, *range(2, 8)]
    assert {"linear: 1 of 2 chosen", "-1 ± 0.1", "B*A/(2 + A)"} <= texts(figure)


def test_names_stay_text_in_every_figure(tmp_path):
    names, shown = ("$\\x$ <b>", "_NF-κB\t\x07"), ("$\\x$ <b>", "_NF-κB\\t\\x07")
    data, fit = ones(names=names), linear_fit([[-1, 0], [1, 0]], names)
    scores = dict.fromkeys(names, jn.score(fit, fit.links))
    for figure in (
        jn.plot.network(fit),
        jn.plot.trajectories(data, fit),
        jn.plot.curves(scores),
        jn.plot.coefficients(fit, names[1]),
        jn.plot.overview(data, fit, fit.links, scores),
    ):
        assert all(name in " ".join(texts(figure)) for name in shown)
        jn.plot.save(figure, path := tmp_path / "figure.svg")
        assert ElementTree.parse(path).getroot().tag.endswith("svg")


def batch_of(tree):
    return jax.tree.map(lambda leaf: np.stack([leaf, leaf]), tree)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: jn.plot.network(batch_of(chain())), "batch"),
        (lambda: jn.plot.network(chain(), ["C"]), "C is not among"),
        (lambda: jn.plot.network(chain(), most=0), "most must"),
        (lambda: jn.plot.trajectories(ones(), batch_of(chain())), "batch"),
        (lambda: jn.plot.trajectories(ones(), chain(coefficients=None)), "no equations"),
        (lambda: jn.plot.trajectories(ones(names=("B", "A")), chain()), "must be the fit's"),
        (lambda: jn.plot.trajectories(ones(), runs=[2]), "from 0 to 1"),
        (lambda: jn.plot.trajectories(ones(), species=[]), "Choose from 1"),
        (lambda: jn.plot.curves({}), "jaxnet.score"),
        (lambda: jn.plot.curves(batch_of(jn.score(chain(), np.eye(2)))), "batch"),
        (lambda: jn.plot.coefficients(chain(), "C"), "C is not among"),
        (lambda: jn.plot.coefficients(chain(coefficients=None), "A"), "no equations"),
        (lambda: jn.plot.coefficients(chain(coefficients=np.nan * np.eye(2)), "A"), "failed for A"),
        (lambda: jn.plot.save(jn.plot.network(chain()), "figure.csv"), "picture format"),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, message):
    with pytest.raises(InputError, match=message):
        draw()
