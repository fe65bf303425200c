import numpy as np
import pytest

from streamhmm import VonMises


@pytest.mark.parametrize("reach", [1e-9, 4.0, 1e3, 2e6, 1e300])
def test_points_on_the_circle_are_those_of_numpy(reach):
    angles = np.random.default_rng(0).uniform(-reach, reach, (8, 600))
    angles[0, :9], angles[1, 1] = np.arange(-4, 5) * np.pi / 2, np.nan
    # With a state for each step, the sums are each angle's own.
    family = VonMises(np.zeros((8, 600)), 1.0)
    _, cosines, sines = family.sums(angles, np.eye(8), 3)
    np.testing.assert_allclose(cosines, np.nan_to_num(np.cos(angles)), rtol=0, atol=5e-16)
    np.testing.assert_allclose(sines, np.nan_to_num(np.sin(angles)), rtol=0, atol=5e-16)
