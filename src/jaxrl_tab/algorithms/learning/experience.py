"""What a learner may see: the outline of its task, and transitions."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.sampling import entry_at


class Task(NamedTuple):
    """The sizes, discount and masks of one MDP, without its dynamics or rewards."""

    num_states: int
    num_actions: int
    discount: Array
    allowed: Array | None = None  # [s, a]; `None` allows all
    terminal: Array | None = None
    can_end: bool = False  # whether a transition may be `terminated`
    reward_range: Any = None  # for the agents that are told it

    @classmethod
    def of(cls, mdp: MDP) -> "Task":
        """The outline of one model."""
        allowed = None if mdp._allowed is None else mdp.action_mask
        can_end = mdp.transitions.ending is not None
        return cls(mdp.num_states, mdp.num_actions, mdp.discount, allowed, mdp._terminal, can_end)

    @property
    def dtype(self) -> Any:
        """The precision to learn in."""
        return self.discount.dtype

    def masked(self, table: Array) -> Array:
        """`table[..., s, a]`, with 0 in terminal states and -inf where an action is not allowed."""
        table = table if self.terminal is None else jnp.where(self.terminal[:, None], 0, table)
        return table if self.allowed is None else jnp.where(self.allowed, table, -jnp.inf)

    def allowed_in(self, state: Array) -> Array:
        """Which actions one state allows, `[a]`."""
        if self.allowed is None:
            return jnp.ones(self.num_actions, bool)
        return entry_at(self.allowed, state)


class Transition(NamedTuple):
    """One step of experience.

    Attributes:
        terminated: the MDP ended the episode, so nothing follows.
        truncated: a time limit or the end of a log cut it. An update still bootstraps.
        age: the steps of the episode before this one.
        next_action: the action taken at `next_state`, for a learner that `looks_ahead`.
        probability: the behaviour's chance of `action`, if it comes from a log.
    """

    state: Any
    action: Any
    reward: Any
    next_state: Any
    terminated: Any = False
    truncated: Any = False
    age: Any = 0
    next_action: Any = None
    probability: Any = None

    @property
    def over(self) -> Array:
        """Whether the episode stops here, for either reason."""
        return jnp.logical_or(self.terminated, self.truncated)


class Luck(NamedTuple):
    """The randomness of one update: a uniform `level` that costs little, and a `key` for more."""

    level: Array
    key: Array
