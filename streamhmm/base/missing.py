"""The one rule for which values are missing."""

import math

import numpy as np

#: Text that stands for a missing value, unless the model declares it as a symbol. `na` and `none`
#: are left out, because they are ordinary words and categories.
MISSING_TEXTS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "Null", "NULL", "None"}
)
#: Among numbers, so do the words of home automation. Elsewhere they may be categories.
NO_READING_TEXTS = MISSING_TEXTS | {"unavailable", "Unavailable", "unknown", "Unknown"}


def is_no_reading(value: object) -> bool:
    """`is_missing`, for a value that should be a number."""
    return value.strip() in NO_READING_TEXTS if isinstance(value, str) else is_missing(value)


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return value.strip() in MISSING_TEXTS
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # The last are pandas'.
