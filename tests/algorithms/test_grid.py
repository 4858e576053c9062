import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.algorithms.grid import expand
from tests.study.toys import KEY, Noisy, garnets


@dataclasses.dataclass(frozen=True)
class Whole:
    part: object
    mode: object = "a"


def test_a_constructor_takes_a_grid_and_each_value_is_checked_later():
    found = expand(jt.CPI(step_size=jt.grid(1, "guaranteed")))
    assert [(choices, algo.step_size) for choices, algo in found] == [
        ({("step_size",): 1}, 1.0),
        ({("step_size",): "guaranteed"}, "guaranteed"),
    ]
    wrong = jt.CPI(step_size=jt.grid(0.5, 2))
    with pytest.raises(jt.InputError, match=r"step_size must be a number from 0 to 1, not 2"):
        expand(wrong)


def test_grids_at_any_depth_make_every_combination():
    inner = jt.grid(noisy=Noisy(jt.grid(0.1, 0.2)), none=None)
    found = expand(Whole({"x": [inner]}, jt.grid("a", "b")))
    parts = [Noisy(0.1), Noisy(0.2), None]
    assert [x for _, x in found] == [Whole({"x": [p]}, mode) for p in parts for mode in "ab"]
    at = ("part", "x", "0")
    assert found[3][0] == {at: "noisy", (*at, "rate"): 0.2, ("mode",): "b"}


@pytest.mark.parametrize("given", [[1, 2], (1, 2), range(1, 3), np.array([1, 2]), jnp.arange(1, 3)])
def test_one_sequence_is_unpacked_into_python_numbers(given):
    assert repr(jt.grid(given)) == "grid(1, 2)"


def test_objects_are_labelled_by_their_kind():
    assert jt.grid(Noisy(1), Noisy(2), abs, None).labels == ("Noisy 0", "Noisy 1", "abs", "None")
    assert jt.grid(Noisy(1)).values == (Noisy(1),)


def test_refusals():
    with pytest.raises(jt.InputError, match="at least one"):
        jt.grid([])
    with pytest.raises(jt.InputError, match=r"0\.1 twice"):
        jt.grid(0.1, 0.2, 0.1)
    with pytest.raises(jt.InputError, match="sweep"):
        jt.run(jt.CPI(step_size=jt.grid(0.1, 0.2)), garnets(2), KEY, steps=1)


def test_a_float32_vector_has_the_numbers_that_were_typed():
    assert jt.grid(np.array([0.1, 0.2], np.float32)).labels == (0.1, 0.2)
