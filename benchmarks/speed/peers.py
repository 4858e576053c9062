"""The peers' discounted solvers. Each builds its models first, and returns the call to time."""

import gc
import multiprocessing
import sys
import time
from functools import partial

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from benchmarks.speed import harness, models

_NO_CAP = 10**7  # QuantEcon otherwise stops at 250 iterations, wherever it has got to.
_MOST_LISTED = 3.5e6  # Beyond this many outcomes, mdpsolver's Python lists take gigabytes.


def quantecon_model(arrays, member, discount):
    """One member as a `DiscreteDP`, sparse if the model is."""
    probs, rewards = arrays.probs[member], arrays.rewards[member]
    if arrays.next_states is None:
        return DiscreteDP(rewards, probs, discount)
    states, actions, width = probs.shape
    rows = np.repeat(np.arange(states * actions), width)
    entries = (probs.ravel(), (rows, arrays.next_states[member].ravel()))
    matrix = sparse.csr_matrix(entries, shape=(states * actions, states))
    return DiscreteDP(
        rewards.ravel(), matrix, discount, *np.divmod(np.arange(rewards.size), actions)
    )


def quantecon(arrays, members, discount, tol, method):
    """QuantEcon's `epsilon` is twice the error of its values."""
    models = [quantecon_model(arrays, member, discount) for member in members]
    return lambda: [model.solve(method, epsilon=2 * tol, max_iter=_NO_CAP).v for model in models]


class MdpSolver:
    """mdpsolver starts from its last answer, so `reset` builds the models anew before a timing."""

    def __init__(self, arrays, members, discount, tol, algorithm, parallel, lists=None):
        self._options = {"algorithm": algorithm, "tolerance": tol, "parallel": parallel}
        self._lists = lists or [_as_lists(arrays, member, discount) for member in members]
        self._models = []

    def reset(self):
        self._models = [mdpsolver.model() for _ in self._lists]
        for model, lists in zip(self._models, self._lists, strict=True):
            model.mdp(**lists)

    def __call__(self):
        for model in self._models:
            model.solve(**self._options)
        return [model.getValueVector() for model in self._models]


def _as_lists(arrays, member, discount):
    lists = {"discount": discount, "rewards": arrays.rewards[member].tolist()}
    if arrays.next_states is None:
        return lists | {"tranMatWithZeros": arrays.probs[member].tolist()}
    columns, probs = arrays.next_states[member], arrays.probs[member]
    if not probs.all() or not np.diff(np.sort(columns)).all():  # Spare it zeros and repeats.
        matrix = quantecon_model(arrays, member, discount).Q
        matrix.eliminate_zeros()
        rows = matrix.tolil()
        columns, probs = (x.reshape(probs.shape[:2]) for x in (rows.rows, rows.data))
    return lists | {"tranMatProbs": probs.tolist(), "tranMatColumns": columns.tolist()}


SOLVERS = {
    "QuantEcon mpi": partial(quantecon, method="mpi"),
    "QuantEcon pi": partial(quantecon, method="pi"),
    **{
        f"mdpsolver {algorithm}{'' if parallel else ' serial'}": partial(
            MdpSolver, algorithm=algorithm, parallel=parallel
        )
        for algorithm in ("mpi", "vi", "pi")
        for parallel in (True, False)
    },
}


def _trial(solver, arguments, connection):
    call = solver(*arguments)
    getattr(call, "reset", lambda: None)()
    connection.send("ready")
    started = time.perf_counter()
    values = call()
    connection.send(taken := time.perf_counter() - started)
    # The first call in a forked process pays for copying the pages that it writes to.
    again = [harness.seconds(call) for _ in range(3 if taken < 0.02 else taken < 0.2)]
    connection.send((min([taken, *again]), np.array(values)))


def screen(arrays, members, discount, tol, values, patience):
    """The time of each method that agrees with `values`. This process must have no JAX threads.

    A method is cut off after `patience` seconds, or once it is well behind an earlier one.
    """
    context, times = multiprocessing.get_context("fork"), {}
    tiny = (models.dense if arrays.next_states is None else models.garnet)(
        np.random.default_rng(0), 1, 9, 2
    )
    gc.disable()  # It would spend most of the time on mdpsolver's lists.
    listed = members if arrays.probs[0].size <= _MOST_LISTED else []
    lists = [_as_lists(arrays, member, discount) for member in listed]
    gc.freeze()
    gc.enable()
    for name, solver in SOLVERS.items():
        if name.startswith("QuantEcon"):
            solver(tiny, [0], 0.5, tol)()  # Numba compiles here.
        elif lists:
            solver = partial(solver, lists=lists)
        else:
            continue
        ours, theirs = context.Pipe()
        arguments = solver, (arrays, members, discount, tol), theirs
        process = context.Process(target=_trial, args=arguments)
        process.start()
        theirs.close()
        ours.recv()
        if ours.poll(min(patience, 0.05 + 1.5 * min(times.values(), default=patience))):
            _, (taken, found) = ours.recv(), ours.recv()
            if (error := abs(found - values).max()) <= 2 * tol:
                times[name] = taken
            else:
                print(f"{name} is left out, being off by {error:.2g}", file=sys.stderr)
        process.kill()
        process.join()
    return times
