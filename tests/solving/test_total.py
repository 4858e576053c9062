import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import jaxrl_tab as jt
from tests.models import P, R, numpy_optimal_values
from tests.solving import hard
from tests.solving.hard import COUNT, STATES, padded

END = {"end": 1}


@pytest.fixture(scope="module")
def models():
    """Models with only costs, with prizes only at an end, with any rewards, and shaped ones."""
    models = hard.hard_models(0, 0.15)
    rng, kind = np.random.default_rng(1), np.arange(COUNT)[:, None, None] % 4
    prizes = abs(models.rewards) * models.ends.any(-1)
    rewards = np.choose(kind, [-abs(models.rewards), prizes, models.rewards, prizes])
    potential = rng.integers(-2, 3, (COUNT, STATES)) / 4
    potential[::7] = 0  # In the slow chains, rounding would add up to a gain that is real.
    shaping = np.einsum("msat,mt->msa", models.going_on, potential) - potential[..., None]
    return models._replace(rewards=(rewards + (kind == 3) * shaping).round(15))


@pytest.fixture(scope="module")
def solution(models):
    return jt.solve(models.build(), throw=False)


@pytest.mark.slow
def test_agrees_with_the_linear_program_and_refuses_only_what_has_no_total(models, solution):
    for i in range(COUNT):
        model = models.member(i)
        best = hard.lp_total(model)
        if solution.converged[i]:
            np.testing.assert_allclose(solution.v[i], best, rtol=1e-7, atol=1e-7, err_msg=str(i))
        else:
            assert np.isnan(solution.v[i]).all()
            if best is not None:  # Then a loop whose rewards cancel does better than any end.
                rewards = np.where(model.mask, model.rewards, -np.inf)
                assert (numpy_optimal_values(model.going_on, rewards, 1 - 1e-7) > best + 1e-4).any()
    assert 500 < solution.converged.sum() < 900


@pytest.mark.slow
def test_the_policy_earns_v_within_the_bound_in_exact_arithmetic(models, solution):
    for i in np.flatnonzero(solution.converged)[::5]:
        gain, total = hard.exact_gain_and_bias(
            *hard.exact_chain(models.member(i), solution.policy[i])
        )
        assert not gain.any()
        assert abs(total - hard.fractions(solution.v[i])).max() <= solution.error_bound[i]


@pytest.mark.slow
def test_no_action_improves_beyond_rounding(solution):
    v, q, bound = (x[solution.converged] for x in (solution.v, solution.q, solution.error_bound))
    assert (abs(q.max(-1) - v).max(-1) <= 1e-14 * abs(v).max(-1)).all()
    assert (bound <= 1e-8 * abs(v).max(-1)).all()


@pytest.mark.slow
def test_evaluation_is_within_its_bound_or_names_the_divergence(models):
    shares = np.random.default_rng(2).integers(0, 3, models.mask.shape) * models.mask
    shares = np.where(shares.any(-1, keepdims=True), shares, models.mask)
    costs = models._replace(rewards=-abs(models.rewards))
    policy = shares / shares.sum(-1, keepdims=True)
    found = jt.evaluate(costs.build(), policy)
    assert not np.isnan(found.q).any()
    for i in range(0, COUNT, 9):
        gain, total = hard.exact_gain_and_bias(*hard.exact_chain(costs.member(i), shares[i]))
        np.testing.assert_array_equal(found.v[i] == -np.inf, gain < 0)
        finite = gain == 0
        assert all(abs(total[finite] - found.v[i][finite]) <= found.error_bound[i])
    with pytest.raises(jt.InputError, match=r"member \d+, state \d: .*collect reward for ever"):
        jt.evaluate(models._replace(rewards=abs(models.rewards)).build(), policy)


@pytest.mark.parametrize(
    ("rows", "values", "actions"),
    [
        ([[(-1, {0: 1}), (-3, END)]], [-3], [1]),
        ([[(0, {0: 1}), (1, END)]], [1], [1]),
        ([[(-1, END), (0, {0: 1})]], [0], [1]),
        ([[(0, {0: 1}), (0, {1: 1})], [(0, {0: 1}), (2, END)]], [2, 2], [1, 1]),
        ([[(-2, {1: 1})], [(0, {1: 1})]], [-2, 0], [0, 0]),
        ([[(0, {0: 1}), (1, {1: 1})], [(-2, END)]], [0, -2], [0, 0]),
        ([[(1, {1: 1}), (0.75, END)], [(-1, {0: 1})]], [0.75, -0.25], [1, 0]),
        ([[(0, {0: 10**13, 1: 1})], [(1, END)]], [1, 1], [0, 0]),
        ([[(-1, {0: 2**40 - 1, "end": 1})]], [-(2**40)], [0]),
    ],
)
def test_small_cases(rows, values, actions):
    found = jt.solve(padded(rows).build())
    assert abs(found.v[0, : len(rows)] - values).max() <= found.error_bound[0]
    assert found.policy[0, : len(rows)].tolist() == actions


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[(1, {0: 1, 1: 1}), (0, {1: 1})], [(2, {0: 1, 1: 3}), (3, {0: 1})]], "no policy ends"),
        ([[(-1, {0: 1})]], "no policy ends"),
        ([[(1e-6, {0: 1}), (5, END)]], "never ends does better"),
        ([[(1, {1: 1}), (0.25, END)], [(-1, {0: 1})]], "has no limit"),
    ],
)
def test_a_total_that_does_not_exist_is_refused(rows, cause):
    ways_out = 'horizon= or criterion="average"'
    with pytest.raises(jt.InputError, match=rf"member 0, state [01]: .*{cause}.*{ways_out}"):
        jt.solve(padded(rows).build())


