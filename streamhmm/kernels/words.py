"""Where everything lies in a stream's *words*, the one row of float64 that holds its whole state.

    | header | belief | watch | free trellis | pruned trellis | history | past |
                        alerts                 legal_path      confidence  autoregression

    belief   form, scale, a value for each state, an exponent for each state
    watch    a header, then five vectors with a lane for each rival, the baseline's own filter,
             the levels of calibrated features, and the symbols that followed others
    trellis  reach, a score for each state, then maps of uint16: front, back[ring], jumps[ring]
    history  for each place in the ring, a belief and the row of evidence that it took in,
             which ends in that step's transitions if they vary
    past     whether it is in use, then the latest observations, newest first

States are padded to whole vectors, and a ring has lag + 1 places, time t at t % ring. A new stream
is all zeros. None of this is a stored format: `decoding/saving.py` turns it into one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.kernels.jit import inline, kernel
from streamhmm.kernels.views import States, floats, integers, row_of, states

# The header holds integers, but for MASS: the sum of the belief's values.
COUNT, DECIDED, NEXT_PLACE, LAST_STATE, RESTARTED, MASS, BELIEF = range(7)
FORM, SCALE, VALUES = range(3)
IN_EPISODE, LEADER, EVIDENCE, EPISODE_SINCE, SPEAKER, SUBJECT = range(6)
EPISODE_SEEN, EPISODE_WEIGHT, PEAK_AT, PEAK_MEAN, PEAK_EVIDENCE, WATCH_HEADER = range(6, 12)
LEVEL, READINGS, LAST_READING, REPEATS, LEVEL_WORDS = range(5)
# Codes + 1 as uint16: the last three symbols, then tables of what followed three symbols and one.
AFTER_THREE, AFTER_ONE, FOLLOWERS = 4, 4 + 32, 4 + 32 + 64
SUMMED, BEST, SINCE, SEEN, WEIGHT, WATCH_VECTORS = range(6)

#: What all streams of one decoder share. Positions count words from the start of a stream.
SETTINGS = np.dtype(
    [
        ("lag", np.int64),
        ("early", np.int64),
        ("watch_lanes", np.int64),
        ("baseline", np.int64),
        ("normal_states", np.int64),
        ("normal_belief", np.int64),
        ("bands", np.int64),
        *((name, np.float64) for name in ("budget", "held", "handover")),
        *((name, np.float64) for name in ("model_share", "order_share", "temper", "cap")),
        ("free_trellis", np.int64),
        # The trellis that decides: pruned under `legal_path`, and otherwise the free one.
        ("deciding_trellis", np.int64),
        ("history", np.int64),
        ("varying_edges", np.int64),
    ]
)


def belief_size(padded: int) -> int:
    return VALUES + 2 * padded


class WatchShape(NamedTuple):
    lanes: int = 0
    #: How many states the baseline's own filter has, if it needs one.
    belief: int = 0
    bands: int = 0
    follows_order: bool = False


def stream_dtype(
    ring: int, padded: int, watch: WatchShape, trellises: int, history: bool, edges: int, past: int
) -> Any:
    """A stream's words as a record, through which Python reads them by name."""
    state_map = (np.uint16, (padded,))
    header = ("count", "decided", "next_place", "last_state", "restarted")
    belief = [("form", "f8"), ("scale", "f8"), ("values", "f8", padded), ("powers", "f8", padded)]
    row: Any = [("linear", "f8", padded), ("logs", "f8", padded), ("shift", "f8"), ("spare", "f8")]
    row += [("transitions", "f8", (edges,))]
    trellis = [("reach", "i8"), ("scores", "f8", padded), ("front", state_map)]
    trellis += [("back", state_map, ring), ("jumps", state_map, ring)]
    fields: Any = [
        *((name, "i8") for name in header),
        ("mass", "f8"),
        ("belief", belief),
        ("episode", "f8", (WATCH_HEADER if watch.lanes else 0,)),
        ("watch", "f8", (WATCH_VECTORS, watch.lanes)),
        ("normal", "f8", (watch.belief,)),
        ("levels", "f8", (watch.bands, LEVEL_WORDS)),
        ("followers", "u2", (FOLLOWERS * watch.follows_order,)),
        ("trellises", trellis, (trellises,)),
        ("history", [("belief", belief), ("row", row)], (ring * history,)),
        ("past", "f8", (past + bool(past),)),
    ]
    return np.dtype(fields, align=True)


