"""Temporal-difference prediction of state values."""

from typing import Any

from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.learning.estimates import Learned
from jaxrl_tab.algorithms.learning.experience import Task, Transition
from jaxrl_tab.algorithms.learning.functions import Linear
from jaxrl_tab.algorithms.learning.temporal import Roles, TemporalDifference
from jaxrl_tab.algorithms.prediction.base import Predictor
from jaxrl_tab.mdp import MDP


@algorithm
class TD(Predictor, TemporalDifference):
    """`v(s) <- v(s) + step_size * rho * (r + discount * v(s') - v(s))`, for the given `policy`.

    `rho` is 1, or the importance ratio of the action under another `behaviour`; `n=` and `lambda_=`
    then weigh each later error by the ratios up to it. A table converges to `v_pi` if each state is
    visited for ever, with steps whose sum diverges and whose squares do not. So does a linear
    function, to `td_fixed_point`, on policy; off policy it may diverge.
    Source: Sutton (1988), Learning to Predict by the Methods of Temporal Differences.
    """

    def bootstrap(self, task: Task, memory: Learned, roles: Roles, seen: Transition) -> Array:
        return self.values(task).row(memory, roles.judging, seen.next_state)[0]

    def carried(self, task: Task, memory: Learned, roles: Roles, seen: Transition) -> Any:
        return self.ratio(task, seen)

    def fixed_point(self, mdp: MDP, undiscounted: bool) -> Array:
        if isinstance(self.function, Linear) and self.n == 1:
            return self.linear_fixed_point(mdp, self.function.features, self.lambda_)
        return super().fixed_point(mdp, undiscounted)
