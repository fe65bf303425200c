"""Recordings and captures: what a daemon was sent, read back as the engine's events."""
