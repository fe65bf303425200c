"""Inputs with known answers, shared by several test files."""

import numpy as np

from streamhmm import HMM, Categorical

# Durbin, Eddy, Krogh and Mitchison, "Biological Sequence Analysis", Figure 3.5.
DURBIN_ROLLS = [
    int(roll)
    for roll in "315116246446644245311321631164152133625144543631656626566666"
    "651166453132651245636664631636663162326455236266666625151631"
    "222555441666566563564324364131513465146353411126414626253356"
    "366163666466232534413661661163252562462255265252266435353336"
    "233121625364414432335163243633665562466662632666612355245242"
]


def _loaded_at(*spans):
    return [int(any(first <= t <= last for first, last in spans)) for t in range(1, 301)]


DURBIN_DIE = _loaded_at((46, 66), (79, 94), (98, 111), (129, 141), (179, 188), (268, 289))
DURBIN_VITERBI = _loaded_at((49, 66), (79, 112), (180, 192), (271, 289))
DURBIN_LOG_LIKELIHOOD = -516.9277122794
# Lag: (decisions that match the die, decisions that differ from offline Viterbi).
DURBIN_LAG_TABLE = {
    0: (232, 58),
    2: (252, 42),
    5: (269, 25),
    10: (273, 13),
    20: (272, 0),
    32: (272, 0),
}

CASINO_NIGHT = [int(roll) for roll in "1534662666366664666656464646662"]

DICE = [[1 / 6] * 6, [0.1] * 5 + [0.5]]


def model_m(symbols=("a", "b")):
    """Two states and two symbols. Any further symbol is one that no state emits."""
    never = [0.0] * (len(symbols) - 2)
    emission = Categorical([[0.8, 0.2, *never], [0.3, 0.7, *never]], symbols=symbols)
    return HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emission)


def never_switching(table, symbols=("a", "b")):
    return HMM([0.5, 0.5], np.eye(2), Categorical(table, symbols=symbols))
