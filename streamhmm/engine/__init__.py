"""Messages in, records out, with no sockets, files or clock."""

from streamhmm.engine.batch import Batch, Rejection, mask_missing
from streamhmm.engine.block import Block, Record
from streamhmm.engine.checked import stream_of
from streamhmm.engine.engine import Engine
from streamhmm.engine.limits import (
    MAX_DEPTH,
    MAX_NAME_LENGTH,
    MAX_PAYLOAD_BYTES,
    MAX_PAYLOAD_OBSERVATIONS,
    MAX_TIME_LENGTH,
)
from streamhmm.engine.options import DEFAULT_STREAM, RECORD_TYPES, Fields, Options
from streamhmm.engine.parser import Parser
from streamhmm.engine.records import Answer, Records
from streamhmm.engine.saved import is_forgotten
from streamhmm.engine.sequencer import Sequencer
from streamhmm.engine.streams import Archive, StreamTable

__all__ = [
    "DEFAULT_STREAM",
    "MAX_DEPTH",
    "MAX_NAME_LENGTH",
    "MAX_PAYLOAD_BYTES",
    "MAX_PAYLOAD_OBSERVATIONS",
    "MAX_TIME_LENGTH",
    "RECORD_TYPES",
    "Answer",
    "Archive",
    "Batch",
    "Block",
    "Engine",
    "Fields",
    "Options",
    "Parser",
    "Record",
    "Records",
    "Rejection",
    "Sequencer",
    "StreamTable",
    "is_forgotten",
    "mask_missing",
    "stream_of",
]
