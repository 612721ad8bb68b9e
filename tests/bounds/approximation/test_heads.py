import numpy as np
import pytest
from scipy.optimize import minimize

from bounds.approximation.heads import tails, weighted_modes


@pytest.mark.parametrize("rows", [20, 3])
def test_no_matrix_of_the_rank_beats_the_projection(rows):
    generator = np.random.default_rng(0)
    x, u = generator.normal(size=(rows, 4)), generator.normal(size=(20, 4)) * [3, 1, 1, 0.2]
    modes = weighted_modes(x.T @ x, u.T @ u)

    def error(matrix):
        return np.sum(((x - x @ matrix) @ u.T) ** 2)

    searched = minimize(lambda z: error(z[:8].reshape(4, 2) @ z[8:].reshape(2, 4)), generator.normal(size=16))
    assert error(modes.projection(2)) == pytest.approx(searched.fun, rel=1e-5)
    assert tails(modes.spectrum)[2] == pytest.approx(searched.fun, rel=1e-5)
    assert np.linalg.matrix_rank(modes.projection(2), tol=1e-8) == 2
    np.testing.assert_allclose(modes.projection(4), np.eye(4), atol=1e-9)
