"""A former name."""

from streamhmm.emissions.rules import Smoothing

__all__ = ["Smoothing"]
