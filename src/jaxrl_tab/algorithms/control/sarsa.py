"""SARSA and expected SARSA."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.learning.choices import mean_under
from jaxrl_tab.algorithms.learning.estimates import Learned
from jaxrl_tab.algorithms.learning.experience import Task, Transition
from jaxrl_tab.algorithms.learning.sources import Logged
from jaxrl_tab.algorithms.learning.temporal import Roles, TemporalDifference
from jaxrl_tab.algorithms.learning.values import chances_in
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.sampling import entry_at


@algorithm
class SARSA(TemporalDifference):
    """`q(s, a) <- q(s, a) + step_size * (r + discount * q(s', a') - q(s, a))`, and `a'` is taken.

    With falling steps a table converges to the values of its behaviour: the best epsilon-greedy
    policy, or `q*` if exploration fades slowly enough to try every pair for ever.
    Sources: Rummery and Niranjan (1994), On-line Q-learning Using Connectionist Systems; Singh,
    Jaakkola, Littman and Szepesvari (2000), Convergence Results for Single-Step On-Policy
    Reinforcement-Learning Algorithms.
    """

    looks_ahead = True
    on_policy = True

    def target_policy(self, mdp: MDP | None = None) -> Any:
        return self.behaviour

    def bootstrap(self, task: Task, memory: Learned, roles: Roles, seen: Transition) -> Array:
        return self.values(task).value(memory, roles.judging, seen.next_state, seen.next_action)


@algorithm
class ExpectedSARSA(TemporalDifference):
    """SARSA with the mean of `q(s', .)` under the target policy in place of `q(s', a')`.

    The target is the behaviour itself, where it has SARSA's guarantee with less variance, or else
    `policy`, whose action values it then converges to. Sources: van Seijen, van Hasselt, Whiteson
    and Wiering (2009), A Theoretical and Empirical Analysis of Expected Sarsa; Munos, Stepleton,
    Harutyunyan and Bellemare (2016), Safe and Efficient Off-Policy Reinforcement Learning.

    Args:
        policy: a target policy apart from the behaviour.
        correction: how much of a later error carries back with `n=` or `lambda_=`, for the chances
            `pi` and `b` of its action: `"retrace"` is `min(1, pi / b)`, `"importance"` is `pi / b`
            and `"tree_backup"` is `pi`.
    """

    policy: Any = None
    correction: str = "retrace"

    on_policy = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("correction", "retrace", "importance", "tree_backup")

    @property
    def weighs_actions(self) -> bool:
        apart = self.policy is not None or self.source_kind is Logged
        several = self.n > 1 or self.lambda_ is not None
        return apart and several and self.correction != "tree_backup"

    def target_policy(self, mdp: MDP | None = None) -> Any:
        return self.behaviour if self.policy is None else self.policy

    def _target_in(self, task: Task, memory: Learned, state: Array) -> Array:
        if self.policy is None:
            return self.behaviour_in(task, memory, state)
        return chances_in(task, self.policy, state)

    def bootstrap(self, task: Task, memory: Learned, roles: Roles, seen: Transition) -> Array:
        row = self.values(task).row(memory, roles.judging, seen.next_state)
        return mean_under(self._target_in(task, memory, seen.next_state), row)

    def carried(self, task: Task, memory: Learned, roles: Roles, seen: Transition) -> Any:
        chance = entry_at(self._target_in(task, memory, seen.state), seen.action)
        if self.correction == "tree_backup":
            return chance
        if not self.weighs_actions:
            return 1
        ratio = chance / seen.probability
        return ratio if self.correction == "importance" else jnp.minimum(ratio, 1)
