import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_tab as jt
from jaxrl_tab.ops import graphs

STATES, ACTIONS = 24, 2


def searches(mdp, usable, targets):
    chain = mdp.under(usable[0].astype(np.int32))
    return (
        graphs.steps_to(mdp, usable, targets),
        graphs.sustainable(mdp, usable),
        graphs.recurrent_classes(chain),
    )


@pytest.mark.parametrize("on_host", [False, True])
def test_searches_match_boolean_matrices(on_host, monkeypatch):
    if on_host:
        monkeypatch.setattr(graphs, "_DEVICE_STATES", 0)
        monkeypatch.setattr(graphs, "_ROUNDS_BEFORE_HOST", 1)
    search = jax.jit(lambda *arguments: searches(*arguments))

    @settings(max_examples=150)
    @given(seed=st.integers(0, 10**6), reach=st.integers(1, 4))
    def check(seed, reach):
        rng, shape = np.random.default_rng(seed), (STATES, ACTIONS, 2)
        moves = np.arange(STATES)[:, None, None] + rng.integers(-reach, reach + 1, shape)
        names, second = rng.permutation(STATES), rng.choice([0, 0.5], shape[:2])
        next_states = names[moves.clip(0, STATES - 1)][names.argsort()]
        probs, ends = np.stack([1 - second, second], -1), rng.random(shape) < 0.02
        mdp = jt.MDP.from_successors(next_states, probs, second, 1.0, terminated=ends)
        usable, targets = rng.random((ACTIONS, STATES)) < 0.7, rng.random(STATES) < 0.1
        steps, kept, classes = search(mdp, usable, targets)

        dense = mdp.to_dense()[0].swapaxes(0, 1)
        edges, expected, pairs = dense > 0, np.where(targets, 0, STATES), usable
        chain = dense[usable[0].astype(int), np.arange(STATES)]
        ahead = (chain > 0) | np.eye(STATES, dtype=bool)
        for _ in range(STATES):
            via = np.where((edges & usable[..., None]).any(0), expected + 1, STATES).min(-1)
            expected = np.minimum(expected, via)
            pairs = pairs & ~(edges @ ~pairs.any(0))
            ahead = ahead @ ahead
        recurrent = (ahead <= ahead.T).all(-1) & ~(ahead @ (chain.sum(-1) < 1))
        np.testing.assert_array_equal(steps, expected)
        np.testing.assert_array_equal(kept, pairs)
        np.testing.assert_array_equal(classes, np.where(recurrent, ahead.argmax(-1), -1))

    check()
