"""The one spelling of names that look alike."""

import re
import unicodedata

#: Soft hyphens, zero-width spaces, marks of direction and byte-order marks.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_OTHER_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_PADDING = " \t\0"


def plain_name(name: str) -> str:
    """Composed, with ordinary spaces and none around it, and without invisible marks."""
    if name.isascii():
        return name.strip(_PADDING) or name
    visible = _OTHER_SPACE.sub(" ", _INVISIBLE.sub("", name))
    return unicodedata.normalize("NFC", visible).strip(_PADDING) or name
