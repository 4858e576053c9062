"""Textbook learners in plain Python, on a list of episodes. They share no code with the package."""

from typing import NamedTuple

import numpy as np

import jaxrl_tab as jt

STATES, ACTIONS, DISCOUNT = 4, 3, 0.9
TARGET = np.array([[0.2, 0.8, 0], [0.5, 0.25, 0.25], [0, 0, 1], [0.3, 0.3, 0.4]])
BEHAVIOUR = np.array([[0.4, 0.3, 0.3], [0.2, 0.3, 0.5], [0.3, 0.2, 0.5], [0.6, 0.2, 0.2]])
START = np.random.default_rng(0).normal(size=(STATES, ACTIONS))


class Step(NamedTuple):
    s: int
    a: int
    r: float
    to: int
    ends: bool


def episodes(lengths, seed=0, cut=True, actions=None):
    """Random episodes of these lengths. If `cut`, every other one is cut and not ended.

    After three steps they take `actions`, if given, so that a long one can keep its weight.
    """
    rng, found = np.random.default_rng(seed), []

    def choose(s, t):
        return actions[s] if actions and t > 2 else rng.choice(ACTIONS, p=BEHAVIOUR[s])

    for number, length in enumerate(lengths):
        path = rng.integers(STATES, size=length + 1)
        last = length - 1 if number % 2 == 0 or not cut else None
        found.append(
            [
                Step(s, choose(s, t), rng.normal(), path[t + 1], t == last)
                for t, s in enumerate(path[:-1])
            ]
        )
    return found


def as_log(episodes):
    rows = [(*step, number) for number, episode in enumerate(episodes) for step in episode]
    names = ["state", "action", "reward", "next_state", "terminated", "episode"]
    table = dict(zip(names, zip(*rows, strict=True), strict=True))
    return jt.Log.from_table(table | {"probability": BEHAVIOUR[table["state"], table["action"]]})


def ratio(step):
    return TARGET[step.s, step.a] / BEHAVIOUR[step.s, step.a]


def n_step(episodes, table, alpha, n, target):
    """`target(table, window, following)` is the entry to move and its target, updated in order."""
    table = table.copy()
    for episode in episodes:
        for t in range(len(episode)):
            following = episode[t + n] if t + n < len(episode) else None
            entry, aim = target(table, episode[t : t + n], following)
            table[entry] += alpha * (aim - table[entry])
    return table


def rewards_of(window):
    return sum(DISCOUNT**k * step.r for k, step in enumerate(window))


def td_target(v, window, _):
    """Sutton and Barto's equation 7.13."""
    total = 0 if window[-1].ends else v[window[-1].to]
    for step in reversed(window):
        total = ratio(step) * (step.r + DISCOUNT * total) + (1 - ratio(step)) * v[step.s]
    return window[0].s, total


def sarsa_target(q, window, following):
    onward = 0 if window[-1].ends else q[following.s, following.a]
    return window[0][:2], rewards_of(window) + DISCOUNT ** len(window) * onward


def watkins_target(q, window, _):
    explores = [k for k, step in enumerate(window) if k and q[step[:2]] < q[step.s].max()]
    window = window[: min(explores, default=len(window))]
    onward = 0 if window[-1].ends else q[window[-1].to].max()
    return window[0][:2], rewards_of(window) + DISCOUNT ** len(window) * onward


def retrace_target(share):
    """The sum of TD errors in Munos and others' equation 3."""

    def target(q, window, _):
        total, weight = q[window[0][:2]], 1
        for k, step in enumerate(window):
            weight *= DISCOUNT * share(step) if k else 1
            onward = 0 if step.ends else TARGET[step.to] @ q[step.to]
            total += weight * (step.r + DISCOUNT * onward - q[step[:2]])
        return window[0][:2], total

    return target


def td_lambda(episodes, features, weights, alpha, decay):
    weights = weights.copy()
    for episode in episodes:
        trace = np.zeros_like(weights)
        for step in episode:
            trace = ratio(step) * (DISCOUNT * decay * trace + features[step.s])
            onward = 0 if step.ends else features[step.to] @ weights
            weights += alpha * (step.r + DISCOUNT * onward - features[step.s] @ weights) * trace
    return weights


def control_lambda(episodes, alpha, decay, watkins, replacing):
    q = START.copy()
    for episode in episodes:
        trace = np.zeros_like(q)
        for t, step in enumerate(episode):
            trace *= DISCOUNT * decay * (not watkins or q[step[:2]] == q[step.s].max())
            trace[step[:2]] = 1 if replacing else trace[step[:2]] + 1
            onward = 0 if step.ends else q[step.to].max() if watkins else q[episode[t + 1][:2]]
            q += alpha * (step.r + DISCOUNT * onward - q[step[:2]]) * trace
    return q


def sample(form, tail, given_action, model, onward):
    """The forward-view sample from the first step of `tail`, and its weight."""
    ratios = np.array([ratio(step) for step in tail])
    ratios[0] = 1 if given_action else ratios[0]
    upto, powers = ratios.cumprod(), DISCOUNT ** np.arange(len(tail))
    rewards = np.array([step.r for step in tail])
    rewards[-1] += 0 if tail[-1].ends else DISCOUNT * onward
    if form in ("ordinary", "weighted"):
        return upto[-1] * powers @ rewards, upto[-1] if form == "weighted" else 1
    total = (upto * powers) @ rewards
    if form == "doubly_robust":
        before = np.append(1, upto[:-1])
        for k, step in list(enumerate(tail))[given_action:]:
            state_value = TARGET[step.s] @ model[step.s]
            total += powers[k] * (before[k] * state_value - upto[k] * model[step[:2]])
    return total, 1


def monte_carlo(episodes, form, of_actions, every, alpha=None):
    table = START.copy() if of_actions else START[:, 0].copy()
    counts = np.zeros_like(table)
    for episode in episodes:
        to, seen = episode[-1].to, set()
        onward = TARGET[to] @ table[to] if of_actions else table[to]
        for t, step in enumerate(episode):
            entry = step[:2] if of_actions else step.s
            if every or entry not in seen:
                total, weight = sample(form, episode[t:], of_actions, START, onward)
                counts[entry] += weight
                if weight:
                    table[entry] += (alpha or weight / counts[entry]) * (
                        total / weight - table[entry]
                    )
            seen.add(entry)
    return table
