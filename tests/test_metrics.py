import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

import jaxnet as jn


@given(seed=st.integers(0, 10**6), levels=st.sampled_from([1, 3, 1000]), self_links=st.booleans())
def test_agrees_with_brute_force_under_ties(seed, levels, self_links):
    rng = np.random.default_rng(seed)
    scores, truth = rng.integers(levels, size=(8, 8)).astype(float), rng.uniform(size=(8, 8)) < 0.4
    links = rng.uniform(size=(8, 8)) < 0.5
    ranking = jn.Ranking(scores, links, list("abcdefgh"))
    result = jn.score(ranking, truth, fpr=0.25, self_links=self_links, skip_targets=["c"])

    counted = (self_links | ~np.eye(8, dtype=bool)) & (np.arange(8) != 2)[:, None]
    true, false = scores[counted & truth], scores[counted & ~truth]
    precisions = [np.sum(true >= cut) / np.sum(scores[counted] >= cut) for cut in true]
    allowed = [cut for cut in (*scores.ravel(), np.inf) if np.mean(false >= cut) <= 0.25]
    assert result.aupr == pytest.approx(np.mean(precisions))
    assert result.auroc == pytest.approx(mannwhitneyu(true, false)[0] / true.size / false.size)
    assert result.tpr_at_fpr == pytest.approx(np.mean(true >= min(allowed)))
    assert result.tpr_at_fpr == pytest.approx(np.mean(true >= result.threshold_at_fpr))
    assert result.chance == pytest.approx(truth[counted].mean())
    assert result.tpr == pytest.approx(links[counted & truth].mean())
    assert result.fpr == pytest.approx(links[counted & ~truth].mean())
    assert result.precision == pytest.approx(truth[counted & links].mean())


def test_self_links_count_only_if_the_truth_has_any():
    scores = np.array([[9, 1.0], [0, 8]])
    assert jn.score(scores, [[0, 1], [0, 0]]).aupr == 1
    assert jn.score(scores, [[1, 1], [0, 0]]).aupr == pytest.approx((1 + 2 / 3) / 2)


def test_a_failed_fit_scores_nan_and_spares_its_batch():
    batch = np.array([[[0, 1.0], [0, 0]], [[0, np.nan], [0, 0]]])
    result = jax.vmap(lambda scores: jn.score(scores, [[0, 1], [0, 0]]))(batch)
    np.testing.assert_array_equal(result.aupr, [1, np.nan])
    assert repr(result).startswith("Scores(aupr=[ 1. nan]")


def test_bad_input():
    with pytest.raises(jn.InputError, match="square and alike"):
        jn.score(np.ones((2, 2)), np.ones((3, 3)))
    with pytest.raises(jn.InputError, match="A is not among the species"):
        jn.score(np.ones((2, 2)), np.eye(2), skip_targets=["A"])
    ranking = jn.Ranking(np.array([[0, 1], [0, 0]]), species=("A", "B"))
    truth = pd.DataFrame(ranking.scores, ranking.species, ranking.species)
    assert jn.score(ranking, truth).auroc == 1
    with pytest.raises(jn.InputError, match="in the data's order"):
        jn.score(ranking, truth.iloc[::-1, ::-1])


@pytest.mark.usefixtures("float32")
def test_a_perfect_ranking_scores_no_more_than_one():
    truth = np.asarray(jn.egfr().links)
    scores = jn.score(jn.Ranking(truth * 1.0, None, jn.egfr().species), truth, skip_targets=["RP"])
    assert 0.9999 < scores.aupr <= 1
    assert 0.9999 < scores.auroc <= 1
