"""Emission families: the distribution of an observation in each state."""
