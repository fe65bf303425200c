"""What a user would write in place of `streamhmm decode casino FILE`, on NumPy and json alone."""

import json
import sys
from types import SimpleNamespace

import numpy as np

from benchmarks.numpy_decoder import NumPyDecoder

LAG = 32
STATES = ("fair", "loaded")
CASINO = SimpleNamespace(
    start=np.array([0.5, 0.5]),
    transitions=np.array([[0.95, 0.05], [0.1, 0.9]]),
    emission=SimpleNamespace(symbols=range(1, 7), table=np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])),
)


def main(path: str) -> None:
    decoder, write = NumPyDecoder(CASINO, LAG), sys.stdout.write
    with open(path) as lines:
        for t, line in enumerate(lines):
            roll = int(line)
            posterior, log_likelihood, state = decoder.update(roll)
            record = {
                "type": "posterior",
                "stream": "default",
                "epoch": 0,
                "t": t,
                "obs": roll,
                "posterior": dict(zip(STATES, posterior.tolist(), strict=True)),
                "log_likelihood": float(log_likelihood),
            }
            write(json.dumps(record) + "\n")
            if state is not None:
                record = {
                    "type": "decision",
                    "stream": "default",
                    "epoch": 0,
                    "t": t - LAG,
                    "state": STATES[state],
                    "state_index": int(state),
                }
                write(json.dumps(record) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
