"""The peers' discounted solvers. Each builds its models first, and returns the call to time."""

from functools import partial

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

_NO_CAP = 10**7  # QuantEcon otherwise stops at 250 iterations, wherever it has got to.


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

    def __init__(self, arrays, members, discount, tol, algorithm, parallel):
        self._options = {"algorithm": algorithm, "tolerance": tol, "parallel": parallel}
        self._lists = [_as_lists(arrays, member, discount) for member in members]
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
