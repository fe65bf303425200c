"""Live decoding of one stream or many."""

from typing import TYPE_CHECKING

from streamhmm.base.lazy import export_lazily

if TYPE_CHECKING:
    from streamhmm.decoding.decoder import *  # noqa: F403
    from streamhmm.decoding.options import *  # noqa: F403
    from streamhmm.decoding.pool import *  # noqa: F403
    from streamhmm.decoding.results import *  # noqa: F403

export_lazily(
    __name__,
    {
        "decoder": "Decoder",
        "options": "MAX_LAG DecoderOptions",
        "pool": "DecoderPool",
        "results": "Alert Decision Update Updates",
    },
)
