import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from jaxrl_tab.study import chunks

MACHINE = chunks.Machine(lanes=2, usual_bytes=1e6, most_bytes=1e7)


def cut(todo, cost, seconds, fixed=None):
    """The chunks of a study in which a chunk takes `seconds(chunk)`."""
    pace, found = chunks.Pace(cost, MACHINE, 10**9, fixed), []
    for chunk in chunks.in_order(todo, [pace] * len(todo), [None] * len(todo)):
        pace.record(chunk, seconds(chunk))
        found.append(chunk)
    return found


@given(
    arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=9), fill=st.booleans()),
    st.sampled_from([None, 1, 5]),
    st.sampled_from([1.0, 1e9, 1e12]),
    st.randoms(),
)
def test_chunks_cover_each_unfinished_run_once(done, fixed, work, random):
    todo, times = [chunks.unfinished(x) for x in done], done.astype(int)
    cost = chunks.Cost(work, 10, 10)
    for config, mdps, seeds in cut(todo, cost, lambda _: 10 ** random.uniform(-1, 3), fixed):
        times[np.ix_([config], mdps, seeds)] += 1
    assert (times == 1).all()


@pytest.mark.parametrize("work", [1e5, 1e9])
@pytest.mark.parametrize("size", [(10_000, 32), (1, 320_000)])
def test_chunks_settle_at_a_few_seconds_from_a_wrong_estimate(work, size):
    todo = [[tuple(map(range, size))]] * 2
    found = cut(todo, chunks.Cost(work, 1, 1), lambda chunk: 0.001 * chunk.runs)
    assert 0.75 <= 0.001 * np.median([chunk.runs for chunk in found]) <= 3
    assert len({chunk.runs for chunk in found}) <= 4  # two sizes, and what each leaves over


def test_chunks_fit_in_memory_and_have_one_shape():
    found = cut([[(range(1000), range(8))]], chunks.Cost(1, 20_000, 1000), lambda _: 1.0)
    assert {(len(x.mdps), len(x.seeds)) for x in found} == {(25, 8)}
    huge = cut([[(range(3), range(2))]], chunks.Cost(1, 10**8, 10**8), lambda _: 1.0)
    assert [x.runs for x in huge] == [1] * 6
