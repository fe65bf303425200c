"""The special functions and roots that kernels work out for themselves, against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from streamhmm.kernels.shapes import likeliest_gammas, likeliest_von_mises, von_mises_shape


@pytest.mark.parametrize("concentration", [0, 1e-9, 0.3, 4, 24.99, 25, 40, 700, 1e6, 1e15])
def test_bessel_functions(concentration):
    peak, length, lacking = von_mises_shape(float(concentration))
    zeroth = special.i0e(concentration)
    assert_allclose(peak, -np.log(2 * np.pi * zeroth), rtol=1e-14, atol=1e-14)
    assert_allclose([length, 1 - lacking], special.i1e(concentration) / zeroth, 1e-14, 1e-15)


def test_the_likeliest_concentration_has_the_length_that_was_seen():
    wanted = np.geomspace(1e-8, 1e8, 400)[None]
    lengths = special.i1e(wanted) / special.i0e(wanted)
    tally, found = np.array([np.ones_like(wanted), 0 * wanted, lengths]), np.empty((2, 1, 400))
    likeliest_von_mises(tally, np.full(400, 1e-12), found)
    assert_allclose(found[1], wanted, rtol=1e-6)
    assert_allclose(found[1, :, :250], wanted[:, :250], rtol=1e-11)


def test_the_likeliest_shape_has_the_mean_log_that_was_seen():
    wanted, ones = np.geomspace(2e-4, 1e5, 400)[None], np.ones((1, 400))
    tally = np.array([ones, ones, special.digamma(wanted) - np.log(wanted), 0 * ones])
    values, found = np.array([ones, ones, 0 * ones]), np.empty((3, 1, 400))
    likeliest_gammas(tally, values, np.full(400, 1e-12), 0.0, 0.0, 1, found)
    assert_allclose(1 / found[1], wanted, rtol=1e-8)
