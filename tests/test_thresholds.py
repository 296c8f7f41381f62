import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxnet as jn

RULES = [jn.RuleE(), jn.WaveletMaxima()]
apply = jax.jit(lambda rule, scores: rule(scores))


def two_populations(rng, size=15):
    """120 false links crowd below 0.2, 60 true ones spread above, and some scores are tied."""
    scores = np.r_[rng.uniform(0, 0.2, 120), rng.uniform(0.2, 3.4, 60)]
    return rng.permutation(np.r_[scores, scores[:20], 10, np.zeros(size**2 - 201)]).reshape(
        size, size
    )


@given(st.integers(0, 10**6))
def test_rule_e_is_the_papers_formula(seed):
    scores = two_populations(np.random.default_rng(seed))
    jumps = np.unique(scores[(scores > 0) & (scores < 3.5)])
    gaps = np.diff(jumps)
    best = min(
        range(20, len(gaps) - 19), key=lambda i: gaps[i - 20 : i].mean() / gaps[i : i + 20].mean()
    )
    assert apply(jn.RuleE(), scores).tolist() == [jumps[best]] * 15


@pytest.mark.parametrize("rule", RULES)
@given(st.integers(0, 10**6))
def test_rules_find_where_the_jumps_thin_out(rule, seed):
    scores = two_populations(np.random.default_rng(seed))
    assert np.sum((scores > apply(rule, scores)[0]) != (scores > 0.2)) <= 10


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scores", [np.zeros((9, 9)), np.eye(9), np.arange(4.0).reshape(2, 2)])
def test_too_few_jumps_give_a_fixed_k(rule, scores):
    np.testing.assert_array_equal(rule(jnp.asarray(scores)), 0.4)


def test_k_per_node():
    row = np.r_[np.linspace(0.01, 0.1, 10), np.linspace(0.5, 3, 6)]
    scores = jnp.zeros((16, 16)).at[0].set(row).at[1].set(row / 2)
    k = jn.RuleE(window=3, per_node=True)(scores)
    np.testing.assert_allclose(k[:3], [0.1, 0.05, jn.RuleE(window=3)(scores)[0]])
    assert jn.FixedK([1, 2])(scores[:2, :2]).tolist() == [1, 2]
    with pytest.raises(jn.InputError, match="one k or 16"):
        jn.FixedK([1, 2])(scores)
