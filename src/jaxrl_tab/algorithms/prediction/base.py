"""`Predictor`: a learner with a policy to evaluate."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.learning.experience import Task, Transition
from jaxrl_tab.algorithms.learning.fixed_points import td_fixed_point, visit_shares
from jaxrl_tab.algorithms.learning.log import Log
from jaxrl_tab.algorithms.learning.sources import Generative, Logged
from jaxrl_tab.algorithms.learning.values import ValueLearner, chances_in
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.sampling import entry_at
from jaxrl_tab.precision import dot


@algorithm
class Predictor(ValueLearner):
    """Learns the values of `policy`, by following it or, with importance sampling, `behaviour`."""

    policy: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.policy is None:
            raise self._refusal("policy= must be integers [s] or probabilities [s, a]")
        if self.epsilon is not None or self.temperature is not None:
            raise self._refusal("it acts by a fixed policy: policy=, or else behaviour=")

    @property
    def of_actions(self) -> bool:
        return False

    @property
    def weighs_actions(self) -> bool:
        if self.source_kind is Generative:
            return False
        return self.behaviour is not None or isinstance(self.source, Log)

    def fixed_behaviour(self, mdp: MDP | None = None) -> Any:
        return self.policy if self.behaviour is None else self.behaviour

    def ratio(self, task: Task, seen: Transition) -> Any:
        """The target's chance of the action over the behaviour's."""
        if not self.weighs_actions:
            return 1
        return entry_at(chances_in(task, self.policy, seen.state), seen.action) / seen.probability

    def linear_fixed_point(self, mdp: MDP, features: Array, lambda_: Any) -> Array:
        """The values at `td_fixed_point`, for the states that this learner's source brings."""
        if self.source_kind is Generative:
            shares = jnp.ones(mdp.num_states)
        elif lambda_ is not None and (self.horizon is not None or self.source_kind is Logged):
            raise self._refusal("the fixed point of traces is not known where episodes are cut")
        elif self.source_kind is Logged:
            shares = jnp.bincount(self.source.states, length=mdp.num_states)
        else:
            shares = visit_shares(mdp, self.fixed_behaviour(), self.horizon)
        decay = 0.0 if lambda_ is None else lambda_
        weights = td_fixed_point(mdp, features, self.policy, lambda_=decay, state_weights=shares)
        return mdp.while_live(dot(jnp.asarray(features, mdp.dtype), weights))
