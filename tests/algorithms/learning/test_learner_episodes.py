"""Ends, cuts and restarts, for every learner; and what learners refuse."""

import jax
import numpy as np
import optax
import pandas as pd
import pytest

import jaxrl_tab as jt
from tests.models import model_m

KEY = jax.random.key(0)
STAY, EYE = np.zeros(2, int), jt.Linear(np.eye(2), initial_weights=8)
LEARNERS = [
    lambda **x: jt.TD(policy=STAY, step_size=1, initial_v=8, **x),
    lambda **x: jt.TD(policy=STAY, step_size=1, function=EYE, n=5, **x),
    lambda **x: jt.MonteCarlo(policy=STAY, initial_v=8, **x),
    lambda **x: jt.MonteCarloControl(initial_q=8, **x),
    lambda **x: jt.SARSA(step_size=1, initial_q=8, n=3, **x),
    lambda **x: jt.ExpectedSARSA(step_size=1, initial_q=8, lambda_=1, **x),
    lambda **x: jt.QLearning(step_size=1, initial_q=8, lambda_=1, n=2, **x),
    lambda **x: jt.DoubleQLearning(step_size=1, initial_q=8, target_period=100, **x),
]


def hop(ends):
    """State 0 pays 1 and leads to state 1, which no episode of one step ever acts in."""
    ending = np.array([[[ends]], [[False]]])
    return jt.MDP.from_successors(
        [[[1]], [[1]]], np.ones((2, 1, 1)), [[1], [0]], 0.5, initial=[1, 0], terminated=ending
    )


@pytest.mark.slow_except("<lambda>0")
@pytest.mark.parametrize("make", LEARNERS)
def test_a_cut_bootstraps_an_end_does_not_and_nothing_reaches_across(make):
    out = jt.run(make(horizon=1), jt.stack([hop(False), hop(True)]), KEY, steps=7)
    np.testing.assert_allclose(out.state.v[:, 0], [[1 + 0.5 * 8, 8], [1, 8]])
    assert out.state.episode.number.tolist() == [[7], [7]]


def test_terminal_states_keep_the_value_0_under_an_optimistic_start():
    out = jt.run(jt.QLearning(initial_q=5), model_m(terminal=[0, 1]), KEY, steps=5000)
    assert out.state.q[0, 1].tolist() == [0, 0]


