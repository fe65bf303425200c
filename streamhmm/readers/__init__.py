"""Readers of logs and tables."""

from streamhmm.readers.options import InputError, ReadOptions
from streamhmm.readers.reader import Reader
from streamhmm.readers.source import Source

__all__ = ["InputError", "ReadOptions", "Reader", "Source"]
