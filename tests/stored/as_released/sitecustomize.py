"""Gives a command that a test starts the rivals of format 1."""

from tests.stored.released_rivals import use_released_rivals

use_released_rivals(setattr)
