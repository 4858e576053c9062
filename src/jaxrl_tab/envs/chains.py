"""Named MDPs whose states lie in a row."""

from typing import Any

import numpy as np

from jaxrl_tab.engine import count
from jaxrl_tab.envs.arguments import number, require_outcomes
from jaxrl_tab.mdp import MDP, Labels


def random_walk(length: int = 5, *, left_reward: float = 0.0, discount: Any = 1.0) -> MDP:
    """Example 6.2 of Sutton and Barto: one action, which steps left or right with equal chance.

    States 1 to `length` lie between the terminal states 0 and `length + 1`, and the walk starts in
    the middle. Leaving to the right pays 1, and to the left `left_reward`.
    """
    last = count("length", length) + 1
    require_outcomes(2 * last)
    state = np.arange(last + 1)
    next_states = (state[:, None, None] + [-1, 1]).clip(0, last)
    rewards = (next_states == last) + number("left_reward", left_reward) * (next_states == 0)
    probs = np.full(next_states.shape, 0.5)
    ends, start = state % last == 0, state == last // 2
    return MDP.from_successors(next_states, probs, rewards, discount, terminal=ends, initial=start)


def gambler(goal: int = 100, *, win: float = 0.4, discount: Any = 1.0) -> MDP:
    """Example 4.3 of Sutton and Barto: stake capital on a coin, until `goal` (pays 1) or ruin.

    The state is the capital and the action is the stake, from 1 to `min(s, goal - s)`, which is
    won with probability `win`. A stake of 0 is not allowed.
    """
    goal, win = count("goal", goal, 2), number("win", win, 0, 1)
    require_outcomes(goal**2)
    capital, stake = np.ogrid[: goal + 1, : goal // 2 + 1]
    next_states = np.stack([capital + stake, capital - stake], -1).clip(0, goal)
    return MDP.from_successors(
        next_states,
        np.broadcast_to([win, 1 - win], next_states.shape),
        next_states == goal,
        discount,
        action_mask=(stake >= 1) & (stake <= np.minimum(capital, goal - capital)),
        terminal=capital[:, 0] % goal == 0,
    )


def forest(
    num_states: int = 3,
    *,
    wait_reward: float = 4.0,
    cut_reward: float = 2.0,
    fire: float = 0.1,
    discount: Any = 0.9,
) -> MDP:
    """The forest of pymdptoolbox: the state is its age, and the actions are to wait and to cut.

    Waiting adds a year, unless a fire returns the forest to age 0, as cutting does. At the greatest
    age the two pay `wait_reward` and `cut_reward`. Cutting earlier pays 1, or nothing at age 0.
    """
    states, fire = count("num_states", num_states, 2), number("fire", fire, 0, 1)
    require_outcomes(4 * states)
    next_states, rewards = np.zeros((states, 2, 2), np.int32), np.zeros((states, 2))
    next_states[:, 0, 1] = np.arange(1, states + 1).clip(max=states - 1)
    rewards[1:, 1] = 1
    rewards[-1] = number("wait_reward", wait_reward), number("cut_reward", cut_reward)
    probs = np.broadcast_to([[fire, 1 - fire], [1, 0]], next_states.shape)
    labels = Labels(actions=("wait", "cut"))
    return MDP.from_successors(next_states, probs, rewards, discount, labels=labels)


def river_swim(num_states: int = 6, *, discount: Any = 1.0) -> MDP:
    """RiverSwim as in Osband, Russo and Van Roy (2013): a small sure reward, and a large far one.

    Action 0 (left) always moves down, and pays 0.005 in state 0, the start. Action 1 (right) swims
    against the current, and pays 1 in the last state. It is undiscounted and never ends, so solve
    it with `horizon=` or `criterion="average"`, or give it a discount.
    """
    states = count("num_states", num_states, 2)
    require_outcomes(6 * states)
    state = np.arange(states)
    probs = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (states, 1, 1))
    probs[[0, -1], 1] = [0, 0.4, 0.6], [0.4, 0.6, 0]
    next_states = (state[:, None, None] + [[-1, 0, 1]] * 2).clip(0, states - 1)
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    labels = Labels(actions=("left", "right"))
    return MDP.from_successors(
        next_states, probs, rewards, discount, initial=state == 0, labels=labels
    )
