"""Readers and writers of logs and tables."""

from streamhmm.files.options import InputError, ReadOptions
from streamhmm.files.reader import Reader
from streamhmm.files.rows import Rows
from streamhmm.files.source import Source

__all__ = ["InputError", "ReadOptions", "Reader", "Rows", "Source"]
