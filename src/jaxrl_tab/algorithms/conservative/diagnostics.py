"""The metrics of one step of conservative policy iteration. They read the model, and are exact."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from jaxrl_tab.algorithms.conservative.estimators import finite
from jaxrl_tab.algorithms.conservative.step_rules import Direction
from jaxrl_tab.algorithms.policies import Evaluation, evaluation
from jaxrl_tab.mdp import MDP


class Move(NamedTuple):
    """One step, from `old` towards `target`, that ended at `new`."""

    mdp: MDP
    start: Array
    old: Array
    target: Array
    new: Array
    estimate: Array  # of the old policy's q
    estimated_advantage: Array
    step_size: Array
    bound: Callable[[MDP, Direction, Array], Array]

    @property
    def before(self) -> Evaluation:
        """The truth about the old policy."""
        return evaluation(self.mdp, self.old, self.start)

    @property
    def after(self) -> Evaluation:
        """The truth about the new policy."""
        return evaluation(self.mdp, self.new, self.start)

    @property
    def direction(self) -> Direction:
        """The truth about the target."""
        _, q, visits = self.before
        return Direction.of(self.mdp, self.old, self.target, q, visits)

    @property
    def distances(self) -> Array:
        """The L1 distance between the old and the new policy in each state."""
        return self.mdp.while_live(abs(self.new - self.old).sum(-1))


def _gain(move: Move) -> Array:
    # The performance difference, which keeps its digits where two returns would cancel.
    mdp, visits = move.mdp, move.after.occupancy
    direction = Direction.of(mdp, move.old, move.target, move.before.q, visits)
    return move.step_size * direction.advantage / (1 - mdp.discount)


def _shift_bound(move: Move) -> Array:
    discount = move.mdp.discount
    return discount / (1 - discount) * (move.before.occupancy * move.distances).sum()


def _regression_error(move: Move, visits: Array) -> Array:
    errors = finite(move.estimate) - finite(move.before.q)
    return (visits[:, None] * errors**2).sum(0).max()


METRICS: dict[str, Callable[[Move], Array]] = {
    "advantage": lambda move: move.direction.advantage,
    "estimated_advantage": lambda move: move.estimated_advantage,
    "step_size": lambda move: move.step_size,
    "gain": _gain,
    "guaranteed_gain": lambda move: move.bound(move.mdp, move.direction, move.step_size),
    "policy_distance": lambda move: move.distances.max(),
    "occupancy_shift": lambda move: abs(move.after.occupancy - move.before.occupancy).sum(),
    "occupancy_shift_bound": _shift_bound,
    "regression_error_old": lambda move: _regression_error(move, move.before.occupancy),
    "regression_error_new": lambda move: _regression_error(move, move.after.occupancy),
}
