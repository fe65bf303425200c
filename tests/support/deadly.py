"""The command line, with a family whose faulty code takes the process down on certain readings."""

import os
import signal

import numpy as np

import streamhmm

KILLS, RAISES, KILLS_IN_COMPANY = 666, 667, 668
MODEL = """
emission = "deadly"
[states.low]
start = 0.5
to = { low = 0.9, high = 0.1 }
emit = { mean = 1 }
[states.high]
start = 0.5
to = { low = 0.1, high = 0.9 }
emit = { mean = 6 }
"""


class Deadly(streamhmm.UnivariateEmission):
    kind = "deadly"
    bounds = {"mean": (-np.inf, np.inf)}  # noqa: RUF012

    def log_density(self, x, mean):
        if (x == KILLS).any() or (x == KILLS_IN_COMPANY).sum() > 1:
            os.kill(os.getpid(), signal.SIGKILL)  # As the system does when memory runs out.
        if (x == RAISES).any():
            raise MemoryError
        return -0.5 * (x - mean) ** 2

    def draw(self, rng, mean):
        return rng.normal(mean)


if __name__ == "__main__":
    streamhmm.register_family(Deadly)
    streamhmm.main()
