"""Long input takes other kernels than short input does, which must change no bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamhmm import (
    HMM,
    Bernoulli,
    Categorical,
    Composite,
    Gamma,
    Gaussian,
    LogNormal,
    NegativeBinomial,
    Poisson,
    StudentT,
    VonMises,
)

#: Each family from a positive number for each state, and its oddest readings.
LONE = {
    "student-t": (lambda x: StudentT(x, x, 4), [1e7, -1e200]),
    "gamma": (lambda x: Gamma(x, x, 0.1), [0, 5e-324, 1e300]),
    "log-normal": (lambda x: LogNormal(x, x), [5e-324, 1e300]),
    "negative-binomial": (lambda x: NegativeBinomial(x, 2 * x), [0, 255, 256, 1e12]),
    "bernoulli": (lambda x: Bernoulli(x / x.max()), [1]),
    "von-mises": (lambda x: VonMises(x, x), [1e6, -3e6, 1e300]),
    "gaussian": (lambda x: Gaussian(x, x), [1e9, 1e200]),
}
MIXED = Composite(
    {
        "x": Gaussian([0, 1], 1),
        "door": Categorical([[0.5, 0.2, 0.3], [0.1, 0.1, 0.8]], [-2, 0, 5]),
        "calls": Poisson([1, 3]),
    }
)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("family", LONE)
def test_one_feature_has_the_evidence_of_each_row_alone(family, n):
    (build, oddest), rng = LONE[family], np.random.default_rng(n)
    model = HMM(np.full(n, 1 / n), np.eye(n), build(rng.uniform(1, 9, n)))
    rows = model.emission.encode(model.emission.sample(rng.integers(n, size=301), rng))
    rows[40 : 40 + 50 * (len(oddest) + 1) : 50, 0] = [np.nan, *oddest]
    whole = model.inference.evidence(rows)[0][:, :-1]
    alone = [model.inference.evidence(row[None])[0][0, :-1] for row in rows]
    assert_array_equal(whole, alone)


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("cell", [0.0, -0.0, np.nan, 1.0, 0.5, -2.0, 6.0, 1e-300, np.inf, 1e30])
def test_an_array_of_mixed_features_is_read_as_its_lists_are(column, cell):
    rows = np.array(MIXED.sample(np.arange(300) % 2, np.random.default_rng(0)), float)
    rows[123, column] = cell
    given = rows.copy()
    found, reasons = MIXED.encode_leniently(rows)
    wanted, wanted_reasons = MIXED.encode_leniently(rows.tolist())
    assert_array_equal(rows, given)
    assert_array_equal(found, wanted)
    assert reasons == wanted_reasons
    halves = [MIXED.log_likelihoods(half) for half in np.split(found, 2)]
    assert_array_equal(MIXED.log_likelihoods(found), np.vstack(halves))
