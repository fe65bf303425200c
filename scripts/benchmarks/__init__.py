"""Benchmarks of streamhmm beside its peers. `scripts/benchmark` runs them."""
