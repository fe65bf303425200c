"""The decoder on Apache Flink."""

import sys
from importlib.util import find_spec

from streamhmm.base.errors import StreamHMMError

if find_spec("pyflink") is None:
    raise StreamHMMError(
        "Flink is not installed: run `pip install 'streamhmm[flink]'`, which also needs Java 17"
    )

# A PyFlink worker replaces `print`, and Numba then fails to import unless it finds the replacement
# in the module that defined it.
vars(sys.modules[print.__module__]).setdefault("print", print)

from streamhmm.flink.environment import environment  # noqa: E402
from streamhmm.flink.operator import decode  # noqa: E402

__all__ = ["decode", "environment"]
