"""An MDP as a Gymnasium environment. Importing this module imports Gymnasium."""

import functools
from typing import Any

import gymnasium
import numpy as np

from jaxrl_tab.errors import InputError
from jaxrl_tab.io.listing import listing
from jaxrl_tab.mdp import MDP
from jaxrl_tab.precision import float64

Outcome = tuple[float, int, float, bool]


class TabularEnv(gymnasium.Env[int, int]):
    """Samples one model in NumPy, with Gymnasium's generator. See `to_gymnasium`."""

    def __init__(self, mdp: MDP, render_mode: None = None) -> None:
        self.mdp = mdp
        self.observation_space: Any = gymnasium.spaces.Discrete(mdp.num_states)
        self.action_space: Any = gymnasium.spaces.Discrete(mdp.num_actions)
        with float64():
            self.initial_state_distrib = np.array(mdp.initial, float)
            self._allowed = np.array(mdp.action_mask, np.int8)
        self._starts = self.initial_state_distrib.cumsum()
        self._outcomes = listed = listing(mdp)
        pairs = listed.state.astype(np.int64) * mdp.num_actions + listed.action
        self._bounds = np.searchsorted(pairs, np.arange(self._allowed.size + 1))
        noise = 0 if mdp._noise is None else np.asarray(mdp._noise).T
        self._noise = np.broadcast_to(noise, self._allowed.shape)
        self.s: int | None = None

    @functools.cached_property
    def P(self) -> dict[int, dict[int, list[Outcome]]]:
        """What `step` does: `P[s][a]` lists `(probability, s', mean reward, terminated)`."""
        return {
            s: {a: self._listed(s, self._taken(s, a)) for a in range(self.mdp.num_actions)}
            for s in range(self.mdp.num_states)
        }

    def _taken(self, state: int, action: int) -> int:
        return action if self._allowed[state, action] else int(self._allowed[state].argmax())

    def _listed(self, state: int, action: int) -> list[Outcome]:
        pair, x = state * self.mdp.num_actions + action, self._outcomes
        rows = slice(self._bounds[pair], self._bounds[pair + 1])
        columns = x.probability, x.next_state, x.reward, x.terminated
        listed = zip(*(column[rows].tolist() for column in columns), strict=True)
        return list(listed) or [(1.0, state, 0.0, True)]

    def _draw(self, cumulative: Any) -> int:
        # A level in (0, total] never lands on an entry of probability 0.
        return int(np.searchsorted(cumulative, (1 - self.np_random.random()) * cumulative[-1]))

    def action_mask(self, state: int) -> Any:
        """1 for each action that is allowed in `state`, as `action_space.sample` takes it."""
        return self._allowed[state].copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode from `initial_state_distrib`."""
        super().reset(seed=seed)
        self.s = self._draw(self._starts)
        return self.s, {"action_mask": self.action_mask(self.s)}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Sample one outcome of `action`."""
        if self.s is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not self.action_space.contains(np.asarray(action)[()]):
            raise InputError(f"the action is {action!r}, which is not in {self.action_space}")
        taken = self._taken(self.s, int(action))
        outcomes = self._listed(self.s, taken)
        _, state, reward, ends = outcomes[self._draw(np.cumsum([x[0] for x in outcomes]))]
        pair = self.s * self.mdp.num_actions + taken
        if self.mdp._bernoulli:
            reward = float(self.np_random.random() < reward)
        elif self._bounds[pair] < self._bounds[pair + 1] and (scale := self._noise[self.s, taken]):
            reward = float(self.np_random.normal(reward, scale))
        self.s = state
        return state, reward, ends, False, {"action_mask": self.action_mask(state), "action": taken}
