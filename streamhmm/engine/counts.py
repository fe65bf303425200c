"""What became of input, beyond what its records say. Nothing is dropped without a count."""

from collections import Counter, defaultdict

#: The start of the one error that says why a stream's numbers are no longer followed.
NO_COUNTER = "the numbers in this stream do not count up"

#: Input that gives no record. The other keys are `readings` (rows that were accepted), `no_room`
#: (refused at the limit on streams), `reordered`, `restarts` and `revived`.
_UNRECORDED = {
    "repeats": "dropped as repeats (the same seq, observation and time)",
    "no_reading": "passed over, with none of the model's fields",
    "undated": "unseen by the rules that have a duration, for want of a time",
    "other_features": "passed over, with a feature that the model does not have",
}


def no_counts() -> dict[str, int]:
    """In place of a Counter, which is slow to make for each message."""
    return defaultdict(int)


def dropped(counts: Counter[str]) -> dict[str, int]:
    """How many messages gave no record, by the reason in words."""
    # `revived` repeats turned out to open a restarted publisher's sequence.
    net = counts - Counter(repeats=counts["revived"])
    return {words: net[key] for key, words in _UNRECORDED.items() if net[key]}