def settings_for(stream: Any, **given: float) -> Any:
    """One record of SETTINGS for streams of this `stream_dtype`."""
    free, history = (stream.fields[name][1] // 8 for name in ("trellises", "history"))
    derived = {
        "free_trellis": free,
        "deciding_trellis": history - stream["trellises"].base.itemsize // 8,
        "history": history,
        "varying_edges": stream["history"].base["row"]["transitions"].shape[0],
        "watch_lanes": stream["watch"].shape[1],
        "normal_belief": stream["normal"].shape[0],
        "bands": stream["levels"].shape[0],
    }
    settings = np.zeros(1, SETTINGS)
    for name, value in (derived | given).items():
        settings[name] = value
    return settings


class Stream(NamedTuple):
    header: Integers
    belief: Floats
    watch: Floats


@inline
def open_stream(stream: Floats, settings: Any, padded: int) -> Stream:
    watch = BELIEF + VALUES + 2 * padded
    return Stream(
        integers(stream, 0, MASS),
        floats(stream, BELIEF, watch - BELIEF),
        floats(stream, watch, settings.free_trellis - watch),
    )


@inline
def open_watch(watch: Floats, settings: Any) -> tuple[Floats, Floats, Floats, Floats, States]:
    """Its header, its vectors, the baseline's filter, the levels and the followers."""
    belief = WATCH_HEADER + WATCH_VECTORS * settings.watch_lanes
    levels = belief + settings.normal_belief
    followers = levels + LEVEL_WORDS * settings.bands
    return (
        floats(watch, 0, WATCH_HEADER),
        floats(watch, WATCH_HEADER, belief - WATCH_HEADER),
        floats(watch, belief, levels - belief),
        floats(watch, levels, followers - levels),
        states(watch, followers, 4 * (len(watch) - followers)),
    )


@inline
def open_history(stream: Floats, settings: Any, padded: int, place: int) -> tuple[Floats, Floats]:
    """The belief and the row of evidence at one place of the ring."""
    size = VALUES + 2 * padded
    at = settings.history + place * (2 * size + settings.varying_edges)
    return floats(stream, at, size), floats(stream, at + size, size + settings.varying_edges)


@kernel
def recall_past(
    streams: Floats, slots: Integers, encoded: Floats, skipped: NDArray[np.bool_], rows: Floats
) -> None:
    """Writes each observation with its stream's past, which it then joins unless it is skipped."""
    width = encoded.shape[1]
    size = rows.shape[1] - width
    for index in range(len(encoded)):
        stream, row = row_of(streams, slots[index if len(slots) > 1 else 0]), row_of(rows, index)
        in_use = len(stream) - size - 1
        for column in range(width):
            row[column] = encoded[index, column]
        for column in range(size):
            row[width + column] = stream[in_use + 1 + column] if stream[in_use] else np.nan
        if not skipped[index]:
            stream[in_use] = 1.0
            for column in range(size):
                stream[in_use + 1 + column] = row[column]


class Trellis(NamedTuple):
    #: One number: the time after the pivot.
    reach: Integers
    scores: Floats
    front: States
    #: Rings with a map for each of the last lag + 1 times.
    back: States
    jumps: States


@inline
def open_trellis(stream: Floats, start: int, padded: int, ring: int) -> Trellis:
    maps = states(stream, start + 1 + padded, padded * (1 + 2 * ring))
    return Trellis(
        integers(stream, start, 1),
        floats(stream, start + 1, padded),
        states(maps, 0, padded),
        states(maps, padded, padded * ring),
        states(maps, padded * (1 + ring), padded * ring),
    )
