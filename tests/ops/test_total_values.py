import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tab as jt

# State 0 may stay for -1 or move on for -3; 1 ends or returns; 2 absorbs; 3 may rest.
P = np.zeros((4, 2, 4))
P[0, 0, 0] = P[0, 1, 1] = P[1, 0, 2] = P[2, :, 2] = P[3, 0, 3] = P[3, 1, 2] = 1
P[1, 1] = [0.5, 0, 0.5, 0]
R = np.array([[-1.0, -3], [1, 4], [0, 0], [0, -1]])
MODEL = jt.MDP.from_dense(P, R, 1.0)


def test_policy_values_are_infinite_only_where_the_total_diverges():
    np.testing.assert_array_equal(jt.ops.policy_values(MODEL, [1, 0, 0, 1]), [-2, 1, 0, -1])
    np.testing.assert_array_equal(jt.ops.policy_values(MODEL, [0, 0, 0, 0]), [-np.inf, 1, 0, 0])
    assert jt.ops.advantages(MODEL, [0, 0, 0, 0])[1].tolist() == [0, -np.inf]


def test_optimal_values_and_their_gradient():
    def best(rewards):
        return jt.ops.optimal_values(MODEL.with_reward_table(rewards.T))[0]

    run = jax.jit(jax.value_and_grad(best))
    value, visits = run(jnp.array(R))
    assert value == pytest.approx(2)
    np.testing.assert_allclose(visits, [[0, 2], [0, 2], [0, 0], [0, 0]], atol=1e-6)
    assert np.isnan(run(jnp.array(R).at[3, 0].set(1))[0])
