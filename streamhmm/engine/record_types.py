"""The types of record, each declared once.

A line of output carries a *tag*: `N_TYPES` times its row in the block, plus its type's index.
Sorting by tag therefore puts lines in the order of output.
"""

from collections.abc import Iterable

from streamhmm.base.errors import ModelError

#: In the order in which one row gives them. Each is also the last level of an output topic.
#: A `state` is a decision that changes its stream's state, for transports that keep the latest.
RECORD_TYPES = (
    "gap",
    "posterior",
    "decision",
    "state",
    "stretch",
    "alert",
    "acknowledgement",
    "error",
)
N_TYPES = len(RECORD_TYPES)
GAP, POSTERIOR, DECISION, STATE, STRETCH, ALERT, ACKNOWLEDGEMENT, ERROR = range(N_TYPES)
#: The others are written only when asked for, since consumers may not expect them.
USUAL_TYPES = ("gap", "posterior", "decision", "state", "alert", "error")
#: Records that are chosen, and published, with another type.
_COMPANIONS = {"alert_end": "alert"}


def chosen_types(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """The types that `--only` names, in a list or with commas between. None means the usual."""
    if names is None:
        return USUAL_TYPES
    words = [name.strip().lower() for name in (names.split(",") if type(names) is str else names)]
    chosen = {_COMPANIONS.get(word, word) for word in words}
    if unknown := sorted(chosen.difference(RECORD_TYPES)):
        raise ModelError(
            f"{unknown[0]!r} is not a type of record: choose from {', '.join(RECORD_TYPES)}"
        )
    return tuple(name for name in RECORD_TYPES if name in chosen)


def type_bits(names: Iterable[str]) -> int:
    return sum(1 << RECORD_TYPES.index(name) for name in names)
