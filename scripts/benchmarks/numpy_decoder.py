"""The peer of the streaming benchmarks. A script can import it without importing streamhmm."""

from collections import deque
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from streamhmm import HMM


class NumPyDecoder:
    """What a user would write: a scaled filter, and Viterbi traced back over the lag."""

    def __init__(self, model: "HMM", lag: int) -> None:
        self.transitions, self.log_transitions = model.transitions, np.log(model.transitions)
        self.likelihoods = dict(zip(model.emission.symbols, model.emission.table.T, strict=True))
        self.logs = {symbol: np.log(column) for symbol, column in self.likelihoods.items()}
        self.prior, self.reached = model.start, np.log(model.start)
        self.pointers: deque[np.ndarray] = deque(maxlen=lag)
        self.log_likelihood = 0.0

    def update(self, symbol: object) -> tuple[np.ndarray, float, int | None]:
        joint = self.prior * self.likelihoods[symbol]
        mass = joint.sum()
        posterior = joint / mass
        self.prior = posterior @ self.transitions
        self.log_likelihood += np.log(mass)

        scores, decision = self.reached + self.logs[symbol], None
        best = scores.argmax()
        if len(self.pointers) == self.pointers.maxlen:
            decision = best
            for pointers in reversed(self.pointers):
                decision = pointers[decision]
        ways = (scores - scores[best])[:, None] + self.log_transitions
        self.reached = ways.max(axis=0)
        self.pointers.append(ways.argmax(axis=0))
        return posterior, self.log_likelihood, decision
