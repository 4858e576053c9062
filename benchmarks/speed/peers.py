"""The peers' discounted solvers. Each builds its models first, and returns the call to time."""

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
    return DiscreteDP(rewards.ravel(), matrix, discount, *np.divmod(np.arange(rewards.size), actions))


def quantecon(arrays, members, discount, tol, method):
    """QuantEcon's `epsilon` is twice the error of its values."""
    models = [quantecon_model(arrays, member, discount) for member in members]
    return lambda: [model.solve(method, epsilon=2 * tol, max_iter=_NO_CAP).v for model in models]


def mdpsolver_models(arrays, members, discount):
    """Members in mdpsolver's own form."""
    models = []
    for member in members:
        if arrays.next_states is None:
            rows = {"tranMatWithZeros": arrays.probs[member].tolist()}
        else:
            matrix = quantecon_model(arrays, member, discount).Q.tolil()
            actions = arrays.rewards.shape[-1]
            rows = {
                name: lists.reshape(-1, actions).tolist()
                for name, lists in (("tranMatProbs", matrix.data), ("tranMatColumns", matrix.rows))
            }
        model = mdpsolver.model()
        model.mdp(discount=discount, rewards=arrays.rewards[member].tolist(), **rows)
        models.append(model)
    return models
