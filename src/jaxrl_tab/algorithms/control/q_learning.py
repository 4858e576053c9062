"""Q-learning and double Q-learning."""

from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.learning.choices import evenly, is_best, largest, mean_under
from jaxrl_tab.algorithms.learning.estimates import Learned
from jaxrl_tab.algorithms.learning.experience import Task, Transition
from jaxrl_tab.algorithms.learning.temporal import Roles, TemporalDifference


@algorithm
class QLearning(TemporalDifference):
    """`q(s, a) <- q(s, a) + step_size * (r + discount * max q(s', .) - q(s, a))`.

    A table converges to `q*` under any behaviour that tries each pair for ever, if each pair's
    steps have a sum that diverges and squares that do not, as `n ** -0.7` has. With `n=` or
    `lambda_=`, nothing carries back past an action that is not greedy.
    Source: Watkins and Dayan (1992), Q-learning.
    """

    def bootstrap(self, task: Task, memory: Learned, roles: Roles, seen: Transition) -> Array:
        return largest(self.values(task).row(memory, roles.judging, seen.next_state))

    def carried(self, task: Task, memory: Learned, roles: Roles, seen: Transition) -> Array:
        values, choosing = self.values(task), roles.learning if self.double else roles.judging
        best = largest(values.row(memory, choosing, seen.state))
        return (values.value(memory, choosing, seen.state, seen.action) >= best).astype(task.dtype)


@algorithm
class DoubleQLearning(QLearning):
    """Q-learning on two copies: the one that moves picks the next action, and the other values it.

    That removes the upward bias of a maximum over noisy values, under the same guarantee. A coin
    picks the copy that moves, tied actions share the target, and `q` is the mean of the copies.
    With `target_period=` it is the double DQN rule. Source: van Hasselt (2010), Double Q-learning.
    """

    double = True

    def bootstrap(self, task: Task, memory: Learned, roles: Roles, seen: Transition) -> Array:
        values, there = self.values(task), seen.next_state
        best = is_best(values.row(memory, roles.learning, there), task.allowed_in(there))
        return mean_under(evenly(best, task.dtype), values.row(memory, roles.judging, there))
