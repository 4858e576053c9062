"""What learners do on average, and where they settle. A mean may miss by 4.5 standard errors."""

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from tests.algorithms.learning.reference import BEHAVIOUR, START, TARGET
from tests.models import LAYOUTS, build, numpy_optimal_values, numpy_policy_values, random_arrays

KEY = jax.random.key(0)
P, R = random_arrays(0, 4, 3)
MDP = jt.MDP.from_dense(P, R, 0.7)
V_TARGET = numpy_policy_values(P, R, 0.7, TARGET)
FEATURES = np.array([[1, 0], [1, 0.5], [0, 1], [0.5, -1]])
ENDS = np.broadcast_to(np.arange(4) == 3, P.shape)
EPISODIC = jt.MDP.from_dense(P, R, 0.7, terminated=ENDS, reward_noise=0.3)
V_EPISODIC = numpy_policy_values(P * ~ENDS, R, 0.7, TARGET)


def assert_mean(runs, expected):
    error = runs.std(0, ddof=1) / np.sqrt(len(runs))
    np.testing.assert_array_less(abs(runs.mean(0) - expected), 4.5 * error + 1e-12)


def epsilon_greedy(q, epsilon):
    return (1 - epsilon) * np.eye(3)[q.argmax(-1)] + epsilon / 3


@pytest.mark.slow_except("20-options0-*", "3-options1-*")
@pytest.mark.parametrize(
    ("options", "chances"),
    [
        ({"epsilon": 0.3}, [0.45, 0.45, 0.1]),
        ({"temperature": 1 / np.log(2)}, [0.4, 0.4, 0.2]),
        ({"temperature": 0}, [0.5, 0.5, 0]),
        ({"behaviour": [[0.1, 0.0, 0.9] + [0] * 17]}, [0.1, 0, 0.9]),
    ],
)
@pytest.mark.parametrize("actions", [3, 20])
def test_ties_are_shared(options, chances, actions):
    allowed = [np.arange(actions) < 3]
    mdp = jt.MDP.from_dense(
        np.ones((1, actions, 1)), np.zeros((1, actions)), 0.5, action_mask=allowed
    )
    options = {k: np.array(x)[:, :actions] if k == "behaviour" else x for k, x in options.items()}
    algo = jt.QLearning(step_size=0, initial_q=[[0, 0, -1] + [9] * (actions - 3)], **options)
    counts = {str(a): jt.Tally(lambda seen, *_, a=a: seen.action == a) for a in range(3)}
    found = jt.run(algo, mdp, KEY, steps=1000, seeds=100, metrics=counts).metrics
    shares = np.hstack(list(found.values())) / 1000
    np.testing.assert_allclose(shares.sum(1), 1)
    assert_mean(shares, chances)


@pytest.mark.slow_except("SARSA-*-successors")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("kind", "policy"),
    [
        (jt.QLearning, epsilon_greedy(START, 0)),
        (jt.SARSA, epsilon_greedy(START, 0.4)),
        (jt.ExpectedSARSA, epsilon_greedy(START, 0.4)),
    ],
)
def test_the_mean_update_is_the_bellman_operator(kind, policy, layout):
    algo = kind(step_size=1, epsilon=0.4, initial_q=START, source="generative")
    q = jt.run(algo, build(layout, P, R, 0.7), KEY, steps=1, seeds=4000).state.q
    assert_mean(q, R + 0.7 * P @ (policy * START).sum(1))


@pytest.mark.slow
def test_the_mean_update_of_a_trajectory_is_the_bellman_operator():
    algo = jt.TD(policy=TARGET, behaviour=BEHAVIOUR, step_size=1, initial_v=START[:, 0])
    v = jt.run(algo, MDP, KEY, steps=1, seeds=20_000).state.v
    backed_up = (TARGET * (R + 0.7 * P @ START[:, 0])).sum(1)
    assert_mean(v, START[:, 0] + (backed_up - START[:, 0]) / 4)


FALLING = {"step_size": jt.VisitPower(exponent=0.7)}


@pytest.mark.slow_except("algo0")
@pytest.mark.parametrize(
    "algo",
    [
        jt.QLearning(epsilon=0.5, horizon=5, **FALLING),
        jt.DoubleQLearning(epsilon=jt.VisitPower(exponent=0.1), n=2, **FALLING),
        jt.QLearning(
            behaviour=BEHAVIOUR, replay=jt.Replay(batch_size=2, capacity=10**5), **FALLING
        ),
    ],
)
def test_q_learning_reaches_the_optimal_values(algo):
    out = jt.run(algo, MDP, KEY, steps=100_000, seeds=4, metrics="q_error")
    errors = abs(out.state.q - R - 0.7 * P @ numpy_optimal_values(P, R, 0.7)).max((1, 2))
    np.testing.assert_allclose(out.metrics["q_error"][:, 0], errors, atol=1e-12)
    assert errors.max() < 0.05


@pytest.mark.slow
def test_sarsa_reaches_its_own_fixed_point_and_not_the_optimum():
    names = ["q_error", "q_error_to_fixed_point"]
    out = jt.run(jt.SARSA(epsilon=0.5, **FALLING), MDP, KEY, steps=200_000, metrics=names)
    q = np.zeros((4, 3))
    for _ in range(200):
        q = R + 0.7 * P @ (epsilon_greedy(q, 0.5) * q).sum(1)
    assert out.metrics[names[1]].item() == pytest.approx(abs(out.state.q - q).max())
    assert out.metrics[names[1]] < 0.05 < 0.25 < out.metrics["q_error"]


