"""Readers of logs and tables.

A `Source` gives a file's text in bounded pieces. The `Reader` settles its form from the first
lines, with the help of what the model accepts (`Vocabulary`), and hands the rest to one parser:
characters, JSON, lines or a table. Each yields the engine's `Batch`, in which a bad row keeps its
place with the reason. A doubt that affects the whole file is an `InputError`.
"""

from typing import TYPE_CHECKING

from streamhmm.base.lazy import export_lazily

if TYPE_CHECKING:
    from streamhmm.readers.options import *  # noqa: F403
    from streamhmm.readers.reader import *  # noqa: F403
    from streamhmm.readers.source import *  # noqa: F403

export_lazily(
    __name__, {"options": "InputError ReadOptions", "reader": "Reader", "source": "Source"}
)
