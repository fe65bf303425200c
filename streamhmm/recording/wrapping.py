"""Tells a recording or a capture, whose lines wrap messages, from an ordinary log."""

from enum import Enum

from streamhmm.readers import Reader, ReadOptions, Source
from streamhmm.readers.options import column_number
from streamhmm.recording.capture import is_json_capture, is_verbose_capture
from streamhmm.recording.format import is_recording


class Wrapping(Enum):
    RECORDING = "a recording"
    JSON_CAPTURE = "a capture from `mosquitto_sub -F %j`"
    VERBOSE_CAPTURE = "a capture from `mosquitto_sub -v`"


def wrapping_of(reader: Reader, source: Source, captures: bool = False) -> Wrapping | None:
    """None for an ordinary log. With `captures`, what would pass for one is a verbose capture."""
    if reader.options.chars or reader.options.format != "auto":
        return Wrapping.VERBOSE_CAPTURE if captures else None
    line = reader.first_line(source)
    first = line.encode(errors="replace")
    if is_recording(first):
        return Wrapping.RECORDING
    if is_json_capture(first):
        return Wrapping.JSON_CAPTURE
    is_symbol = reader.vocabulary.declares(line.partition(" ")[0])
    if captures or (not is_symbol and is_verbose_capture(first, source.pending)):
        return Wrapping.VERBOSE_CAPTURE
    return None


def names_the_wrapping(options: ReadOptions) -> bool:
    """Whether the user asks for a capture's own columns, and so wants it read as a table."""
    own = ("topic", "payload")
    return any(column_number(name) or name.partition(".")[0] in own for name in options.named)
