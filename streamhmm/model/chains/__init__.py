"""Markov chains, whose states are their observations."""
