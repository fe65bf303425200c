"""The live page, and the report that draws the same timelines from a log."""

from streamhmm.daemon.web.page import LivePage

__all__ = ["LivePage"]
