import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.ops import search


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
