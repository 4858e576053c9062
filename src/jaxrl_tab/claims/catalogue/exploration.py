"""The regret of posterior sampling, and the counting argument of R-max."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab import envs, ops
from jaxrl_tab.algorithms import PSRL, CertaintyEquivalence, RMax
from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.exploration.counts import Counts, assemble
from jaxrl_tab.algorithms.exploration.criteria import Criterion
from jaxrl_tab.algorithms.learning.experience import Task
from jaxrl_tab.algorithms.learning.tallies import Tally, gap_of
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, all_of, at_most
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategy import integers, keys, samples
from jaxrl_tab.mdp import MDP
from jaxrl_tab.running import run

_HORIZON = 20
_EARLY = 1000
_STEPS = 24


def _grows_as_a_root(algo: Any, mdp: MDP, key: Array) -> Comparison:
    lost = Tally(gap_of, lambda model, _: Criterion(_HORIZON).optimum(model, True).gaps)
    undiscounted = mdp.replace(discount=1.0)
    out = run(algo, undiscounted, key, steps=4 * _EARLY, records=4, metrics={"regret": lost})
    return at_most(out.metrics["regret"][0, -1], 2 * out.metrics["regret"][0, 0])


@given(mdp=mdps(states=6, actions=2, rewards=(0, 1)), key=samples(400, cases=0))
def regret_sublinear(mdp: MDP, key: Array) -> Comparison:
    """On RiverSwim, PSRL's regret grows no faster than √T: it at most doubles from T to 4T.

    Episodes have 20 steps, and T is 1,000. The bounds themselves, O(H S √(AT log(SAT))) for PSRL
    (Osband, Russo and Van Roy, 2013) and 34 D S √(AT log(T/δ)) for UCRL2, exceed T in any run that
    can be checked. The first is an average over the prior, so it says nothing of each random MDP.
    """
    return _grows_as_a_root(PSRL(horizon=_HORIZON), mdp, key)


@regret_sublinear.control
def epsilon_greedy(mdp: MDP, key: Array) -> Comparison:
    """So does the regret of ε-greedy on the empirical model, with ε = 0.1."""
    return _grows_as_a_root(CertaintyEquivalence(horizon=_HORIZON, epsilon=0.1), mdp, key)


regret_sublinear.example(mdp=envs.river_swim(discount=0.9))


@algorithm
class _RewardMax(RMax):
    """The misprint: an unknown pair pays the greatest reward once, and leads nowhere."""

    def plan(self, task: Task, counts: Counts, v: Array, key: Array) -> Array:
        known = counts.visits >= self.threshold
        rewards = jnp.where(known, counts.reward_mean, task.reward_range.high)
        model = assemble(task, counts.chances * known[..., None], rewards, task.discount)

        def evaluate(v: Array) -> Array:
            return ops.policy_values(model, ops.greedy(model, ops.q_values(model, v)))

        return ops.q_values(model, lax.fori_loop(0, 4, lambda _, v: evaluate(v), v))[None]


def _counted(kind: type[RMax], mdp: MDP, threshold: Array, key: Array) -> Comparison:
    """The visits are counted here, since the agent's own counts stop at the threshold."""
    algo, (first, key) = kind(threshold=threshold, reward_range=(0, 1)), jax.random.split(key)
    source, pairs = algo.bind(mdp), mdp.num_states * mdp.num_actions

    def step(carry: Any, key: Array) -> tuple[Any, Array]:
        before, visits = carry
        state, seen = source.advance(before, source.noise(key))
        pair = seen.state, seen.action
        return (state, visits.at[pair].add(1)), visits[pair] < threshold

    start = source.init(first), jnp.zeros(mdp.rewards.shape, int)
    (state, visits), unknown = lax.scan(step, start, jax.random.split(key, _STEPS))
    rewards, alone = mdp.rewards[0], mdp.num_states == 1
    return all_of(
        at_most(unknown.sum(), threshold * pairs),
        at_most(state.plans, pairs),
        at_most(rewards.max(), rewards[state.policy[0]], where=alone),
        at_most(pairs, (visits > 0).sum(), where=alone & (rewards.max() < 0.99)),
    )


@given(
    mdp=mdps(states=(1, 2), actions=(2, 3), discount=(0.1, 0.95), rewards=(0, 1)),
    threshold=integers(1, 3),
    key=keys(),
)
def rmax_known_visits(mdp: MDP, threshold: Array, key: Array) -> Comparison:
    """R-max with threshold m acts at unknown pairs at most m|S||A| times, and plans at most |S||A|.

    An unknown pair has the value Rmax/(1-γ). So with one state it finds the best action, and tries
    all unless one pays nearly Rmax. The run has 24 steps. Due to Brafman and Tennenholtz (2002).
    """
    return _counted(RMax, mdp, threshold, key)


@rmax_known_visits.control
def reward_in_place_of_value(mdp: MDP, threshold: Array, key: Array) -> Comparison:
    """It tries every action and finds the best if an unknown pair has only the reward Rmax."""
    return _counted(_RewardMax, mdp, threshold, key)


rmax_known_visits.example(
    mdp=MDP.from_dense(np.ones((1, 2, 1)), [[0.6, 0.7]], 0.9), threshold=1, key=0
)
