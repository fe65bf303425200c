import numpy as np
import pytest

from streamhmm.kernels.circle import on_circle


@pytest.mark.parametrize("reach", [1e-9, 4.0, 1e3, 2e6, 1e300])
def test_points_on_the_circle_are_those_of_numpy(reach):
    angles = np.random.default_rng(0).uniform(-reach, reach, (5001, 3))
    angles[:9, 0], angles[9, 1] = np.arange(-4, 5) * np.pi / 2, np.nan
    cosines, sines = on_circle(angles)
    np.testing.assert_allclose(cosines, np.cos(angles), rtol=0, atol=5e-16)
    np.testing.assert_allclose(sines, np.sin(angles), rtol=0, atol=5e-16)
