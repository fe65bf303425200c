"""The live page, and the report that draws the same timelines from a log."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
