"""Posteriors and decisions as lines of JSON, spliced from pieces that are already text."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.engine.record_types import DECISION, N_TYPES, POSTERIOR, STATE
from streamhmm.kernels.jit import brief_kernel, inline, kernel, routine
from streamhmm.kernels.memory import memcpy

Text = NDArray[np.uint8]

#: The fixed words. After them come each state's key in a posterior, then its label in a decision.
WORDS: list[bytes] = []


def _word(text: bytes) -> int:
    WORDS.append(text)
    return len(WORDS) - 1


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


@inline
def _put(out: Text, at: int, text: Text, start: int, stop: int) -> int:
    """Like every writer here, it returns the next position and never passes the end of `out`."""
    end = at + stop - start
    if end <= out.size:
        memcpy(np.intp(out.ctypes.data) + at, np.intp(text.ctypes.data) + start, stop - start)
    return end


@inline
def _put_word(out: Text, at: int, words: Text, bounds: Integers, word: int) -> int:
    return _put(out, at, words, bounds[np.uint64(word)], bounds[np.uint64(word + 1)])


@inline
def _find(text: Text, start: int, stop: int, byte: int) -> int:
    while start < stop and text[np.uint64(start)] != byte:
        start += 1
    return start


@inline
def _put_line(out: Text, at: int, text: Text, start: int) -> tuple[int, int]:
    stop = _find(text, start, text.size, 10)
    return _put(out, at, text, start, stop), stop + 1


@inline
def _put_integer(out: Text, at: int, number: int) -> int:
    ten = np.uint64(10)
    end = at + 1
    rest = np.uint64(number)
    while rest >= ten:
        rest //= ten
        end += 1
    if end <= out.size:
        rest = np.uint64(number)
        for back in range(end - at):
            out[np.uint64(end - 1 - back)] = np.uint64(48) + rest % ten
            rest //= ten
    return end


@routine
def _put_position(
    out: Text, at: int, words: Text, bounds: Integers, epoch: int, t: int, stamps: Text, row: int
) -> int:
    at = _put_integer(out, _put_word(out, at, words, bounds, _EPOCH), epoch)
    at = _put_integer(out, _put_word(out, at, words, bounds, _T), t)
    width = stamps.shape[1]
    if width:
        stamp = stamps[row]
        seq = np.int64(0)
        for index in range(SEQ_BYTES):
            seq |= np.int64(stamp[index]) << 8 * index
        if seq:
            at = _put_integer(out, _put_word(out, at, words, bounds, _SEQ), int(seq) - 1)
        stop = _find(stamp, SEQ_BYTES, width, 0)
        if stop > SEQ_BYTES:
            if stamp[SEQ_BYTES] != ord(","):
                at = _put_word(out, at, words, bounds, _TIME)
            at = _put(out, at, stamp, SEQ_BYTES, stop)
    return at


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
    stamps: Text,
    decisions: NDArray[Any],
    decision_stamps: Text,
    changes: NDArray[np.bool_],
    wanted: int,
) -> tuple[int, int]:
    """Writes each row's posterior and then its decisions; returns the bytes and lines needed.

    `text` holds five sections of lines, which end at `sections`: stream names (the last serves all
    later rows), observations, probabilities, log-likelihoods and confidences. `wanted` has a bit
    for each type. `lines` receives each line's tag and end.
    """
    n_states = (bounds.size - 1 - _KEYS) // 2
    name, name_end = 0, -1
    obs, probability, likelihood, confidence = sections[0], sections[1], sections[2], sections[3]
    at = count = index = 0
    for row in range(ts.size):
        if name_end + 1 < sections[0]:
            name = name_end + 1
            name_end = _find(text, name, text.size, 10)

        if wanted >> POSTERIOR & 1 and ts[row] >= 0:
            at = _put(out, _put_word(out, at, words, bounds, _POSTERIOR), text, name, name_end)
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
            confidence_end = _find(text, confidence, text.size, 10)
            for record_type in range(DECISION, STATE + changes[index]):
                if not wanted >> record_type & 1:
                    continue
                at = _put(out, _put_word(out, at, words, bounds, _DECISION), text, name, name_end)
                at = _put_position(
                    out, at, words, bounds, epochs[row], decision["t"], decision_stamps, index
                )
                at = _put_word(out, at, words, bounds, _KEYS + n_states + decision["state_index"])
                at = _put_word(out, at, words, bounds, _FALSE + decision["certain"])
                if decision["revises"]:
                    at = _put_word(out, at, words, bounds, _REVISES)
                if confidence < confidence_end:
                    at = _put_word(out, at, words, bounds, _CONFIDENCE)
                    at = _put(out, at, text, confidence, confidence_end)
                at = _put_word(out, at, words, bounds, _END)
                lines[0, count], lines[1, count] = N_TYPES * row + record_type, at
                count += 1
            confidence = confidence_end + 1
            index += 1
    return at, count


@brief_kernel
def stamp_times(text: Text, stamps: Text) -> int:
    """Copies each line but `null` and `""` into its stamp if it fits. Returns the longest."""
    start = longest = 0
    for row in range(stamps.shape[0]):
        stop = _find(text, start, text.size, 10)
        if text[start] != ord("n") and not (text[start] == ord('"') and stop == start + 2):
            _put(stamps[row], SEQ_BYTES, text, start, stop)
            longest = max(longest, stop - start)
        start = stop + 1
    return longest


@brief_kernel
def reorder_lines(text: Text, ends: Integers, order: Integers, out: Text, starts: Integers) -> None:
    """Copies the lines in this order, each followed by a comma. `ends` are their line feeds."""
    at = 0
    for index in range(order.size):
        line = order[index]
        starts[index] = at
        at = _put(out, at, text, ends[line - 1] + 1 if line else 0, ends[line] + 1)
        out[at - 1] = ord(",")
    starts[order.size] = at
