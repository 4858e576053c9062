"""What the survey sets beside a case: a peer, or else the cost of the job's bare arithmetic.

A reference takes the inputs of a `Subject`, and gives sides of which the fastest counts.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.speed import criteria, learner_baselines, models, peers

TOL = criteria.TOL
PEERS = object()  # The discounted solvers, which run in processes that can be cut off.
_MEMBERS = 16
_MOST_STEPS = 4e6


class Side(NamedTuple):
    """A call, whose time is multiplied by `scale` if it does only part of the job."""

    name: str
    call: Callable[[], object]
    scale: float = 1
    is_peer: bool = False


def backups(count):
    """`count` Bellman backups of the whole batch in NumPy, or in SciPy if it is sparse."""

    def sides(arrays):
        batch, states, actions, width = arrays.probs.shape
        v = arrays.rewards[..., 0].copy()
        rewards = arrays.rewards.swapaxes(1, 2).copy()
        if arrays.next_states is None:
            moves, v = arrays.probs.swapaxes(1, 2).reshape(batch, -1, states), v[..., None]
        else:
            columns = arrays.next_states + states * np.arange(batch)[:, None, None, None]
            entries = (x.swapaxes(1, 2).ravel() for x in (arrays.probs, columns.astype(np.int32)))
            starts = np.arange(rewards.size + 1, dtype=np.int32) * width
            moves, v = sparse.csr_array((*entries, starts), (rewards.size, v.size)), v.ravel()

        def backup():
            return (rewards + 0.9 * (moves @ v).reshape(batch, actions, states)).max(1)

        return [Side(f"{count:,} NumPy backups", backup, count)]

    return sides


def linear_solves(count):
    """`count` times a dense solve by LAPACK and a backup, for each member."""

    def sides(arrays):
        batch, states, _ = arrays.rewards.shape
        chain = models.dense(np.random.default_rng(0), 1, states, 1).probs[:, :, 0]
        systems = np.tile(np.eye(states) - 0.9 * chain, (batch, 1, 1))
        backup = backups(1)(arrays)[0].call

        def iteration():
            return np.linalg.solve(systems, np.ones(states)), backup()

        return [Side(f"{count:,} NumPy solves and backups", iteration, count)]

    return sides


def transitions(count, *, is_peer=False):
    """`count` steps of Q-learning on each member in Numba, which is a peer of Q-learning itself."""

    def sides(arrays):
        next_states, probs, rewards = arrays
        if next_states is None:
            next_states = np.broadcast_to(np.arange(probs.shape[-1]), probs.shape)
        steps = int(min(count, _MOST_STEPS / len(probs)))
        tables = next_states.astype(np.int32), probs.cumsum(-1), rewards
        call = partial(learner_baselines.numba_q_learning, *tables, 0.9, 0.1, 0.1, steps)
        call()
        return [Side("Numba Q-learning", call, count / steps, is_peer)]

    return sides


def criterion(make_peers, truth):
    """The peers of `criteria`; `truth(mdp)` is the answer that they are to reach."""

    def sides(arrays, mdp, batch):
        members = range(min(batch, _MEMBERS))
        calls = make_peers(arrays, members, truth(mdp)[: len(members)])
        for call in calls.values():
            call()  # Numba compiles here.
        return [Side(name, call, batch / len(members), True) for name, call in calls.items()]

    return sides


def copying(arrays):
    return [Side("a copy of the arrays", lambda: [x.copy() for x in arrays if x is not None])]


def drawing(arrays):
    draw = partial(np.random.default_rng(0).standard_exponential, arrays.probs.shape)
    return [Side("NumPy draws", draw)]


def listing(arrays):
    return [Side("QuantEcon's constructor", partial(peers.quantecon_model, arrays, 0, 0.9))]


def reading(csv):
    return [Side("pandas.read_csv", partial(pd.read_csv, csv))]


def writing(frame, folder):
    return [Side("pandas to_csv", partial(frame.to_csv, folder / "plain.csv", index=False))]


def starting():
    command = [sys.executable, "-c", "import jax; jax.devices()"]
    return [Side("starting JAX", partial(subprocess.run, command, check=True))]


def plain(name, function):
    """The same job by `function`, which takes inputs as a case does."""

    def sides(itself):
        return [Side(name, itself.bind(function))]

    return sides
