"""The one rule for which values are missing."""

import math

import numpy as np

#: Text that stands for a missing value, unless the model declares it as a symbol. `na` and `none`
#: are left out, because they are ordinary words and categories.
MISSING_TEXTS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "Null", "NULL", "None"}
)


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return value.strip() in MISSING_TEXTS
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # The last are pandas'.
