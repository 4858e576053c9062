"""REINFORCE, from whole episodes."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl_tab.algorithms import walks
from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.component import static
from jaxrl_tab.algorithms.gradient.ascent import Ascent
from jaxrl_tab.algorithms.gradient.objective import surprise
from jaxrl_tab.algorithms.policies import policy_table
from jaxrl_tab.mdp import MDP, Sampler
from jaxrl_tab.mdp.sampling import entry_at


class REINFORCEState(NamedTuple):
    """A softmax policy `[s, a]`, and running means of the returns that followed each visit."""

    v: Array
    q: Array
    policy: Array
    params: Array  # logits
    gradient: Array  # the estimate that the last step followed
    memory: Any  # the optimiser's state
    visits: Array  # [s, a]: the weight of the data behind `q`
    transitions: Array  # sampled so far


@algorithm
class REINFORCE(Ascent):
    """Ascent on `sum_t grad log policy(a_t | s_t) * (G_t - v(s_t))`, averaged over `episodes`.

    An episode also stops with the chance `1 - discount` after each step, and `G_t` sums the rewards
    from step `t` on, undiscounted. So the estimate is unbiased for the gradient of the discounted
    return, with no horizon cut off. At a discount of 1 every episode must be sure to end, and a
    run whose policy comes to need 2**25 steps for one has diverged.

    The `baseline` `v` adds no bias, since it comes from earlier iterations alone: it is the mean of
    their returns, in which each visit's weight shrinks by `forgetting` an iteration. `entropy` is
    paid for each nat of `-log policy`. `optimizer` is a function of `step_size`, or a finished one.
    The estimate grows with the length of an episode, so the default step is 1 over the mean length:
    that of the batch if episodes can end, and otherwise `1 / (1 - discount)`.

    Source: Williams (1992), Simple Statistical Gradient-Following Algorithms for Connectionist
    Reinforcement Learning.
    """

    step_size: Any = None
    optimizer: Any = static(optax.sgd)
    episodes: int = static(32)
    baseline: bool = static(True)
    forgetting: Any = 0.1
    entropy: Any = 0.0
    initial_policy: Any = None
    default_step_size = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_count("episodes", 1, 2**28)
        self._check_number("forgetting", 0, 1)
        self._check_number("entropy")
        self._check_choice("baseline", True, False)

    def tables(self, mdp: MDP) -> dict[str, tuple[Any, int]]:
        """As for any algorithm, if episodes are sure to stop."""
        tables = super().tables(mdp)
        # A softmax policy keeps the actions that it starts with.
        walks.require_finite(mdp, tables.get("initial_policy", [None])[0], "REINFORCE")
        return tables

    def step_work(self, mdp: MDP) -> float:
        """A rough count of the operations in one step, by which the engine sizes its chunks."""
        return walks.work(mdp, 2 * self.episodes) + 20.0 * mdp.num_states * mdp.num_actions

    def metrics(self) -> dict[str, Any]:
        """The transitions sampled so far."""
        return {"transitions": lambda _, state: state.transitions}

    def init(self, mdp: MDP, key: Array | None = None) -> REINFORCEState:
        """`initial_policy`, or the uniform policy, and no data."""
        self.tables(mdp)
        policy = policy_table(mdp, self.initial_policy, "REINFORCE")
        logits, zeros = jnp.log(policy), jnp.zeros_like(policy)
        q, memory = mdp.restrict(zeros.T).T, self._sized(1.0).first_memory(logits)
        return REINFORCEState(zeros[:, 0], q, policy, logits, zeros, memory, zeros, zeros[0, 0])

    def step(self, mdp: MDP, state: REINFORCEState, key: Array) -> REINFORCEState:
        """Sample a batch of episodes, and ascend once."""
        return self.bind(mdp)(state, key)

    def bind(self, mdp: MDP) -> Callable[[REINFORCEState, Array], REINFORCEState]:
        """The pure `(state, key) -> state` on `mdp`, with the sampling tables built once."""
        mdp.require_single("bind")
        sampler = Sampler.of(mdp.astype(mdp.dtype))
        return lambda state, key: self._step(sampler, state, key)

    def _sized(self, step_size: Any) -> Self:
        return self.with_fields({"step_size": step_size}) if self.step_size is None else self

    def _step(self, sampler: Sampler, state: REINFORCEState, key: Array) -> REINFORCEState:
        mdp, policy = sampler.mdp, state.policy
        bonus = mdp.while_live(jnp.asarray(self.entropy, mdp.dtype) * surprise(policy).T).T
        returns, counts, transitions = _returns(sampler, policy, bonus, key, self.episodes)
        excess = returns - counts * state.v[:, None] if self.baseline else returns
        gradient = (excess - policy * excess.sum(-1, keepdims=True)) / self.episodes
        per_step = jnp.where(mdp.can_end(), self.episodes / transitions, 1 - mdp.discount)
        change, memory = self._sized(per_step).ascent(state.params, state.memory, gradient)
        logits = state.params + change

        visits = (1 - jnp.asarray(self.forgetting, mdp.dtype)) * state.visits + counts
        seen = jnp.where(counts > 0, state.q, 0) + bonus
        q = state.q + (returns - counts * seen) / jnp.maximum(visits, 1)
        v = state.v + (returns.sum(-1) - counts.sum(-1) * state.v) / jnp.maximum(visits.sum(-1), 1)
        total = state.transitions + transitions
        return REINFORCEState(v, q, jax.nn.softmax(logits), logits, gradient, memory, visits, total)


def _returns(
    sampler: Sampler, policy: Array, bonus: Array, key: Array, episodes: int
) -> tuple[Array, Array, Array]:
    """For each pair, the sum of the returns that followed it and their number; and the steps."""
    starts, walk_key = walks.draw_starts(policy, sampler.mdp.initial, key, episodes)
    # Walking twice from one key tells each step its episode's total, with no episode stored.
    totals, tally = walks.walk_totals(sampler, policy, starts, walk_key, bonus)
    totals = jnp.pad(totals, (0, 1))

    def record(sums: Array, visit: walks.Visit) -> Array:
        ahead = entry_at(totals, visit.walk) - visit.before
        terms = jnp.where(
            (visit.walk < episodes)[:, None], jnp.stack([ahead, jnp.ones_like(ahead)], -1), 0
        )
        return sums.at[visit.state, visit.action].add(terms, mode="promise_in_bounds")

    zeros = jnp.zeros((*policy.shape, 2), policy.dtype)
    sums, _ = walks.walk(sampler, policy, starts, walk_key, record, zeros, bonus=bonus)
    return sums[..., 0] * tally.valid, sums[..., 1], tally.transitions
