import numpy as np
import pandas as pd
import pytest

import jaxrl_tab as jt
from tests.models import P, R


def table(names=(0, 1)):
    rows = [(names[s], a, names[t], P[s, a, t], R[s, a]) for s, a, t in np.argwhere(P)]
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x[::-1],
        lambda x: x.set_index(["state", "action"]),
        lambda x: x.astype({"state": float, "next_state": "uint8"}),
        lambda x: x.astype({"state": "category", "action": "int8"}),
        lambda x: x.astype(str),
        lambda x: x.convert_dtypes(),
        lambda x: x.rename(columns=str.upper).assign(note=None, terminated=False),
    ],
)
def test_forms_of_a_table(change):
    mdp = jt.from_pandas(change(table()), 0.9)
    np.testing.assert_array_equal(mdp.to_dense()[0], P)
    np.testing.assert_array_equal(mdp.to_dense()[1], R)
    assert mdp.labels == jt.Labels(range(2), range(2))


@pytest.mark.parametrize(
    "names", [("z", "a"), ((1, 0), (0, 1)), (0.5, 0.25), tuple(pd.date_range("2020", periods=2))]
)
def test_labels_keep_their_type(names):
    assert jt.from_pandas(table(names), 0.9).labels.states == names


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("state", None, "row 'c': the state is empty"),
        ("next_state", pd.NA, "row 'c': the next_state is empty"),
        ("state", [0], "row 'c': the state is .* not hashable"),
        ("reward", None, "row 'c': the reward is nan"),
        ("reward", pd.NA, "row 'c': the reward is 'nan'"),
        ("probability", 0.5, "row 'c': state 0, action 1: the probabilities sum to 0.5"),
    ],
)
def test_refusals_name_the_row(column, value, message):
    frame = table().astype(object).set_axis(list("abcdef"))
    frame.at["c", column] = value
    with pytest.raises(jt.ModelError, match=message):
        jt.from_pandas(frame, 0.9)
