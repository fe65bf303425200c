"""Posteriors and decisions as lines of JSON, spliced from pieces that are already text."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.engine.record_types import DECISION, N_TYPES, POSTERIOR, STATE
from streamhmm.kernels.jit import brief_kernel, inline, kernel, routine, variable
from streamhmm.kernels.lanes import high_zeros, low_zeros
from streamhmm.kernels.text import Text, copy, line_end, put_word, word_at

#: The fixed words. After them come each state's key in a posterior, then its label in a decision.
WORDS: list[bytes] = []


def _word(text: bytes) -> Any:
    """For each plain integer, Numba would compile the writer of words once more."""
    WORDS.append(text)
    return np.int64(len(WORDS) - 1)


_POSTERIOR = _word(b'{"type":"posterior","stream":')
_DECISION = _word(b'{"type":"decision","stream":')
_EPOCH = _word(b',"epoch":')
_T = _word(b',"t":')
_SEQ = _word(b',"seq":')
_TIME = _word(b',"time":')
_OBS = _word(b',"obs":')
_LOG_LIKELIHOOD = _word(b'},"log_likelihood":')
_FALSE, _TRUE = _word(b"false"), _word(b"true")
_REVISES = _word(b',"revises":true')
_CONFIDENCE = _word(b',"confidence":')
_END = _word(b"}\n")
_KEYS = len(WORDS)

#: A stamp is `seq` + 1 in this many little-endian bytes, then text: see `stamps`.
SEQ_BYTES = 8
#: `ord` in a kernel would have each start import Numba's strings.
_COMMA, _NULL, _QUOTE = b',n"'
_U = np.uint64
_GROUP = _U(10**8)


@inline
def _put_word(out: Text, at: int, words: Text, bounds: Integers, word: int) -> int:
    """Like every writer here, it returns the next position."""
    return copy(out, at, words, bounds[np.uint64(word)], bounds[np.uint64(word + 1)])


@inline
def _put_line(out: Text, at: int, text: Text, start: int) -> tuple[int, int]:
    stop = line_end(text, start)
    return copy(out, at, text, start, stop), stop + 1


@inline
def _put_integer(out: Text, at: int, number: int) -> int:
    """Eight digits at a time: each group is split into fours, pairs and digits within one word."""
    rest, unit = _U(number), _U(1)
    while rest >= unit * _GROUP and unit < _GROUP * _GROUP:
        unit *= _GROUP
    is_first = True
    while unit:
        group = rest // unit if unit > 1 else rest
        rest, unit = rest - group * unit, unit // _GROUP
        word = group // _U(10_000) | group % _U(10_000) << 32
        upper = word * _U(5243) >> 19 & _U(0x0000007F0000007F)
        word = upper | word - upper * _U(100) << 16
        upper = word * _U(103) >> 10 & _U(0x000F000F000F000F)
        word = upper | word - upper * _U(10) << 8
        zeros = low_zeros(word | _U(1 << 56)) >> 3 if is_first else 0
        put_word(out, at, (word | _U(0x3030303030303030)) >> 8 * zeros)
        at, is_first = at + 8 - zeros, False
    return at


@inline
def _put_stamp(
    out: Text, at: int, words: Text, bounds: Integers, stamps: Integers, row: int
) -> int:
    seq = stamps[row, 0]
    if seq:
        at = _put_integer(out, _put_word(out, at, words, bounds, _SEQ), seq - 1)
    for index in range(1, stamps.shape[1]):
        word = stamps[row, index]
        if index == 1 and word and word & 0xFF != _COMMA:
            at = _put_word(out, at, words, bounds, _TIME)
        put_word(out, at, word)
        at += 8 - (high_zeros(word) >> 3)
    return at


@routine
def _put_position(
    out: Text,
    at: int,
    words: Text,
    bounds: Integers,
    epoch: int,
    t: int,
    stamps: Integers,
    row: int,
) -> int:
    at = _put_integer(out, _put_word(out, at, words, bounds, _EPOCH), epoch)
    at = _put_integer(out, _put_word(out, at, words, bounds, _T), t)
    return _put_stamp(out, at, words, bounds, stamps, row) if stamps.shape[1] else at


@kernel
def render(
    out: Text,
    lines: Integers,
    words: Text,
    bounds: Integers,
    text: Text,
    sections: Integers,
    epochs: Integers,
    ts: Integers,
    stamps: Integers,
    decisions: NDArray[Any],
    decision_stamps: Integers,
    changes: NDArray[np.bool_],
    wanted: int,
) -> tuple[int, int]:
    """Writes each row's posterior and then its decisions; returns how many bytes and lines.

    `text` holds five sections of lines, which end at `sections`: stream names (the last serves all
    later rows), observations, probabilities, log-likelihoods and confidences. `wanted` has a bit
    for each type. `lines` receives each line's tag and end. `out` must have room for all.
    """
    n_states = (bounds.size - 1 - _KEYS) // 2
    name, name_end = variable(0), variable(-1)
    obs, probability, likelihood, confidence = sections[0], sections[1], sections[2], sections[3]
    at = count = index = variable(0)
    for row in range(ts.size):
        if name_end + 1 < sections[0]:
            name = name_end + 1
            name_end = line_end(text, name)

        if wanted >> POSTERIOR & 1 and ts[row] >= 0:
            at = copy(out, _put_word(out, at, words, bounds, _POSTERIOR), text, name, name_end)
            at = _put_position(out, at, words, bounds, epochs[row], ts[row], stamps, row)
            at, obs = _put_line(out, _put_word(out, at, words, bounds, _OBS), text, obs)
            for state in range(n_states):
                at = _put_word(out, at, words, bounds, _KEYS + state)
                at, probability = _put_line(out, at, text, probability)
            at = _put_word(out, at, words, bounds, _LOG_LIKELIHOOD)
            at, likelihood = _put_line(out, at, text, likelihood)
            at = _put_word(out, at, words, bounds, _END)
            lines[0, count], lines[1, count] = N_TYPES * row + POSTERIOR, at
            count += 1

        while index < decisions.size and decisions[index]["position"] == row:
            decision = decisions[index]
            confidence_end = line_end(text, confidence) if confidence < sections[4] else confidence
            for record_type in range(DECISION, STATE + changes[index]):
                if not wanted >> record_type & 1:
                    continue
                at = copy(out, _put_word(out, at, words, bounds, _DECISION), text, name, name_end)
                at = _put_position(
                    out, at, words, bounds, epochs[row], decision["t"], decision_stamps, index
                )
                at = _put_word(out, at, words, bounds, _KEYS + n_states + decision["state_index"])
                at = _put_word(out, at, words, bounds, _FALSE + decision["certain"])
                if decision["revises"]:
                    at = _put_word(out, at, words, bounds, _REVISES)
                if confidence < confidence_end:
                    at = _put_word(out, at, words, bounds, _CONFIDENCE)
                    at = copy(out, at, text, confidence, confidence_end)
                at = _put_word(out, at, words, bounds, _END)
                lines[0, count], lines[1, count] = N_TYPES * row + record_type, at
                count += 1
            confidence = confidence_end + 1
            index += 1
    return at, count


@brief_kernel
def stamp_times(text: Text, stamps: Integers) -> int:
    """Copies each line but `null` and `""` into its stamp if it fits. Returns the longest."""
    start = longest = 0
    for row in range(stamps.shape[0]):
        stop = line_end(text, start)
        if text[start] != _NULL and not (text[start] == _QUOTE and stop == start + 2):
            for index in range(1, min(stamps.shape[1], (stop - start + 15) >> 3)):
                at = start + 8 * (index - 1)
                beyond = 8 * max(at + 8 - stop, 0)
                stamps[row, index] = word_at(text, at) << beyond >> beyond
            longest = max(longest, stop - start)
        start = stop + 1
    return longest


@brief_kernel
def reorder_lines(
    text: Text, ends: Integers, order: Integers, ending: int, out: Text, starts: Integers
) -> None:
    """Copies the lines in this order, each followed by `ending`. `ends` are their line feeds."""
    at = 0
    for index in range(order.size):
        line = order[index]
        starts[index] = at
        at = copy(out, at, text, ends[line - 1] + 1 if line else 0, ends[line] + 1)
        out[at - 1] = ending
    starts[order.size] = at
