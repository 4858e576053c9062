"""The searches of `graphs` in linear time, for large models with long paths.

Each takes, for every outcome, its pair (`action * states + state`) and its next state, which is
-1 if the outcome cannot happen or its pair is not among the `usable` ones, `[a, s]`.
"""

from typing import Any

import numpy as np


def _graph(rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
    from scipy import sparse

    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def _edges(pairs: Any, next_states: Any) -> tuple[Any, Any]:
    possible = np.asarray(next_states) >= 0
    return np.asarray(pairs)[possible], np.asarray(next_states)[possible]


def steps_to(pairs: Any, next_states: Any, usable: Any, targets: Any) -> Any:
    """The fewest steps to a target, or the number of states where there is no way."""
    from scipy.sparse import csgraph

    states = usable.shape[1]
    pairs, next_states = _edges(pairs, next_states)
    backwards = _graph(next_states, pairs % states, (states, states))
    sources = np.flatnonzero(np.asarray(targets))
    steps = csgraph.dijkstra(backwards, indices=sources, unweighted=True, min_only=True)
    return np.minimum(steps, states).astype(np.int32)


def sustainable(pairs: Any, next_states: Any, usable: Any) -> Any:
    """The states that keep a usable pair once every pair that may lead to none is dropped."""
    usable = np.asarray(usable)
    states = usable.shape[1]
    pairs, next_states = _edges(pairs, next_states)
    leading_to = _graph(next_states, pairs, (states, usable.size))
    left, dropped = usable.sum(0), bytearray(usable.size)
    pending = np.flatnonzero(left == 0).tolist()
    starts, sources, counts = (memoryview(x) for x in (leading_to.indptr, leading_to.indices, left))
    for state in pending:  # It grows as states lose their last pair.
        for pair in sources[starts[state] : starts[state + 1]]:
            if not dropped[pair]:
                dropped[pair] = True
                counts[pair % states] -= 1
                if not counts[pair % states]:
                    pending.append(pair % states)
    return left > 0


def recurrent_classes(pairs: Any, next_states: Any, usable: Any, ends: Any) -> Any:
    """The lowest state of each strong component that has no way out, and -1 elsewhere."""
    from scipy.sparse import csgraph

    states = usable.shape[1]
    sources, next_states = _edges(pairs, next_states)
    graph = _graph(sources, next_states, (states, states))
    _, component = csgraph.connected_components(graph, connection="strong")
    _, lowest = np.unique(component, return_index=True)
    lowest[component[sources[component[sources] != component[next_states]]]] = -1
    lowest[component[np.asarray(ends)]] = -1
    return lowest[component].astype(np.int32)
