"""The live page, the report that draws the same timelines from a log, and the demo."""

from streamhmm.view.page import LivePage

__all__ = ["LivePage"]