@pytest.mark.slow
def test_costs_a_cap_and_a_tolerance_out_of_reach(models):
    mdp = padded([[(1, {0: 1}), (1, {0: 99, "end": 1}), (300, END)]]).build()
    np.testing.assert_allclose(jt.solve(mdp, minimize=True).v, 100)
    with pytest.raises(jt.ConvergenceError, match="ran out of iterations") as error:
        jt.solve(mdp, minimize=True, max_iterations=2)
    assert (error.value.solution.iterations == 2).all()
    with pytest.raises(jt.ConvergenceError, match="raise tol"):
        jt.solve(mdp, minimize=True, tol=1e-20)
    with pytest.raises(jt.InputError, match="temperature= does not apply"):
        jt.solve(mdp, temperature=1.0)


@pytest.mark.slow
def test_value_iteration_from_any_start_agrees(models, solution):
    mdps, rng = models.build(), np.random.default_rng(3)
    for start in (rng.normal(0, 5, (COUNT, STATES)), np.nan_to_num(solution.v)):
        found = jt.solve(mdps, method="value_iteration", initial_v=start, throw=False)
        np.testing.assert_allclose(found.v, solution.v, rtol=1e-7, atol=1e-7)
    assert np.median(found.iterations[found.converged]) == 1
    for method in ("anderson", jt.ModifiedPolicyIteration(sweeps=3)):
        with pytest.raises(jt.InputError, match="for total reward, method must be"):
            jt.solve(mdps, method=method)


@pytest.mark.slow
def test_the_cost_of_a_policy_that_never_ends_is_infinite():
    mdps = padded([[(1, {0: 1}), (3, END)]]).build()
    found = jt.evaluate(mdps, np.eye(3)[[0] * STATES], minimize=True)
    assert found.v[0, 0] == np.inf and found.q[0, 0].tolist() == [np.inf, 3, np.inf]


@pytest.mark.slow
def test_vmap_agrees_with_map(models, solution):
    with jt.engine.configure(strategy="vmap"):
        wide = jt.solve(models.build()[:100], throw=False)
    np.testing.assert_array_equal(wide.converged, solution.converged[:100])
    np.testing.assert_allclose(wide.v, solution.v[:100], atol=1e-9)


@pytest.mark.slow
def test_gymnasium_figures_and_large_lakes():
    """One stack, so that they share their compiled code."""
    known = {"FrozenLake-v1": 14 / 17, "CliffWalking-v1": -13, "Taxi-v4": 7.93}
    envs = [gymnasium.make(name) for name in known]
    for seed in range(9):
        lake = generate_random_map(24, (0.8, 0.9, 0.95)[seed % 3], seed)
        envs.append(gymnasium.make("FrozenLake-v1", desc=lake))
    mdps = jt.stack([jt.from_gymnasium(env, discount=1.0) for env in envs])
    for tol in (None, 1e-6):
        found = jt.solve(mdps, tol=tol)
        for i, env in enumerate(envs):
            start = env.unwrapped.initial_state_distrib
            if i < len(known):
                assert start @ found.v[i, : len(start)] == pytest.approx(known[env.spec.id], 1e-11)
            probs, rewards = mdps[i].to_dense()
            v, taken = found.v[i], (np.arange(mdps.num_states), found.policy[i])
            assert ((rewards + probs @ v).max(-1) - v).max() < 1e-13
            earned, steps = rewards[taken], probs[taken]
            for _ in range(20):  # The first million steps.
                earned, steps = earned + steps @ earned, steps @ steps
            np.testing.assert_allclose(earned, v, atol=1e-9)


@pytest.mark.slow
def test_gradients_match_the_closed_form_in_float32():
    """With state 1 terminal, `v = r / (1 - discount * p)` in state 0."""

    def value(probs, rewards, discount):
        mdp = jt.MDP.from_dense(probs, rewards, discount, terminal=[False, True])
        return jt.solve(mdp, criterion="total").v[0]

    run = jax.jit(jax.value_and_grad(value, (0, 1, 2)))
    v, (by_probs, by_rewards, by_discount) = run(jnp.array(P), jnp.array(R), 1.0)
    np.testing.assert_allclose([v, by_probs[0, 0, 0], by_discount], [2, 4, 2], rtol=1e-5)
    np.testing.assert_allclose(by_rewards, [[2, 0], [0, 0]], rtol=1e-5)
    stuck = jnp.array(P).at[0, 0].set(jnp.array([1.0, 0]))
    assert np.isnan(run(stuck, jnp.array(R), 1.0)[0])
    assert np.isnan(run(jnp.array(P), jnp.array(R), 0.9)[0])
