import numpy as np
import pytest
from quantecon.markov import DiscreteDP
from scipy import sparse

import jaxrl_tab as jt
from tests.models import numpy_optimal_values, random_arrays


def objects(matrices):
    array = np.empty(len(matrices), object)
    array[:] = matrices
    return array


FORMS = {
    "array": lambda x: x,
    "nested lists": lambda x: x.tolist(),
    "tuple of arrays": tuple,
    "sparse matrices": lambda x: [sparse.csr_matrix(m) for m in x],
    "mixed": lambda x: [x[0], *(sparse.coo_array(m) for m in x[1:])],
    "object array": lambda x: objects([sparse.csc_matrix(m) for m in x]),
}


@pytest.mark.parametrize("states", [3, 4])  # With 3 actions as well, shapes tell nothing.
@pytest.mark.parametrize("form", FORMS)
def test_pymdptoolbox_forms(form, states):
    P, R = random_arrays(0, states, 3)
    by_outcome = np.random.default_rng(1).integers(-2, 3, P.shape)
    cases = [(R, R), (R.tolist(), R), (sparse.csr_matrix(R), R), (tuple(R.T), R)]
    cases += [(R[:, 0], R[:, [0, 0, 0]]), (tuple(R[:, 0]), R[:, [0, 0, 0]])]
    cases += [
        (make(by_outcome.swapaxes(0, 1)), (P * by_outcome).sum(-1)) for make in FORMS.values()
    ]
    for given, expected in cases:
        found = jt.from_pymdptoolbox(FORMS[form](P.swapaxes(0, 1)), given, 0.9).to_dense()
        np.testing.assert_allclose(found[0], P, atol=1e-15)
        np.testing.assert_allclose(found[1], expected, atol=1e-14)


def test_sparse_matrices_stay_sparse():
    stay = sparse.eye_array(200_000, format="csr")
    mdp = jt.from_pymdptoolbox([stay, stay[::-1]], [stay, 2 * stay[::-1]], 0.9)
    assert mdp.rewards[-1].tolist() == [1, 2]


def test_pymdptoolbox_refusals():
    P, R = random_arrays(0, 4, 2)
    with pytest.raises(jt.ModelError, match=r"looks like P\[s, a, s'\].*from_dense"):
        jt.from_pymdptoolbox(P, R, 0.9)
    with pytest.raises(jt.ModelError, match=r"R must be .* has shape \(2, 4\)"):
        jt.from_pymdptoolbox(P.swapaxes(0, 1), R.T, 0.9)
    with pytest.raises(jt.ModelError, match="must have one shape"):
        jt.from_pymdptoolbox([sparse.eye_array(4), sparse.eye_array(3)], R, 0.9)
    with pytest.raises(jt.ModelError, match="state 0, action 1: the probabilities sum to 0"):
        jt.from_pymdptoolbox([sparse.eye_array(4), sparse.csr_array((4, 4))], R, 0.9)


@pytest.mark.parametrize("concentration", [1, 0.01])
@pytest.mark.parametrize("form", ["product", "pairs", "sparse pairs"])
def test_quantecon_forms_agree_with_quantecon(form, concentration):
    P, R = random_arrays(0, 8, 5, concentration=concentration)
    P = np.where(P < 1e-3, 0, P)
    P /= P.sum(-1, keepdims=True)
    R[:, 1] = R[::2, 0] = R[1::2, 3] = -np.inf
    state, action = np.random.default_rng(0).permutation(np.argwhere(np.isfinite(R))).T
    Q = sparse.csr_matrix(P[state, action]) if form == "sparse pairs" else P[state, action]
    if form == "product":
        ddp = DiscreteDP(R, P, 0.95)
    else:
        ddp = DiscreteDP(R[state, action], Q, 0.95, state, action)
    mdp = jt.from_quantecon(ddp)
    found_P, found_R = mdp.to_dense()
    np.testing.assert_array_equal(found_R, R)
    v = numpy_optimal_values(found_P, found_R, 0.95)
    np.testing.assert_allclose(v, numpy_optimal_values(P, R, 0.95), rtol=1e-12)
    np.testing.assert_array_equal((R + 0.95 * found_P @ v).argmax(-1), ddp.compute_greedy(v))
    assert float(mdp.discount) == pytest.approx(0.95)
    assert jt.from_quantecon(ddp, 0.5).discount == 0.5


def test_quantecon_refusals():
    with pytest.raises(jt.InputError, match="needs a DiscreteDP"):
        jt.from_quantecon(np.eye(2))
    ddp = DiscreteDP([1, 2], [[1.0], [1.0]], 0.9, [0, 0], [0, 1])
    ddp.a_indices[1] = 0
    with pytest.raises(jt.ModelError, match="state 0, action 0: the pair is listed more"):
        jt.from_quantecon(ddp)
    with pytest.raises(jt.TooLargeError, match="number the actions"):
        jt.from_quantecon(DiscreteDP([1], [[1.0]], 0.9, [0], [10**13]))
