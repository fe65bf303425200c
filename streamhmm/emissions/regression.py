"""Weighted least squares in each state, from the joint moments of readings and their regressors.

`slopes` is (states, readings, regressors), and in the moments the readings come first.
"""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.gaussian import Gaussian, spreads_of
from streamhmm.emissions.moments import Moments, incomplete_rows, measure, measure_present
from streamhmm.emissions.parameters import read_only
from streamhmm.kernels.regression import (
    blank_incomplete,
    improve_slopes,
    point_near,
    take_out_regressors,
)
from streamhmm.kernels.tape import cannot_replay, contiguous, perform


def joint_moments(noise: Gaussian, slopes: Floats, values: Floats, weights: Floats) -> Moments:
    """Steps that lack a regressor are left out, and missing readings filled in as EM expects."""
    values, emitted, is_partial = values.copy(), noise.width, False
    if emitted == 1:
        blank_incomplete(values)
    else:
        for alike, present in incomplete_rows(values):
            if present[emitted:].all() and present[:emitted].any():
                is_partial = True
            else:
                values[alike] = np.nan
    # Moments keep their precision about any point near the data.
    centres = np.empty((len(slopes), values.shape[1]))
    perform(point_near, values, slopes, noise.means, centres)
    if not is_partial:
        return measure_present(values, weights, centres, crossed=True)
    cannot_replay()
    # How much the regressors vary does not change what a missing reading is expected to be, but
    # working that out is precise only if none adds more to a reading than its noise does.
    with np.errstate(over="ignore", invalid="ignore"):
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
    (_, emitted, regressors), best = slopes.shape, np.empty(slopes.shape)
    system = np.empty((regressors + 1, regressors + emitted))
    given = map(contiguous, (moments.counts, moments.means, moments.scatter))
    perform(improve_slopes, *given, least_count, slopes, system, best)
    return read_only(best)


def unexplained(noise: Gaussian, slopes: Floats, moments: Moments) -> Moments:
    """The moments of the readings less what `slopes` make of their regressors."""
    means, scatter = np.empty(noise.means.shape), np.empty(spreads_of(noise).shape)
    work = np.empty(moments.means.shape[1])
    given = contiguous(moments.means), contiguous(moments.scatter)
    perform(take_out_regressors, slopes, *given, work, means, scatter)
    return Moments(moments.counts, moments.weights[:, : noise.width], means, scatter)


def _identities(count: int, size: int) -> Floats:
    return np.eye(size)[None].repeat(count, axis=0)