LOG = jt.Log.from_table({"state": [0], "action": [0], "reward": [1], "next_state": [1]})
SURE = LOG._replace(probabilities=np.ones(1))
TRAP = jt.MDP.from_dense(
    [[[0, 1], [1, 0]], [[0, 1], [0, 1]]], np.ones((2, 2)), 0.9, terminal=[0, 1]
)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jt.QLearning(step_size=-0.1), "step_size must be a number from 0 to 1"),
        (lambda: jt.QLearning(epsilon=float("nan")), "epsilon must be"),
        (lambda: jt.QLearning(step_size=lambda n: -n), "starts at -1"),
        (lambda: jt.SARSA(epsilon=0.1, temperature=1), "two ways to act"),
        (lambda: jt.SARSA(epsilon=lambda n: max(0.1, 1 / n)), "jnp.maximum"),
        (lambda: jt.SARSA(n=0), "n must be a whole number"),
        (lambda: jt.SARSA(lambda_=0.5, replay=jt.Replay()), "traces do not fit replay"),
        (lambda: jt.SARSA(n=2, source="generative"), "need a trajectory or a log"),
        (lambda: jt.SARSA(source=pd.DataFrame()), "source must be"),
        (lambda: jt.SARSA(initial_v=1), "starts from initial_q="),
        (lambda: jt.SARSA(function=np.eye(2)), r"Linear\(features\)"),
        (lambda: jt.SARSA(function=jt.Linear(np.eye(3))), r"must have shape \[2, d\] or"),
        (lambda: jt.SARSA(function=jt.Linear([[np.nan], [0]])), "features has nan"),
        (lambda: jt.SARSA(function=jt.Network(lambda w, s: w, 1.0)), "2 action values"),
        (
            lambda: jt.SARSA(function=jt.Linear(np.eye(2), optimizer=optax.sgd(1)), step_size=1),
            "its own step",
        ),
        (lambda: jt.TD(policy=[0, 2]), "actions run from 0 to 1"),
        (lambda: jt.TD(policy=[0, 1], behaviour=[0, 0]), "state 1, action 1: .* probability 0"),
        (lambda: jt.MonteCarlo(policy=[0, 1], behaviour=[1, 1], horizon=3), "probability 0"),
        (lambda: jt.ExpectedSARSA(policy=[0, 1], behaviour=[0, 0]), "probability 0"),
        (lambda: jt.ExpectedSARSA(policy=[0, 1], epsilon=0), "never explores"),
        (lambda: jt.MonteCarloControl(behaviour=[0, 0], horizon=3), "probability 0"),
        (lambda: jt.TD(policy=[1, 1], source=SURE), "state 0, action 1: .* probability 0"),
        (lambda: jt.TD(policy=[0, 0], source=LOG), "needs the chances"),
        (lambda: jt.TD(policy=[1, 1], behaviour=[1, 1], source=LOG), "never takes"),
        (lambda: jt.QLearning(source=LOG._replace(actions=np.array([2]))), "row 0 .* action 2"),
        (lambda: jt.QLearning(source=LOG._replace(probabilities=np.zeros(1))), "probability 0"),
        (lambda: jt.MonteCarlo(policy=[0, 0]), "never ends; give the learner horizon="),
        (lambda: jt.MonteCarlo(policy=[0, 0], source="generative"), "generative model has none"),
        (lambda: jt.MonteCarloControl(importance="weighted", step_size=0.1), "no step size"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(jt.InputError, match=message):
        jt.run(make(), model_m(), KEY, steps=1)
    with pytest.raises(jt.InputError, match=message):
        make().init(model_m(), KEY)


@pytest.mark.slow
def test_episodes_that_cannot_end_are_refused():
    with pytest.raises(jt.InputError, match="starts at state 0 may never end under its policy"):
        jt.run(jt.MonteCarlo(policy=[1, 0]), TRAP, KEY, steps=1)
    with pytest.raises(jt.InputError, match=r"episodes= waits .* never ends"):
        jt.run(jt.QLearning(), model_m(), KEY, episodes=1)
    with pytest.raises(jt.InputError, match="finished only 0 of 3 episodes"):
        jt.run(
            jt.QLearning(epsilon=0, initial_q=[[0, 1], [0, 0]]), TRAP, KEY, episodes=3, seeds=999
        )


def test_a_table_of_labels_is_read_as_a_log():
    labels = jt.Labels(states=("home", "away"), actions=("rest", "go"))
    mdp = model_m(terminal=[0, 1], labels=labels)
    table = pd.DataFrame(
        {
            "Reward": [1, 2, 3, 4],
            "State": ["home"] * 4,
            " action": ["go", "rest", "rest", "rest"],
            "Next State": ["away", "home", "home", "home"],
            "episode": [7, 8, 8, 9],
            "note": "ignored",
        }
    )
    log = jt.Log.from_table(table, mdp)
    assert log.actions.tolist() == [1, 0, 0, 0] and log.next_states.tolist() == [1, 0, 0, 0]
    assert log.terminated.tolist() == [1, 0, 0, 0] and log.truncated.tolist() == [0, 0, 1, 1]
    for changed, message in [
        (table.replace("away", "aawy"), "row 0 of the log has the next_state 'aawy'"),
        (table.drop(columns="Reward"), "no column reward"),
        (table.assign(done=False), "rename the column 'done'"),
        (table.assign(dones=False, truncated=False), "rename the column 'dones' to terminated"),
        (table.assign(episode=0, State=["home", "home", "away", "home"]), "row 2 .* not start"),
        (table.assign(Reward=[1, None, 3, 4]), "row 1 of the log has the reward nan"),
        (table.assign(terminated=2), "True or False"),
        (table[:0], "at least one row"),
    ]:
        with pytest.raises(jt.InputError, match=message):
            jt.Log.from_table(changed, mdp)
    with pytest.raises(jt.InputError, match="pass the MDP"):
        jt.Log.from_table(table)


def test_mixed_episodes_and_a_changing_behaviour():
    table = {
        "state": [0, 0, 1, 1],
        "action": [0, 1, 0, 0],
        "reward": [1, 10, 2, 20],
        "next_state": [1, 1, 0, 0],
        "episode": ["a", "b", "a", "b"],
        "probability": [0.8, 0.8, 1, 1],
    }
    policy = [[0.4, 0.4, 0.2], [1, 0, 0]]
    found = jt.off_policy_value(jt.Log.from_table(table), policy, discount=1)
    assert (found.value, found.episodes, found.cut_episodes) == (0.5 * (3 + 30) / 2, 2, 2)


def test_numbers_at_the_edge_of_their_range():
    mdp = model_m(0, terminal=[0, 1], action_mask=[[1, 1], [1, 0]])
    half = np.full((2, 2), 0.5)
    assert jt.ExpectedSARSA(policy=half, initial_q=200).init(mdp, KEY).v.tolist() == [200, 0]
    wild = jt.ExpectedSARSA(
        epsilon=lambda n: 20 / n, initial_q=[[0, 0], [4, 2]], step_size=1, source=LOG
    )
    assert jt.fit(wild, KEY, discount=0.5).q[0, 0] == 1 + 0.5 * 3
    replayed = jt.QLearning(step_size=lambda n: 1 / n, replay=jt.Replay(capacity=2), source=LOG)
    assert jt.fit(replayed, KEY, discount=0).q[0, 0] == 1
    off_policy = jt.TD(policy=half, behaviour=half)
    assert jax.eval_shape(lambda key: off_policy.init(mdp, key).v, KEY).shape == (2,)


@pytest.mark.slow
def test_each_member_learns_from_its_own_log():
    mdps = jt.envs.dirichlet(KEY, num_states=3, num_actions=2, discount=0.5, batch=2)
    logs = jt.simulate(mdps, np.full((3, 2), 0.5), KEY, steps=20, seeds=2)
    together = jt.run(jt.QLearning(source=logs), mdps, KEY, steps=80).state.q
    second = jt.QLearning(source=jax.tree.map(lambda x: x[1], logs))
    np.testing.assert_allclose(jt.fit(second, KEY, discount=0.5, passes=2).q, together[1, 0])


def test_features():
    assert jt.features.aggregation(5, 2).argmax(1).tolist() == [0, 0, 0, 1, 1]
    assert jt.features.aggregation(3, ["b", "a", "b"]).tolist() == [[0, 1], [1, 0], [0, 1]]
    tiles = jt.features.tiles(8, width=4, tilings=4)
    np.testing.assert_allclose((tiles @ tiles.T)[2], [0.5, 0.75, 1, 0.75, 0.5, 0.25, 0, 0])
    for made in (jt.features.tiles((5, 6), width=3), jt.features.random(KEY, 30, 4)):
        np.testing.assert_allclose(np.linalg.norm(made, axis=1), np.ones(30))
    assert jt.features.per_action([[1, 2]], 2).tolist() == [[[1, 2, 0, 0], [0, 0, 1, 2]]]
