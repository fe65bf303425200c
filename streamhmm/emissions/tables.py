"""What the families share whose parameters are a probability for each state and symbol."""

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.emissions.alphabet import Alphabet

_MOST_DESCRIBED = 6


def describe_row(row: Floats, alphabet: Alphabet) -> str:
    """Every symbol's share; or, of many, those of the commonest."""
    many = len(row) > _MOST_DESCRIBED
    shown = np.argsort(-row, kind="stable")[:_MOST_DESCRIBED] if many else np.arange(len(row))
    parts = [f"{alphabet.spellings[code]} {row[code]:.0%}" for code in shown]
    return ", ".join(parts) + ", ..." * many
