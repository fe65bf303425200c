"""Weighted least squares in each state, from the joint moments of readings and their regressors.

`slopes` is (states, readings, regressors), and in the moments the readings come first.
"""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.gaussian import Gaussian, spreads_of
from streamhmm.emissions.moments import Moments, incomplete_rows, measure, measure_present

#: A direction in which the regressors vary less than this, against the most, keeps its slope.
_LEAST_EIGENVALUE_SHARE = 1e-13
#: A regressor that varies by less than this share of its size is constant but for rounding.
_LEAST_VARIATION = 1e-11


def joint_moments(noise: Gaussian, slopes: Floats, values: Floats, weights: Floats) -> Moments:
    """Steps that lack a regressor are left out, and missing readings filled in as EM expects."""
    values, emitted, is_partial = values.copy(), noise.width, False
    if emitted == 1:
        values[np.flatnonzero(np.isnan(values)) // values.shape[1]] = np.nan
    else:
        for alike, present in incomplete_rows(values):
            if present[emitted:].all() and present[:emitted].any():
                is_partial = True
            else:
                values[alike] = np.nan
    # Moments keep their precision about any point near the data.
    near = np.fmax.reduce(values[:: len(values) // 16 + 1, emitted:], initial=np.nan)
    centres = joint_means(
        noise, slopes, np.where(near == near, near, 0.0)[None].repeat(len(slopes), 0)
    )
    if not is_partial:
        return measure_present(values, weights, centres, crossed=True)
    # How much the regressors vary does not change what a missing reading is expected to be, but
    # working that out is precise only if none adds more to a reading than its noise does.
    spreads = 1 / np.maximum((slopes**2 / noise.variances[:, :, None]).max(axis=1), 1e-100)
    return measure(centres, joint_covariances(noise, slopes, spreads), values, weights)


def joint_means(noise: Gaussian, slopes: Floats, regressors: Floats) -> Floats:
    return np.hstack([noise.means + (slopes @ regressors[:, :, None])[:, :, 0], regressors])


def joint_covariances(noise: Gaussian, slopes: Floats, variances: Floats) -> Floats:
    """If the regressors are independent, with these variances."""
    loadings = np.concatenate([slopes, _identities(len(slopes), slopes.shape[2])], axis=1)
    covariances = (loadings * variances[:, None]) @ loadings.swapaxes(1, 2)
    own, width = spreads_of(noise), noise.width
    covariances[:, :width, :width] += own if own.ndim == 3 else own[:, None] * np.eye(width)
    return np.asarray(covariances)


def best_slopes(slopes: Floats, moments: Moments, least_count: float) -> Floats:
    """Whatever the moments do not settle stays as it is in `slopes`."""
    emitted, counts = slopes.shape[1], moments.counts[:, None]
    among = moments.scatter[:, emitted:, emitted:]
    lacking = moments.scatter[:, :emitted, emitted:] - slopes @ among
    spreads = np.sqrt(np.maximum(np.diagonal(among, axis1=1, axis2=2), 0.0))
    varies = spreads > _LEAST_VARIATION * np.abs(moments.means[:, emitted:]) * np.sqrt(counts)
    units = np.where(varies & (counts > least_count), spreads, np.inf)[:, None]
    sizes, axes = np.linalg.eigh(among / units / units.swapaxes(1, 2))
    sizes = np.where(sizes > _LEAST_EIGENVALUE_SHARE * sizes[:, -1:], sizes, np.inf)
    return np.asarray(
        slopes + (lacking / units) @ (axes / sizes[:, None]) @ axes.swapaxes(1, 2) / units
    )


def unexplained(noise: Gaussian, slopes: Floats, moments: Moments) -> Moments:
    """The moments of the readings less what `slopes` make of their regressors."""
    mapping = np.concatenate([_identities(len(slopes), noise.width), -slopes], axis=2)
    scatter = mapping @ moments.scatter @ mapping.swapaxes(1, 2)
    if noise.covariances is None:
        scatter = np.diagonal(scatter, axis1=1, axis2=2)
    means = (mapping @ moments.means[:, :, None])[:, :, 0]
    return Moments(moments.counts, moments.weights[:, : noise.width], means, scatter)


def _identities(count: int, size: int) -> Floats:
    return np.eye(size)[None].repeat(count, axis=0)
