"""The update of the transitions when the start is their stationary distribution.

The first states then bear on the transitions too, and no formula gives the best. The gradient of
sum(first * log(stationary)) at P[i, j] is stationary[i] * pull[j], where pull solves
(I - P + 1) pull = first / stationary. Each round counts P times that gradient as further
moves, which changes nothing exactly at a maximum, and steps back if it went too far.
"""

from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.estimator import weighted_logs
from streamhmm.emissions.moments import ratio

_ROUNDS, _HALVINGS = 2, 20


def likeliest_transitions(current: Floats, moves: Floats, first: Floats) -> Floats:
    """A matrix that explains the counts of `moves` and of `first` states better than `current`."""

    def judged(matrix: Floats) -> tuple[float, Any, Floats]:
        # With ones added, the inverse's columns sum to the stationary distribution.
        try:
            inverse = np.linalg.inv(np.eye(len(matrix)) - matrix + 1.0)
        except np.linalg.LinAlgError:  # The states do not all lead to one closed class.
            return -np.inf, matrix, np.zeros(len(matrix))
        shares = np.maximum(inverse.sum(axis=0), 1e-300)
        return weighted_logs(moves, matrix) + weighted_logs(first, shares), inverse, shares

    score, inverse, shares = judged(current)
    for _ in range(_ROUNDS):
        pull = inverse @ ratio(first, shares)
        counts = moves + current * shares[:, None] * (pull - pull.min())
        totals = counts.sum(axis=1, keepdims=True)
        step = np.where(totals > 0, ratio(counts, totals) - current, 0.0)
        for _ in range(_HALVINGS):
            if (found := judged(current + step))[0] >= score:
                current, (score, inverse, shares) = current + step, found
                break
            step /= 2
        else:
            break
    return current