@pytest.mark.slow
@pytest.mark.parametrize("importance", ["ordinary", "per_decision", "doubly_robust"])
def test_one_episode_of_importance_sampling_is_unbiased(importance):
    algo = jt.MonteCarlo(policy=TARGET, behaviour=BEHAVIOUR, importance=importance, initial_v=1)
    v = jt.run(algo, EPISODIC.replace(initial=[0, 1, 0, 0]), KEY, episodes=1, seeds=40_000).state.v
    assert_mean(v[:, 1], V_EPISODIC[1])


@pytest.mark.slow
def test_weighted_importance_sampling_is_biased_but_consistent():
    mdp = jt.MDP.from_dense(np.ones((1, 2, 1)), [[1, 0]], 1, terminated=np.ones((1, 2, 1), bool))
    algo = jt.MonteCarlo(policy=[[0.9, 0.1]], behaviour=[[0.5, 0.5]])
    for episodes, mean in {1: 0.5, 2: 0.7, 10: 0.8818, 100: 0.8985}.items():
        assert_mean(jt.run(algo, mdp, KEY, episodes=episodes, seeds=20_000).state.v, mean)


@pytest.mark.slow
def test_every_visit_is_biased_and_first_visit_is_not():
    mdp = jt.MDP.from_successors([[[0, 0]]], [[[0.5, 0.5]]], [[1]], 1, terminated=[[[False, True]]])
    for visits, mean in {"first": 2, "every": 1.5}.items():
        algo = jt.MonteCarlo(policy=[0], visits=visits)
        assert_mean(jt.run(algo, mdp, KEY, episodes=1, seeds=20_000).state.v, mean)


def test_short_trajectories_do_not_favour_short_episodes():
    mdp = jt.MDP.from_successors([[[0, 0]]], [[[0.9, 0.1]]], [[1]], 1, terminated=[[[False, True]]])
    logs = jt.simulate(mdp, [0], KEY, steps=200, seeds=3000)
    for steps, value in {200: 10, 20: 10 * (1 - 0.9**20)}.items():
        found = jt.off_policy_value(
            jax.tree.map(lambda x, n=steps: x[:, :n], logs), [0], discount=1
        )
        assert abs(found.value - value) < 4.5 * found.standard_error
        assert (found.cut_episodes > 0) == (steps == 20)


@pytest.mark.slow
def test_estimates_from_simulated_logs():
    logs = jt.simulate(EPISODIC, BEHAVIOUR, KEY, steps=20_000, seeds=5)
    found = {
        form: jt.off_policy_value(
            logs, TARGET, discount=0.7, importance=form, model_q=R + 0.7 * P * ~ENDS @ V_EPISODIC
        )
        for form in ("ordinary", "weighted", "per_decision", "doubly_robust")
    }
    for estimate in found.values():
        assert abs(estimate.value - V_EPISODIC.mean()) < 4.5 * estimate.standard_error
    errors = [found[x].standard_error for x in ("doubly_robust", "per_decision", "ordinary")]
    assert errors == sorted(errors)
    out = jt.run(jt.TD(policy=TARGET, source=logs, **FALLING), EPISODIC, KEY, steps=100_000)
    np.testing.assert_allclose(out.state.v[0], V_EPISODIC, atol=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"importance": "weighted", "epsilon": 0.3}])
def test_monte_carlo_control_finds_the_best_policy(options):
    algo = jt.MonteCarloControl(**options)
    out = jt.run(algo, EPISODIC, KEY, episodes=40_000, seeds=4, metrics="suboptimality")
    uniform = numpy_policy_values(P * ~ENDS, R, 0.7, np.full((4, 3), 1 / 3))
    assert (
        out.metrics["suboptimality"].max()
        < 0.05 * (numpy_optimal_values(P * ~ENDS, R, 0.7) - uniform).mean()
    )


@pytest.mark.parametrize("decay", [0.0, 0.6, 1.0])
def test_the_linear_fixed_point(decay, x64):
    chain, rewards = np.einsum("sa,sat->st", TARGET, P), (TARGET * R).sum(1)
    shares = np.linalg.matrix_power(np.einsum("sa,sat->st", BEHAVIOUR, P), 200)[0]
    left = FEATURES.T * shares @ np.linalg.inv(np.eye(4) - 0.7 * decay * chain)
    expected = np.linalg.solve(left @ (np.eye(4) - 0.7 * chain) @ FEATURES, left @ rewards)
    found = jt.td_fixed_point(MDP, FEATURES, TARGET, lambda_=decay, behaviour=BEHAVIOUR)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options", "mdp"),
    [
        (
            jt.TD,
            {"step_size": jt.Schedule(function=lambda t: (t + 10) ** -0.7), "lambda_": 0.5},
            EPISODIC,
        ),
        (jt.LSTD, {"behaviour": BEHAVIOUR, "horizon": 2}, MDP.replace(initial=[1, 0, 0, 0])),
        (jt.LSTD, {"source": "generative"}, MDP),
    ],
)
def test_linear_learners_reach_their_fixed_point(kind, options, mdp):
    algo, names = (
        kind(policy=TARGET, function=jt.Linear(FEATURES), **options),
        ["v_error", "v_error_to_fixed_point"],
    )
    found = jt.run(algo, mdp, KEY, steps=100_000, metrics=names).metrics
    assert found[names[1]] < 0.03 < 0.3 < found[names[0]]
