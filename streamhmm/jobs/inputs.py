"""A log of the inputs that a simulation is given."""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.wording import place
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.rejections import place_of
from streamhmm.model import Gaussian
from streamhmm.readers import InputError, Reader


def read_inputs(path: str, names: tuple[str, ...], listener: Listener) -> Floats:
    """A row for each step. None may be bad or missing, since every later one would shift."""
    numbers = Gaussian(np.zeros((1, len(names))), 1, features=names)
    parts = [np.empty((0, len(names)))]
    for batch in Reader([path], None, numbers, notify=listener.notice):
        rows, reasons = numbers.encode_leniently(batch.values)
        reasons |= {row: rejection.reason for row, rejection in batch.rejected.items()}
        for row in np.flatnonzero(np.isnan(rows).any(axis=1))[:1].tolist():
            raise InputError(
                f"{place(*place_of(batch, row))}: {reasons.get(row, 'an input is missing')}"
            )
        parts.append(rows)
    return np.concatenate(parts)
