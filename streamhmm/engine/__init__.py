"""Events in, records out, with no sockets, files or clock."""

from typing import TYPE_CHECKING

from streamhmm.base.lazy import export_lazily

if TYPE_CHECKING:
    from streamhmm.engine.archive import *  # noqa: F403
    from streamhmm.engine.batch import *  # noqa: F403
    from streamhmm.engine.block import *  # noqa: F403
    from streamhmm.engine.checked import *  # noqa: F403
    from streamhmm.engine.configuration import *  # noqa: F403
    from streamhmm.engine.engine import *  # noqa: F403
    from streamhmm.engine.fleet import *  # noqa: F403
    from streamhmm.engine.limits import *  # noqa: F403
    from streamhmm.engine.options import *  # noqa: F403
    from streamhmm.engine.parser import *  # noqa: F403
    from streamhmm.engine.record_types import *  # noqa: F403
    from streamhmm.engine.records import *  # noqa: F403
    from streamhmm.engine.saved import *  # noqa: F403
    from streamhmm.engine.sequencer import *  # noqa: F403
    from streamhmm.engine.streams import *  # noqa: F403

export_lazily(
    __name__,
    {
        "archive": "Archive",
        "batch": "Batch NoReading Rejection mask_missing",
        "block": "Block Record",
        "checked": "stream_of",
        "configuration": "Configuration Route",
        "engine": "PASSED_OVER Engine",
        "fleet": "Fleet",
        "limits": "MAX_DEPTH MAX_NAME_LENGTH MAX_PAYLOAD_BYTES "
        "MAX_PAYLOAD_OBSERVATIONS MAX_TIME_LENGTH",
        "options": "DEFAULT_STREAM USUAL_REORDER Fields Options",
        "parser": "Parser",
        "record_types": "RECORD_TYPES",
        "records": "Answer Records",
        "saved": "with_open_alert",
        "sequencer": "Sequencer",
        "streams": "StreamTable",
    },
)
