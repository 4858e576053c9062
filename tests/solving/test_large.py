import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.ops import search
from jaxrl_tab.solving.stages import Stages


@pytest.mark.slow
def test_a_large_maze_at_a_moderate_discount_needs_no_factorisation(monkeypatch):
    """Sweeps carry news of the goal many cells for each backup, though actions tie till then."""
    monkeypatch.delattr(search, "resume")
    side = 200
    cells = "\n".join(["." * side] * (side - 1) + ["." * (side - 1) + "G"])
    found = jt.solve(jt.envs.gridworld(cells, discount=0.99, step_reward=-1, slip=0.2))
    assert found.iterations < side / 4
    v = found.v.reshape(side, side)
    np.testing.assert_allclose(v, v.T, rtol=0, atol=2 * found.error_bound)
    assert (np.diff(v[:-1], axis=1) > 0).all()


@pytest.mark.parametrize("model", ["rare end", "lake"])
def test_long_episodes_need_no_exact_solve(monkeypatch, model):
    """Extrapolation finishes the first, and must keep out of the second, where one can linger."""
    monkeypatch.delattr(Stages, "_resume")
    if model == "lake":
        mdp = jt.from_gymnasium("FrozenLake8x8-v1", discount=1)
        assert jt.solve(mdp).v[0] == pytest.approx(1, abs=1e-8)
    else:
        rng = np.random.default_rng(0)
        P, R = rng.dirichlet(np.ones(500), (500, 1)), -rng.random((500, 1))
        found = jt.solve(jt.MDP.from_dense(P, R, 1, terminal=np.arange(500) == 0))
        expected = np.linalg.solve(np.eye(499) - P[1:, 0, 1:], R[1:, 0])
        np.testing.assert_allclose(found.v[1:], expected, rtol=1e-8)
